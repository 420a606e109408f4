import { NEVER, type Entry, type Reading } from '../core/operations.js'
import type { QuotaStatus } from '../core/types.js'

export function remainingUnits({ rule }: Entry, { used, covered, held, credits }: Reading): number {
  const remaining = Math.max(0, rule.limit - (used - covered)) - held + credits
  return rule.limit === Infinity ? Infinity : Math.min(Math.max(0, remaining), NEVER)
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
