import type { Override } from '../src/core/types.js'
import { DAY, HOUR, MINUTE, SECOND } from '../src/core/windows/duration.js'
import type { Period } from '../src/ledger/periods.js'
import type { Json } from './api.js'

const RELATIVE = new Intl.RelativeTimeFormat('en')
const UNITS = [
  ['day', DAY],
  ['hour', HOUR],
  ['minute', MINUTE],
] as const

export function count(value: number | null): string {
  return value === null ? 'Unlimited' : value.toLocaleString('en')
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`
}

export function relative(time: string): string {
  const distance = Date.parse(time) - Date.now()
  if (Math.abs(distance) < SECOND) return 'just now'
  const [unit, length] = UNITS.find(([, ms]) => Math.abs(distance) >= 2 * ms) ?? ['second', SECOND]
  return RELATIVE.format(Math.round(distance / length), unit)
}

export function absolute(time: string): string {
  return new Date(time).toLocaleString('en', {
    month: 'short',
    day: 'numeric',
    year: Math.abs(Date.parse(time) - Date.now()) > 180 * DAY ? 'numeric' : undefined,
    hour: '2-digit',
    minute: '2-digit',
    hourCycle: 'h23',
    timeZoneName: 'short',
  })
}

export function signed(value: number): string {
  return `${value > 0 ? '+' : ''}${count(value)}`
}

/** An override's limit, in which `null` is unlimited. */
export function limitText(given: Json<Override>['limit'] | undefined): string {
  if (typeof given !== 'object' || given === null) return count(given ?? null)
  if ('rate' in given) return `${count(given.rate)}, in bursts of ${count(given.burst)}`
  const grace = given.grace ? ` with ${count(given.grace * 100)}% grace` : ' with no grace'
  return count(given.limit) + (given.limit === null ? '' : grace)
}

export function inZone(
  time: string | number,
  parts: Intl.DateTimeFormatOptions,
  timeZone: string = 'UTC'
): string {
  // The ledger writes a fixed offset as "UTC+5:30", and Intl reads "+05:30".
  const [, sign, hours, minutes = '00'] = /^UTC([+-])(\d+)(?::(\d+))?$/i.exec(timeZone) ?? []
  const zone = sign ? `${sign}${hours.padStart(2, '0')}:${minutes}` : timeZone
  return new Date(time).toLocaleString('en', { ...parts, timeZone: zone, hourCycle: 'h23' })
}

/** A period in its own time zone: its first and last day or, if it has part of a day, its bounds. */
export function periodText({ start, end, timeZone }: Json<Period>): string {
  const [from, to] = [start, end].map(Date.parse)
  const day = (time: number): string => inZone(time, { dateStyle: 'medium' }, timeZone)
  const moment = (time: number): string =>
    `${day(time)}, ${inZone(time, { timeStyle: 'short' }, timeZone)}`
  const isWhole = [from, to].every((time) => day(time) !== day(time - 1))
  const bounds = isWhole ? [day(from), day(to - 1)] : [moment(from), moment(to)]
  return `${[...new Set(bounds)].join(' – ')} (${timeZone.replace(/^utc/, 'UTC')})`
}
