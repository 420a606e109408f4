import { DateTime } from 'luxon'
import { QuotaError, invalidArgument, show } from './errors.js'
import { LONGEST_DURATION, parseSpan, spanLength } from './windows/duration.js'

export const WHOLE_NUMBER = `a whole number from 0 to ${Number.MAX_SAFE_INTEGER}`
export const DURATION = 'a whole number of ms, or words such as "15 minutes", up to 10 years'
export const LONGEST_ID = 65_536

/** Also reads what environment variables and `bigint` or `decimal` columns give. */
export function wholeNumber(value: unknown): number | undefined {
  if (
    typeof value === 'bigint' ||
    (typeof value === 'string' && /^\s*\d+(\.0+)?\s*$/.test(value))
  ) {
    value = Number(value)
  }
  return Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) + 0 : undefined
}

export function parseAmount(value: unknown, quota: string): number {
  const amount = wholeNumber(value)
  if (amount !== undefined) return amount
  const message = `The amount for "${quota}" must be ${WHOLE_NUMBER}, not ${show(value)}`
  throw new QuotaError('E_INVALID_AMOUNT', message)
}

/** In ms, and above 0. */
export function parseDuration(value: unknown): number | undefined {
  const span = parseSpan(value)
  const length = span ? spanLength(span) : wholeNumber(value)
  return length && length <= LONGEST_DURATION ? length : undefined
}

/** An id as a string, so that `7` and `'7'` are the same id. */
export function idText(id: unknown): string | undefined {
  if (typeof id === 'string') return id.length > 0 && id.length <= LONGEST_ID ? id : undefined
  return Number.isSafeInteger(id) || typeof id === 'bigint' ? String(id) : undefined
}

export function requireId(id: unknown, what: string): string {
  const text = idText(id)
  if (text !== undefined) return text
  throw invalidArgument(
    `${what} must be a whole number or a string of 1 to ${LONGEST_ID} characters, not ${show(id)}`
  )
}

/** Only ISO 8601 is accepted, because other formats can confuse the day and the month. */
export function parseDate(value: unknown, zone: string = 'utc'): DateTime | undefined {
  if (typeof value !== 'string' || !/^\s*\d{4}-/.test(value)) return
  const text = value.trim().toUpperCase().replace(/\s+/, 'T').replace(/\s+/, '')
  return DateTime.fromISO(text.replace(/UTC$/, 'Z'), { zone, setZone: true })
}

/** Whether it is a date with no time of day. */
export function isBareDate(value: unknown): boolean {
  return typeof value === 'string' && !/[\sT]/i.test(value.trim())
}

/** Epoch ms. */
export function parseTime(value: unknown, zone: string = 'utc'): number | undefined {
  const date = value instanceof Date || DateTime.isDateTime(value) ? value : parseDate(value, zone)
  const time = date?.valueOf() ?? Number.NaN
  return time >= 0 ? time : undefined
}

export const MOMENT = 'a Date, a Luxon DateTime or an ISO 8601 date such as 2027-01-31'

export function requireTime(value: unknown, what: string): number {
  const time = parseTime(value)
  if (time === undefined) throw invalidArgument(`${what} must be ${MOMENT}, not ${show(value)}`)
  return time
}

/**
 * Finds the name that `typed` means, ignoring letter case and outer spaces, if only one matches.
 */
export function matchName(typed: unknown, names: Iterable<string>): string | undefined {
  if (typeof typed !== 'string') return
  const all = [...names]
  if (all.includes(typed)) return typed
  const matches = all.filter((name) => name.toLowerCase() === typed.trim().toLowerCase())
  return matches.length === 1 ? matches[0] : undefined
}
