import { QuotaError, invalidArgument, show } from './errors.js'
import { expectedNumber, wholeNumber } from './parsers/number.js'

export const LONGEST_ID = 65_536

export function parseAmount(value: unknown, quota: string): number {
  const amount = wholeNumber(value)
  if (amount !== undefined) return amount
  const message = `The amount for "${quota}" must be ${expectedNumber(value)}, not ${show(value)}`
  throw new QuotaError('E_INVALID_AMOUNT', message)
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
