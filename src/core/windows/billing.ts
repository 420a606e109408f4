import { DateTime } from 'luxon'
import { QuotaError, show } from '../errors.js'
import { MOMENT, parseDate, parseTime } from '../input.js'
import { isTimeZone, windowAround, type Window } from './calendar.js'
import { parseSpan, spanLength, type Span } from './duration.js'

/** A tenant's billing periods as plain data, so that a reservation's id can carry them. */
export type Subscription = Anchored | (Window & { timeZone?: string })
type Anchored = { anchor: number; every: Span; timeZone: string }

const MONTH = spanLength({ count: 1, unit: 'month' })
const CYCLES = new Map<unknown, Span | undefined>(
  ['day', 'week', 'month', 'year'].map((unit) => [unit, parseSpan(unit)])
)
const MOST_CACHED = 250_000

function invalid(fix: string): QuotaError {
  return new QuotaError('E_INVALID_BILLING_PERIOD', `"plans.getBillingPeriod" returned ${fix}`)
}

function toMillis(value: unknown, field: string, zone: string): number {
  const time = parseTime(value, zone)
  if (time === undefined) throw invalid(`${field}: ${show(value)}. Give ${MOMENT}`)
  return time
}

const knownZones = new Set(['utc'])

function checkedZone(zone: unknown): string | undefined {
  if (zone === undefined || zone === null) return
  if (knownZones.has(zone as string)) return zone as string
  if (!isTimeZone(zone)) throw invalid(`timeZone: ${show(zone)}. Give one like "Europe/Paris"`)
  knownZones.add(zone)
  return zone
}

/** Returns nothing for an invalid string, so that the error can show the original. */
function validDate(value: unknown): DateTime | undefined {
  const date = parseDate(value)
  return date?.isValid ? date : undefined
}

/** A `DateTime`'s zone or offset. The system zone is ignored, since it varies between processes. */
function ownZone(value: unknown): string | undefined {
  if (!DateTime.isDateTime(value) || !value.isValid) return
  const { type, name } = value.zone
  return type === 'iana' || (type === 'fixed' && value.offset !== 0) ? name : undefined
}

export function parseSubscription(period: unknown): Subscription | undefined {
  if (period === null || period === undefined) return
  const fields = (typeof period === 'object' ? period : {}) as Record<string, unknown>

  if ('anchor' in fields) {
    const every = CYCLES.get(fields.every) ?? parseSpan(fields.every)
    if (!every || !CYCLES.has(every.unit)) {
      throw invalid(
        `every: ${show(fields.every)}. Give "day", "week", "month", "year" or a multiple such as "3 months"`
      )
    }
    const anchor = (fields.timeZone ? undefined : validDate(fields.anchor)) ?? fields.anchor
    const timeZone = checkedZone(fields.timeZone) ?? ownZone(anchor) ?? 'utc'
    return { anchor: toMillis(anchor, 'anchor', timeZone), every, timeZone }
  }

  if (!('start' in fields)) {
    throw invalid(`${show(period)}. Give { anchor, every }, { start, end } or null`)
  }
  const given = validDate(fields.start) ?? fields.start
  const start = toMillis(given, 'start', 'utc')
  const end = toMillis(fields.end, 'end', 'utc')
  if (end <= start) throw invalid(`an end that is not after its start: ${show(period)}`)
  return { start, end, timeZone: ownZone(given) }
}

/** Each boundary is counted from the anchor, so 31 January leads to 28 February and 31 March. */
function anchoredWindow(anchor: number, every: Span, zone: string, now: number): Window {
  const origin = DateTime.fromMillis(anchor, { zone })
  return windowAround(now, (now - anchor) / spanLength(every), (n) =>
    origin.plus({ [every.unit]: n * every.count }).toMillis()
  )
}

/** Repeats the given period in both directions, to find the window around `now`. */
function continuedWindow({ start, end }: Window, now: number): Window {
  const months: Span = { count: Math.max(1, Math.round((end - start) / MONTH)), unit: 'month' }
  if (anchoredWindow(start, months, 'utc', start).end === end) {
    return anchoredWindow(start, months, 'utc', now)
  }
  return windowAround(now, (now - start) / (end - start), (n) => start + n * (end - start))
}

/** Compares two subscriptions that are known to begin at the same time. */
function isSame(one: Partial<Anchored & Window>, other: Partial<Anchored & Window>): boolean {
  return (
    one.end === other.end &&
    one.timeZone === other.timeZone &&
    one.every?.unit === other.every?.unit &&
    one.every?.count === other.every?.count
  )
}

/** Luxon takes longer than a whole decision, so each subscription's current window is cached. */
const cache = new Map<number, { subscription: Subscription; window: Window }>()

export function billingWindow(subscription: Subscription, now: number): Window {
  const anchored = 'anchor' in subscription
  if (!anchored && subscription.start <= now && now < subscription.end) return subscription

  const key = anchored ? subscription.anchor : subscription.start
  const known = cache.get(key)
  if (
    known &&
    known.window.start <= now &&
    now < known.window.end &&
    isSame(known.subscription, subscription)
  ) {
    return known.window
  }
  const window = anchored
    ? anchoredWindow(subscription.anchor, subscription.every, subscription.timeZone, now)
    : continuedWindow(subscription, now)
  if (cache.size >= MOST_CACHED) cache.clear()
  cache.set(key, { subscription, window })
  return window
}
