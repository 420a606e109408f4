// Works out how much of a new statement belongs to each combination of dimensions.
import { digest } from '../core/keys.js'
import type { Row, Session } from '../stores/sql/session.js'
import { countShares, emptyShare, type Share } from './combinations.js'
import type { Loan, StoredTotal } from './timeline.js'
import { totalKey } from './totals.js'

/** About how many are in memory at once. */
const SHARES_PER_PAGE = 20_000

/** Some totals' usage by combination, while their periods are being closed. */
export class Shares {
  #byTotal = new Map<string, Map<string, Share>>()
  #changed = new Set<Share>()
  #stated: Row[] = []

  /** Gives the timelines a few at a time, with their shares. */
  static async *pages(
    session: Session,
    timelines: StoredTotal[][]
  ): AsyncGenerator<[StoredTotal[][], Shares]> {
    const counts = await countShares(session, timelines.flat().map(totalKey))
    let [page, keys, size]: [StoredTotal[][], string[], number] = [[], [], 0]
    for (const totals of timelines) {
      page.push(totals)
      for (const key of totals.map(totalKey)) {
        if (counts.has(key)) keys.push(key)
        size += counts.get(key) ?? 0
      }
      if (size < SHARES_PER_PAGE && totals !== timelines.at(-1)) continue
      const sql = 'select * from quota_total_dimensions where total'
      yield [page, new Shares(await session.queryIn(sql, keys))]
      ;[page, keys, size] = [[], [], 0]
    }
  }

  constructor(rows: Record<string, string>[]) {
    for (const { id, total, dimensions, ...numbers } of rows) {
      const [end, amount, stated] = [numbers.ends_at, numbers.amount, numbers.stated].map(Number)
      this.#of(total).set(dimensions, { id, total, dimensions, ends_at: end, amount, stated })
    }
  }

  /** A correction that moves to an earlier row takes its dimensions along. */
  follow({ borrower, lender, amount }: Loan): void {
    const lent = this.#of(totalKey(lender))
    for (const share of this.#of(totalKey(borrower)).values()) {
      const moved = Math.min(amount, -share.amount)
      if (moved <= 0) continue
      const target = lent.get(share.dimensions) ?? emptyShare(lender, share.dimensions)
      lent.set(share.dimensions, target)
      share.amount += moved
      target.amount -= moved
      amount -= moved
      this.#changed.add(share).add(target)
    }
  }

  /** Marks the totals' shares as stated, and returns how each combination has changed. */
  state(totals: StoredTotal[]): [dimensions: string, amount: number][] {
    const changes = new Map<string, number>()
    for (const total of totals) {
      // As in `billable`, a total below zero counts as nothing.
      const isBilled = total.included + total.credits + total.overage >= 0
      for (const share of this.#byTotal.get(totalKey(total))?.values() ?? []) {
        const change = (isBilled ? share.amount : 0) - share.stated
        if (change === 0) continue
        share.stated += change
        this.#changed.add(share)
        changes.set(share.dimensions, (changes.get(share.dimensions) ?? 0) + change)
      }
    }
    return [...changes].filter(([, amount]) => amount !== 0)
  }

  attach(statement: Row, changes: ReturnType<Shares['state']>): void {
    const { tenant, quota, starts_at: start, revision, closed_at: closedAt } = statement
    const key = { tenant, quota, starts_at: start, revision, closed_at: closedAt }
    for (const [dimensions, amount] of changes)
      this.#stated.push({ ...key, combination: digest(dimensions), dimensions, amount })
  }

  async save(session: Session): Promise<void> {
    await session.insert('quota_statement_dimensions', this.#stated)
    await session.upsert('quota_total_dimensions', ['id'], [...this.#changed], ['amount', 'stated'])
  }

  #of(total: string): Map<string, Share> {
    return this.#byTotal.get(total) ?? this.#byTotal.set(total, new Map()).get(total)!
  }
}
