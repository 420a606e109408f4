import type { HistoryOptions, HistoryPoint } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import type { Database } from '../stores/sql/database.js'
import { readGroupedHistory } from './grouped_history.js'
import { parseRange, stepStart, usageSql } from './history_range.js'

/** Leaves out steps with no usage. */
export async function readHistory(
  database: Database,
  tenant: unknown,
  quota: Quota,
  options: HistoryOptions
): Promise<HistoryPoint[]> {
  const range = parseRange(tenant, quota.name, options)
  if (options.groupBy !== undefined || options.where !== undefined)
    return readGroupedHistory(database, range, quota, options)

  const sql = `${usageSql(range, 'quota_usage')} group by 1 order by 1`
  const rows = await database.query(sql, range.tenant, range.quota, range.from, range.to)
  const points: HistoryPoint[] = []
  const startOf = stepStart(range.step)
  for (const row of rows) {
    const start = startOf(Number(row.at))
    if (points.at(-1)?.start.getTime() !== start) points.push({ start: new Date(start), amount: 0 })
    points.at(-1)!.amount += Number(row.amount)
  }
  return points.filter(({ amount }) => amount !== 0)
}
