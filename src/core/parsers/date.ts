import { DateTime } from 'luxon'
import { invalidArgument, show } from '../errors.js'
import { OFFSET, parseOffset, parseZone } from './zone.js'

const LOOSE_DAY = /^(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)/

/** A URL's query turns a plus that was not encoded into a space. */
const LOST_PLUS = /(:\d\d(?:[.,]\d+)?(?: ?(?:[AP]M|UTC|GMT))?) (?=\d\d?(?::?\d\d)?$)/

const PARTS = new RegExp(
  String.raw`^(?<day>\d{4}-[\dW-]+)(?:(?:T|,? )(?<hour>\d\d?)(?<rest>[\d:.,]*) ?(?<half>[AP]M)? ?` +
    String.raw`(?<letters>[A-Z]+)? ?(?<offset>[+-][\d:]+)?(?:\[(?<zone>.+)\])?)?$`
)

type Parts = Partial<
  Record<'day' | 'hour' | 'rest' | 'half' | 'letters' | 'offset' | 'zone', string>
>

function pad(digits: string | number): string {
  return String(digits).padStart(2, '0')
}

function split(text: string): Parts {
  const tidy = text
    .trim()
    .toUpperCase()
    .replace(/\s+/g, ' ')
    .replace(LOOSE_DAY, (_, year, _mark, month, day) => `${year}-${pad(month)}-${pad(day)}`)
    .replace(LOST_PLUS, '$1+')
  return PARTS.exec(tidy)?.groups ?? {}
}

function hasUnclearZone({ letters, zone }: Parts): boolean {
  return (!!letters && !['Z', 'UTC', 'GMT'].includes(letters)) || (!!zone && !parseZone(zone))
}

function toIso(parts: Parts): string | undefined {
  const { day, hour, rest, half, letters, offset, zone } = parts
  if (!hour) return day
  const shift = offset ? parseOffset(offset) : letters ? 'Z' : ''
  if (shift === undefined || hasUnclearZone(parts) || (half && Number(hour) > 12)) return
  const hours = half ? (Number(hour) % 12) + (half === 'PM' ? 12 : 0) : hour
  return `${day}T${pad(hours)}${rest}${shift}${zone ? `[${zone}]` : ''}`
}

/** Reads ISO 8601, loosely spelled. The year must come first, or day and month could be confused. */
export function parseDate(value: unknown, zone: string = 'utc'): DateTime | undefined {
  const iso = typeof value === 'string' && toIso(split(value))
  const date = iso ? DateTime.fromISO(iso, { zone, setZone: true }) : undefined
  return date?.isValid ? date : undefined
}

/** Whether it is a date with no time of day. */
export function isBareDate(value: unknown): boolean {
  return typeof value === 'string' && !split(value).hour
}

/** Epoch ms. */
export function parseTime(value: unknown, zone: string = 'utc'): number | undefined {
  const date = value instanceof Date || DateTime.isDateTime(value) ? value : parseDate(value, zone)
  const time = date?.valueOf() ?? Number.NaN
  return time >= 0 ? time : undefined
}

/** What to ask for in place of a value that `parseDate` refused. */
export function expectedDate(value: unknown): string {
  const usual = 'an ISO 8601 date such as 2027-01-31'
  if (typeof value !== 'string') return usual
  if (/^\s*\d\d?[-/.]\d\d?[-/.]\d/.test(value)) {
    return `${usual} (with the year last, the day and the month can be confused)`
  }
  const parts = split(value)
  if (hasUnclearZone(parts)) {
    return `${usual}, with an offset such as +02:00 (an abbreviation can stand for several zones)`
  }
  return parts.offset && !parseOffset(parts.offset) ? `${usual}, with ${OFFSET}` : usual
}

/** Like `expectedDate`, for a value from the app's code. */
export function expectedMoment(value: unknown): string {
  return `a Date, a Luxon DateTime or ${expectedDate(value)}`
}

export function requireTime(value: unknown, what: string): number {
  const time = parseTime(value)
  if (time !== undefined) return time
  throw invalidArgument(`${what} must be ${expectedMoment(value)}, not ${show(value)}`)
}
