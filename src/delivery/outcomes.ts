// The ways in which a claim on a delivery ends.
import { MINUTE, SECOND } from '../core/windows/duration.js'
import type { DeliveryRow } from './rows.js'
import type { FailureCause } from './types.js'

const LONGEST_PAUSE = 5 * MINUTE
const LONGEST_REASON = 500

export function finish(row: DeliveryRow, state: 'sent' | 'unbilled'): void {
  Object.assign(row, { state, claim: null, due_at: row.used_at })
  delete row.details.reason
}

export function postpone(row: DeliveryRow, until: number): void {
  Object.assign(row, { claim: null, due_at: until })
}

export function retryLater(row: DeliveryRow, reason: string, now: number): void {
  row.details.reason = reason.slice(0, LONGEST_REASON)
  postpone(row, now + Math.min(LONGEST_PAUSE, SECOND * 4 ** row.attempts++))
}

export function setAside(row: DeliveryRow, cause: FailureCause, reason: string, now: number): void {
  Object.assign(row, { state: 'failed', claim: null, due_at: now })
  Object.assign(row.details, { cause, reason: reason.slice(0, LONGEST_REASON) })
}

/** Leaves out the message, in which an HTTP client or a driver may quote a key or a password. */
export function describeError(error: unknown): string {
  const { name, code, stack } = Object(error)
  const kind = [name, code].filter((part) => /^\w{1,40}$/.test(part ?? '')).join(' ')
  const place = /^ +at .*?([\w.-]+:\d+):\d+\)?$/m.exec(String(stack))?.[1]
  return (kind || 'an error') + (place ? ` at ${place}` : '')
}
