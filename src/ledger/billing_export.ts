import { DateTime } from 'luxon'
import { invalidArgument } from '../core/errors.js'
import { requireId } from '../core/input.js'
import { decodeKeyPart, digest, keyPart } from '../core/keys.js'
import { functionOptions } from '../core/options.js'
import { isBareDate, requireTime } from '../core/parsers/date.js'
import type { DimensionName, Moment, QuotaName, TenantId } from '../core/types.js'
import { DAY } from '../core/windows/duration.js'
import type { Database } from '../stores/sql/database.js'
import type { Row } from '../stores/sql/session.js'
import { readBreakdowns, type Breakdown } from './breakdowns.js'

export type ExportOptions = {
  /** Periods that start in `[from, to)`. A bare date is a day in the period's own time zone. */
  from?: Moment
  to?: Moment
  /** Rows closed from this time on, corrections to older periods included. */
  since?: Moment
  tenantId?: TenantId
  quota?: QuotaName
  /** Gives each row a `breakdown` by these dimensions. */
  groupBy?: readonly DimensionName[]
}

export type BillingRow = {
  /** The same in every export. Record it in your own database, to bill each row once. */
  id: string
  tenantId: string
  quota: string
  periodStart: Date
  periodEnd: Date
  /** 0 for a period's first row. A later one is a correction, and holds differences. */
  revision: number
  usage: number
  overage: number
  /** The last limit in force. `null` where none applies to the whole period. */
  limit: number | null
  closedAt: Date
  /** With `overage`, these add up to `usage`: what the plan included, and what credits paid for. */
  included: number
  credits: number
  /** A snapshot's highest level in the period. In a correction it is the new peak, not a difference. */
  peak?: number
  /** With `groupBy`. It adds up to `usage`. */
  breakdown?: Breakdown
}

const PAGE = 1000
/** Each of these rows can have a thousand parts. */
const GROUPED_PAGE = 100

/** For a bare date, `time` is its midnight in UTC. */
type Bound = { time: number; isDate: boolean }

export type Filter = { sql: string; bindings: unknown[]; from?: Bound; to?: Bound }

function parseBound(value: unknown, name: string): Bound | undefined {
  return value === undefined ? value : { time: requireTime(value, name), isDate: isBareDate(value) }
}

export function parseFilter(options: ExportOptions): Filter {
  functionOptions('exportUsage', options, ['from', 'to', 'since', 'tenantId', 'quota', 'groupBy'])
  const { since, tenantId, quota } = options
  const [from, to] = [parseBound(options.from, '"from"'), parseBound(options.to, '"to"')]
  if (from && to && to.time < from.time) throw invalidArgument('"to" must not be before "from"')
  if (from && to && to.time === from.time) {
    throw invalidArgument(
      '"to" is exclusive, so it must be after "from": for one day, give the next day'
    )
  }

  // SQL filters a bare date to within a day. `startsWithin` then applies each row's time zone.
  const conditions = Object.entries({
    'starts_at >= ?': from && from.time - (from.isDate ? DAY : 0),
    'starts_at < ?': to && to.time + (to.isDate ? DAY : 0),
    'closed_at >= ?': since === undefined ? since : requireTime(since, '"since"'),
    'tenant = ?': tenantId === undefined ? tenantId : keyPart(requireId(tenantId, "A tenant's id")),
    'quota = ?': quota === undefined ? quota : keyPart(quota),
  }).filter(([, value]) => value !== undefined)
  return {
    sql: conditions.map(([condition]) => ` and ${condition}`).join(''),
    bindings: conditions.map(([, value]) => value),
    from,
    to,
  }
}

function startsWithin({ from, to }: Filter, start: number, zone: string): boolean {
  const isBefore = ({ time, isDate }: Bound): boolean => {
    const isClose = isDate && Math.abs(start - time) <= DAY
    const offset = isClose ? DateTime.fromMillis(start, { zone }).offset * 60_000 : 0
    return start + offset < time
  }
  return !(from && isBefore(from)) && (!to || isBefore(to))
}

/** The tenant's id and the quota's name, from a row that has their key parts. */
export function decodeNames(row: Record<string, unknown>): { tenantId: string; quota: string } {
  const names = JSON.parse(String(row.full_names ?? '{}')) as { tenant?: string; quota?: string }
  return {
    tenantId: names.tenant ?? decodeKeyPart(String(row.tenant)),
    quota: names.quota ?? decodeKeyPart(String(row.quota)),
  }
}

export function toBillingRow(row: Row): BillingRow {
  const [usage, credits, overage] = [row.amount, row.credits, row.overage].map(Number)
  return {
    id: `qs_${digest([row.tenant, row.quota, row.starts_at, row.revision].join(' '))}`,
    ...decodeNames(row),
    periodStart: new Date(Number(row.starts_at)),
    periodEnd: new Date(Number(row.ends_at)),
    revision: Number(row.revision),
    usage,
    overage,
    limit: row.plan_limit === null ? null : Number(row.plan_limit),
    closedAt: new Date(Number(row.closed_at)),
    included: usage - credits - overage,
    credits,
    ...(row.peak !== null && { peak: Number(row.peak) }),
  }
}

/** Reads a page at a time, to bound memory. `defaultZone` is for rows stored without a zone. */
export async function* readStatements(
  database: Database,
  filter: Filter,
  defaultZone: (quota: string) => string,
  groupBy: string[] | undefined
): AsyncGenerator<BillingRow> {
  const page = groupBy ? GROUPED_PAGE : PAGE
  const sql = `select * from quota_statements where id > ?${filter.sql} order by id limit ${page}`
  for (let after = '0'; ;) {
    const rows = await database.query(sql, after, ...filter.bindings)
    const breakdowns = groupBy && (await readBreakdowns(database, rows, groupBy))
    for (const [index, row] of rows.entries()) {
      const billed = toBillingRow(row)
      if (breakdowns) billed.breakdown = breakdowns[index]
      if (startsWithin(filter, Number(row.starts_at), row.time_zone ?? defaultZone(billed.quota)))
        yield billed
    }
    if (rows.length < page) return
    after = rows[page - 1].id
  }
}
