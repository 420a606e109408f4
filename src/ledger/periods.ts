// One tenant's periods as the export has them, or will. It lays them out as closing does, in memory.
import type { Split } from '../core/journal_records.js'
import type { Database } from '../stores/sql/database.js'
import type { Row } from '../stores/sql/session.js'
import { toBillingRow, type BillingRow } from './billing_export.js'
import { isUnstarted, storedTotal, type Closing } from './closing.js'
import { carryLevels, highestLevel } from './levels.js'
import { billable, isOver, layOut, spreadCorrections, type Interval } from './timeline.js'

/** Its figures are the sums of its rows in the export, once those are all there. */
export type Period = Split & {
  start: Date
  end: Date
  timeZone: string
  /** It has no row in the export yet, and its figures and its end can still move. */
  running: boolean
  usage: number
  limit: number | null
  peak?: number
}

function toPeriod(interval: Interval, now: number): Period {
  const { start, end, totals } = interval
  const sum = (part: keyof Split): number =>
    totals.reduce((all, total) => all + billable(total)[part], 0)
  const [included, credits, overage] = [sum('included'), sum('credits'), sum('overage')]
  return {
    start: new Date(start),
    end: new Date(end),
    timeZone: totals[0].time_zone ?? 'utc',
    running: !isOver(interval, now),
    usage: included + credits + overage,
    included,
    credits,
    overage,
    limit: totals[0].plan_limit,
    peak: highestLevel(totals) ?? undefined,
  }
}

/** Newest first, without those that ended empty. `tenant` and `quota` are key parts. */
export async function readPeriods(
  database: Database,
  tenant: string,
  quota: string,
  { now, snapshots }: Closing
): Promise<Period[]> {
  const sql = 'select * from quota_totals where tenant = ? and quota = ?'
  const totals = (await database.query<Row>(sql, tenant, quota)).map(storedTotal)
  if (snapshots.has(quota)) carryLevels(totals, now)
  spreadCorrections(totals)
  return layOut(totals)
    .flatMap((interval) => {
      const period = toPeriod(interval, now)
      const hasRows = period.usage || period.peak || interval.totals.some((one) => one.revision)
      return hasRows || (period.running && !isUnstarted(interval, now)) ? [period] : []
    })
    .reverse()
}

/** The rows that exports have given so far for one period, in order. */
export async function readPeriodRows(
  database: Database,
  tenant: string,
  quota: string,
  start: Date
): Promise<BillingRow[]> {
  const sql =
    'select * from quota_statements where tenant = ? and quota = ? and starts_at = ? order by revision'
  return (await database.query<Row>(sql, tenant, quota, start.getTime())).map(toBillingRow)
}
