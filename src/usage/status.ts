import { NEVER, type Entry, type Reading } from '../core/operations.js'
import type { QuotaStatus } from '../core/types.js'
import { SECOND } from '../core/windows/duration.js'

export function remainingUnits({ rule }: Entry, { used, covered, held, credits }: Reading): number {
  const remaining = Math.max(0, rule.limit - (used - covered)) - held + credits
  return rule.limit === Infinity ? Infinity : Math.min(Math.max(0, remaining), NEVER)
}

/**
 * When a refused entry is worth trying again, or 0 if it fits. The store expects holds to last until
 * their leases end, but nearly all of them are settled long before that.
 */
export function retryTime({ rule, amount, held }: Entry, reading: Reading, now: number): number {
  if (reading.retryAt === 0 || reading.held === 0) return reading.retryAt
  const room = Math.max(0, rule.ceiling - (reading.used - reading.covered)) + reading.credits
  const spare = room - amount - held
  const onlyHolds = spare >= 0 && spare < reading.held
  return Math.min(reading.retryAt, onlyHolds ? now + Math.max(SECOND, rule.blockFor) : NEVER)
}

export function toStatus(entry: Entry, reading: Reading): QuotaStatus {
  const { used, covered, held, credits, resetAt } = reading
  const { limit, quota, billed } = entry.rule
  return {
    quota,
    limit,
    used,
    held,
    remaining: remainingUnits(entry, reading),
    resetAt: resetAt ? new Date(resetAt) : null,
    credits,
    overage: billed ? reading.overage : Math.max(0, used - covered - limit),
  }
}
