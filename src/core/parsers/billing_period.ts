import { DateTime } from 'luxon'
import { QuotaError, quoteAll, show } from '../errors.js'
import type { Subscription } from '../windows/billing.js'
import type { Span } from '../windows/duration.js'
import { expectedMoment, parseDate, parseTime } from './date.js'
import { expectedDuration, parseSpan } from './duration.js'
import { expectedZone, parseZone } from './zone.js'

type Fields = Record<string, unknown>

const CYCLES = new Map<unknown, Span | undefined>(
  ['day', 'week', 'month', 'year'].map((unit) => [unit, parseSpan(unit)])
)

/** The compiler does not flag a misspelled key in what a callback returns. */
const ZONE_KEYS = ['timeZone', 'timezone', 'time_zone']

function invalid(fix: string): QuotaError {
  return new QuotaError('E_INVALID_BILLING_PERIOD', `"plans.getBillingPeriod" returned ${fix}`)
}

/** A model has keys of its own, so only a plain object is checked. */
function checkKeys(fields: Fields, known: string[]): void {
  if (Object.getPrototypeOf(fields) !== Object.prototype) return
  for (const key in fields) {
    if (!known.includes(key) && fields[key] !== undefined && fields[key] !== null) {
      throw invalid(`the unknown key "${key}". Use ${quoteAll(known)}`)
    }
  }
}

function toMillis(value: unknown, field: string, zone: string | undefined): number {
  const time = parseTime(value, zone)
  if (time === undefined) throw invalid(`${field}: ${show(value)}. Give ${expectedMoment(value)}`)
  return time
}

function toZone(value: unknown): string | undefined {
  if (value === undefined || value === null) return
  const zone = parseZone(value)
  if (!zone) throw invalid(`timeZone: ${show(value)}. Give ${expectedZone(value)}`)
  return zone
}

function toCycle(value: unknown): Span {
  const every = CYCLES.get(value) ?? parseSpan(value)
  if (every && CYCLES.has(every.unit)) return every
  const usual = '"day", "week", "month", "year" or a multiple such as "3 months"'
  throw invalid(`every: ${show(value)}. Give ${expectedDuration(value, usual)}`)
}

/** A `DateTime`'s zone or offset. The system zone is ignored, since it varies between processes. */
function ownZone(value: unknown): string | undefined {
  if (!DateTime.isDateTime(value) || !value.isValid) return
  const { type, name } = value.zone
  return type === 'iana' || (type === 'fixed' && value.offset !== 0) ? name : undefined
}

export function parseSubscription(period: unknown): Subscription | undefined {
  if (period === null || period === undefined) return
  const fields = (typeof period === 'object' ? period : {}) as Fields
  const anchored = 'anchor' in fields
  if (!anchored && !('start' in fields)) {
    throw invalid(`${show(period)}. Give { anchor, every }, { start, end } or null`)
  }
  const zoneKey = ZONE_KEYS.find((key) => (fields[key] ?? null) !== null) ?? 'timeZone'
  checkKeys(fields, anchored ? ['anchor', 'every', zoneKey] : ['start', 'end', zoneKey])

  const zone = toZone(fields[zoneKey])
  const name = anchored ? 'anchor' : 'start'
  const first = parseDate(fields[name], zone) ?? fields[name]
  const start = toMillis(first, name, zone)
  const timeZone = zone ?? ownZone(first)
  if (anchored) return { anchor: start, every: toCycle(fields.every), timeZone: timeZone ?? 'utc' }

  const end = toMillis(fields.end, 'end', zone)
  if (end <= start) throw invalid(`an end that is not after its start: ${show(period)}`)
  return { start, end, timeZone }
}
