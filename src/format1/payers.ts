// Format 1 did not record which grant had paid, but a refund has to return credits to that grant.
import { keyPart } from '../core/keys.js'
import { NEVER, type Credits } from '../core/operations.js'
import type { Row } from '../stores/sql/session.js'
import type { OldCounter } from './types.js'

/** Refunded credits go to this grant if there is no way to tell which one they came from. */
const RETURNED = '#returned'

type Grant = { id: string; spent: number; madeAt: number; expiresAt: number }
type Details = { action: string; grantId: string; expiresAt?: number | string | null }

/** Shares a counter's paid usage out among its grants. The newest usage must be asked for first. */
export class Payers {
  /** The one that is spent last comes first. */
  #grants: Grant[]
  #guess: Credits

  /** `changes` are the ledger's grants and revocations for this counter, oldest first. */
  constructor({ grants: kept = [] }: OldCounter, changes: Row[], now: number) {
    const grants = new Map<string, Grant>()
    for (const change of changes) {
      const { action, grantId, expiresAt } = JSON.parse(String(change.details)) as Details
      const id = keyPart(String(grantId))
      if (action === 'grant') {
        const left = Math.max(0, kept.find((one) => one[0] === id)?.[1] ?? 0)
        grants.set(id, {
          id,
          spent: Number(change.amount) - left,
          madeAt: Number(change.made_at),
          expiresAt: new Date(expiresAt ?? Number.NaN).getTime() || NEVER,
        })
      } else if (grants.has(id)) grants.get(id)!.spent -= Math.abs(Number(change.amount))
    }
    this.#grants = [...grants.values()].sort((a, b) => a.expiresAt - b.expiresAt).reverse()

    const live = kept.filter((one) => one[2] > now)
    const [id = RETURNED, , expiresAt = NEVER] = live.find((one) => one[1] > 0) ?? live[0] ?? []
    this.#guess = [id, 0, expiresAt, 0]
  }

  /** The payments for `amount` units that credits paid for in `[start, end)`, oldest first. */
  paying(amount: number, start: number, end: number): Credits[] {
    const payments = this.#take(amount, (one) => one.madeAt < end && one.expiresAt > start)
    const rest = payments.reduce((left, payment) => left - payment[1], amount)
    if (rest <= 0) return payments
    const known = payments.find(([id]) => id === this.#guess[0])
    if (known) known[1] += rest
    return known ? payments : [this.#guess.with(1, rest) as Credits, ...payments]
  }

  /**
   * The payments that a reset cleared: what the period's grants paid, but its counter no longer
   * has.
   */
  cleared(most: number, start: number, resetAt: number): Credits[] {
    return this.#take(most, ({ madeAt }) => madeAt >= start && madeAt <= resetAt)
  }

  #take(amount: number, couldPay: (grant: Grant) => boolean): Credits[] {
    const payments: Credits[] = []
    for (const grant of this.#grants.filter(couldPay)) {
      const part = Math.min(amount, grant.spent)
      if (part <= 0) continue
      grant.spent -= part
      amount -= part
      payments.unshift([grant.id, part, grant.expiresAt, 0])
    }
    return payments
  }
}
