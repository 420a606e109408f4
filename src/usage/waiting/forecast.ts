// What one call's result says about other calls to the same counters, without asking the store.
import { NEVER, type Reading } from '../../core/operations.js'
import type { AdmissionResult } from '../admission_result.js'
import type { QuotaEntry } from '../quota_entry.js'
import { counterId, type Waiter } from './waiter.js'

export type SeenCounter = { id: string; entry: QuotaEntry; reading: Reading; at: number }

export function seenCounters({ entries, readings, at }: AdmissionResult): SeenCounter[] {
  return entries.flatMap((entry, index) => {
    const reading = readings[index]
    const id = counterId(entry.quota, entry.tenantId, entry.subject)
    return reading ? [{ id, entry, reading, at }] : []
  })
}

function roomWithoutHolds({ entry, reading }: SeenCounter): number {
  return Math.max(0, entry.rule.ceiling - (reading.used - reading.covered)) + reading.credits
}

/**
 * The soonest that a counter which has refused can take `amount`, by default the refused one. Holds
 * may be settled at any moment, so they do not count.
 */
export function soonestFit(counter: SeenCounter, amount?: number): number {
  const { entry, reading, at } = counter
  const { rule } = entry
  const refused = entry.amount + entry.held
  amount ??= refused
  if (amount > rule.ceiling + reading.credits && amount > refused) return NEVER
  if (reading.held === 0 && amount >= refused) return reading.retryAt

  const room = roomWithoutHolds(counter)
  if (entry.quota.blockFor > 0 && refused <= room - reading.held) return reading.retryAt
  if (amount <= room) return at
  if (amount >= refused && reading.retryAt === NEVER) return NEVER
  if (rule.kind === 'bucket') return at + ((amount - room - 1) * rule.step) / rule.rate
  return rule.kind === 'weighted' ? at : reading.resetAt || NEVER
}

/** How many of the first waiters fit in what an admitted call has left. */
export function countFitting(counters: SeenCounter[], waiters: Waiter[]): number {
  const rooms = counters.map((counter) => roomWithoutHolds(counter) - counter.reading.held)
  const firstTooBig = waiters.findIndex(({ amounts }) =>
    counters.some(({ id }, index) => (rooms[index] -= amounts.get(id) ?? 0) < 0 && amounts.has(id))
  )
  return firstTooBig < 0 ? waiters.length : firstTooBig
}
