import type { Split, Sum } from '../core/journal_records.js'
import { NEVER } from '../core/operations.js'
import type { Merge, Session } from '../stores/sql/session.js'

export const TOTAL_KEY = ['tenant', 'quota', 'counter_type', 'period', 'part']

/** A row of `quota_totals`, as a flush writes it. docs/storage.md describes the columns. */
export type TotalRow = Split & {
  tenant: string
  quota: string
  counter_type: string
  period: number
  part: number
  starts_at: number
  ends_at: number
  latest_end: number
  first_at: number
  last_at: number
  plan_limit: number | null
  time_zone: string | null
  full_names: string | null
  changed: 0 | 1
  /** The highest and the last level that a snapshot has moved to. */
  peak?: number | null
  last_level?: number | null
}

/** Usage to add to a total. If the period has been cut into parts, `at` decides which one. */
export type Addition = Pick<Sum, 'dimensions'> & { row: TotalRow; at: number; isNegative: boolean }

/**
 * SQL that keeps a column's stored value if the inserted row is the older by its `time` column.
 * Late usage and corrections may carry a period and a limit that are out of date.
 */
export function newest(column: string, time: string = 'last_at'): string {
  return `case when new.${time} < old.${time} then old.${column} else new.${column} end`
}

export const ADD_TO_TOTAL: Merge = {
  included: 'old.included + new.included',
  credits: 'old.credits + new.credits',
  overage: 'old.overage + new.overage',
  changed: 'new.changed',
  undelivered: '1',
  first_at: 'case when new.first_at > old.first_at then old.first_at else new.first_at end',
  latest_end: newest('latest_end', 'latest_end'),
  starts_at: newest('starts_at'),
  ends_at: newest('ends_at'),
  plan_limit: newest('plan_limit'),
  time_zone: `case when new.time_zone is null then old.time_zone else ${newest('time_zone')} end`,
  // Must be last, because the columns above read its old value.
  last_at: newest('last_at'),
}

export function totalKey(row: Record<string, unknown>): string {
  return `${row.tenant} ${row.quota} ${row.counter_type} ${row.period} ${row.part}`
}

/** Merges `older` into `newer` the way `ADD_TO_TOTAL` does in SQL. */
function combine(older: TotalRow, newer: TotalRow): void {
  newer.included += older.included
  newer.credits += older.credits
  newer.overage += older.overage
  newer.first_at = Math.min(older.first_at, newer.first_at)
  newer.latest_end = Math.max(older.latest_end, newer.latest_end)
  newer.time_zone ??= older.time_zone
}

/** Sets the `part` of each addition's row. */
export async function assignParts(session: Session, additions: Addition[]): Promise<void> {
  const tenants = [...new Set(additions.map(({ row }) => row.tenant))]
  const oldest = additions.reduce((least, { row }) => Math.min(least, row.period), NEVER)
  const sql = `select ${TOTAL_KEY}, cut_at from quota_totals where cut_at >= 0 and period >= ${oldest} and tenant`
  const found = await session.queryIn(sql, tenants)
  const cuts = new Map(found.map((row) => [totalKey(row), Number(row.cut_at)]))
  for (const { row, at, isNegative } of additions) {
    // At the exact time of a cut, a charge goes to the later part and a refund to the earlier one.
    while (cuts.size > 0 && cuts.get(totalKey(row))! + Number(isNegative) <= at) row.part++
  }
}

/** Of two additions with the same time, the later in the list is the newer. */
export async function addToTotals(session: Session, additions: Addition[]): Promise<void> {
  await assignParts(session, additions)
  const totals = new Map<string, TotalRow>()
  additions.sort((a, b) => a.row.last_at - b.row.last_at)
  for (const { row } of additions) {
    const key = totalKey(row)
    const older = totals.get(key)
    if (older) combine(older, row)
    totals.set(key, row)
  }
  await session.upsert('quota_totals', TOTAL_KEY, [...totals.values()], ADD_TO_TOTAL)
}
