// Adds usage to the tables of dimensions. Usage that has none is never stored there: it is what a
// total has left, so the parts cannot fail to add up to it.
import { digest, escapeKeyPart } from '../core/keys.js'
import { DAY, HOUR, floorTo } from '../core/windows/duration.js'
import type { Session } from '../stores/sql/session.js'
import { totalKey, type Addition } from './totals.js'

/** For each total. Usage with any further combination is summed under `OVERFLOW`. */
export const MOST_COMBINATIONS = 1000

/** No call has this combination, since one with no values is not stored. */
export const OVERFLOW = '{}'

export const HISTORY_KEY = ['tenant', 'quota', 'hours', 'starts_at', 'combination']
const ADD_AMOUNT = { amount: 'old.amount + new.amount' }

/** A row of `quota_total_dimensions`. */
export type Share = {
  id: string
  total: string
  dimensions: string
  ends_at: number
  amount: number
  stated: number
}

type Combination = { dimensions: string; combination: string }

/** The values are escaped, because PostgreSQL cannot read every string out of JSON. */
function storedCombination(journaled: string): Combination {
  const values: Record<string, string> = JSON.parse(journaled)
  const names = Object.keys(values).sort()
  const dimensions = JSON.stringify(
    Object.fromEntries(names.map((name) => [name, escapeKeyPart(values[name])]))
  )
  return { dimensions, combination: digest(dimensions) }
}

export function shareId(tenant: string, total: string, dimensions: string): string {
  return `${tenant} ${digest(total + dimensions)}`
}

export function emptyShare(total: Addition['row'], dimensions: string): Share {
  const key = totalKey(total)
  const id = shareId(total.tenant, key, dimensions)
  return { id, total: key, dimensions, ends_at: total.ends_at, amount: 0, stated: 0 }
}

/** How many rows each of these totals has. Those with none are left out. */
export async function countShares(
  session: Session,
  totals: string[]
): Promise<Map<string, number>> {
  const sql = 'select total, count(*) as shares from quota_total_dimensions where total'
  const rows = await session.queryIn(sql, totals, 'group by total')
  return new Map(rows.map(({ total, shares }) => [total, Number(shares)]))
}

/** The ids of the shares that are stored already, or that their total has room for. */
async function admit(session: Session, shares: Share[]): Promise<Set<string>> {
  const sql = 'select id from quota_total_dimensions where id'
  const stored = await session.queryIn(sql, [...new Set(shares.map(({ id }) => id))])
  const admitted = new Set(stored.map(({ id }) => id))
  const fresh = shares.filter(({ id }) => !admitted.has(id))
  const counts = await countShares(session, [...new Set(fresh.map(({ total }) => total))])
  for (const { id, total } of fresh) {
    const count = counts.get(total) ?? 0
    if (admitted.has(id) || count >= MOST_COMBINATIONS) continue
    admitted.add(id)
    counts.set(total, count + 1)
  }
  return admitted
}

function addRow<T extends { amount: number }>(rows: Map<string, T>, key: string, row: T): void {
  const known = rows.get(key)
  if (known) known.amount += row.amount
  else rows.set(key, row)
}

/** The additions must have been given their parts, as `addToTotals` does. */
export async function addCombinations(session: Session, additions: Addition[]): Promise<void> {
  const withDimensions = additions.filter(({ dimensions }) => dimensions)
  if (withDimensions.length === 0) return

  const parsed = new Map<string, Combination>()
  const parse = (text: string): Combination =>
    parsed.get(text) ?? parsed.set(text, storedCombination(text)).get(text)!
  const amounts = withDimensions
    .sort((a, b) => a.at - b.at)
    .flatMap(({ row, at, dimensions }) =>
      Array.from(dimensions!, ([text, amount]) => {
        const values = parse(text)
        return { row, at, amount, values, share: emptyShare(row, values.dimensions) }
      })
    )
  const admitted = await admit(
    session,
    amounts.map(({ share }) => share)
  )

  const shares = new Map<string, Share>()
  const history = new Map<string, Combination & { amount: number }>()
  for (const { row, at, amount, ...own } of amounts) {
    const fits = admitted.has(own.share.id)
    const values = fits ? own.values : parse(OVERFLOW)
    const share = fits ? own.share : emptyShare(row, OVERFLOW)
    addRow(shares, share.id, { ...share, amount })
    // Days are kept beside hours, so that a year is read from a 24th of the rows.
    for (const length of [HOUR, DAY]) {
      const { tenant, quota } = row
      const step = { tenant, quota, hours: length / HOUR, starts_at: floorTo(at, length) }
      const key = `${tenant} ${quota} ${length} ${step.starts_at} ${values.combination}`
      addRow(history, key, { ...step, ...values, amount })
    }
  }
  await session.upsert('quota_total_dimensions', ['id'], [...shares.values()], ADD_AMOUNT)
  await session.upsert('quota_usage_dimensions', HISTORY_KEY, [...history.values()], ADD_AMOUNT)
}
