import string from '@adonisjs/core/helpers/string'
import {
  LONGEST_DURATION,
  UNIT_LENGTHS,
  spanLength,
  variesInLength,
  type Span,
  type Unit,
} from '../windows/duration.js'
import { expectedNumber, isAmbiguousNumber, wholeNumber } from './number.js'

/** `m` is minutes, as in AdonisJS. `M` is months in many other libraries. */
const CAPITAL_M = /(?<![a-zA-Z])M(?![a-zA-Z])/
const BETWEEN_PARTS = /(?<=[a-z])[\s,]*(?:and\s+)?(?=\d)/

/** Weeks are left out: a window of weeks starts on a Monday, which a length does not say. */
const PLAIN_UNITS = ['day', 'hour', 'minute', 'second'] as const

/** AdonisJS knows the names and abbreviations of every unit but months. Its year is longer. */
const UNITS_BY_LENGTH = new Map(
  (Object.keys(UNIT_LENGTHS) as Unit[])
    .filter((unit) => unit !== 'month')
    .map((unit) => [string.milliseconds.parse(`1 ${unit}`), unit])
)

function unitNamed(word: string): Unit | 'ms' | undefined {
  if (/^(mo|mon|mth|month)s?$/.test(word)) return 'month'
  try {
    return UNITS_BY_LENGTH.get(string.milliseconds.parse(`1 ${word}`)) ?? 'ms'
  } catch {
    return undefined
  }
}

/** One count and its unit. The result is in ms unless it is a whole number of a unit. */
function readPart(text: string): Span | number | undefined {
  const [, digits, word] = /^([^a-z]*)([a-z]+)$/.exec(text) ?? []
  const unit = word && unitNamed(word)
  if (!unit || isAmbiguousNumber(digits)) return
  const count = digits ? wholeNumber(digits) : 1
  if (unit === 'ms') return count
  if (count !== undefined) return { count, unit }
  const span = { count: Number(digits), unit }
  return /^\d*\.\d+\s*$/.test(digits) && !variesInLength(span) ? spanLength(span) : undefined
}

function lengthOf(part: Span | number | undefined): number {
  return typeof part === 'object' ? spanLength(part) : (part ?? Number.NaN)
}

function readWords(text: string): Span | number | undefined {
  if (CAPITAL_M.test(text)) return
  const parts = text.trim().toLowerCase().split(BETWEEN_PARTS).map(readPart)
  if (parts.length === 1) return parts[0]
  if (parts.some((part) => typeof part === 'object' && variesInLength(part))) return
  return parts.map(lengthOf).reduce((sum, length) => sum + length)
}

function read(value: unknown): Span | number | undefined {
  const given = wholeNumber(value) ?? (typeof value === 'string' ? readWords(value) : undefined)
  const length = lengthOf(given)
  return length > 0 && length <= LONGEST_DURATION ? given : undefined
}

/** Reads ms, or words such as `'minute'`, `'30 mins'` and `'1h 30m'`. In ms, and above 0. */
export function parseDuration(value: unknown): number | undefined {
  const given = read(value)
  return given && lengthOf(given)
}

/** Reads a duration as a window. It must be whole seconds, which is how keys name it. */
export function parseSpan(value: unknown): Span | undefined {
  const given = read(value)
  if (typeof given !== 'number') return given
  const unit = PLAIN_UNITS.find((one) => given % UNIT_LENGTHS[one] === 0)
  return unit && { count: given / UNIT_LENGTHS[unit], unit }
}

/** What to ask for in place of a value that `parseDuration` refused. */
export function expectedDuration(
  value: unknown,
  usual: string = 'a whole number of ms, or words such as "15 minutes", up to 10 years'
): string {
  if (typeof value !== 'string') return usual
  if (CAPITAL_M.test(value)) return 'the unit as "minutes" or "months" ("M" can mean either)'
  return expectedNumber(/^[^a-z]*/i.exec(value)![0], usual)
}

/** What to ask for in place of a value that `parseSpan` refused. */
export function expectedSpan(value: unknown): string {
  if (parseDuration(value)) return 'whole seconds, such as "60 seconds" (a bare number is in ms)'
  return expectedDuration(value, 'a window such as "minute" or "15 minutes", up to 10 years')
}
