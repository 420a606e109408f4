import { invalidArgument } from '../errors.js'
import { requireId, requireTime } from '../plans/values.js'
import type { Database } from '../sql/database.js'
import type { Row } from '../sql/session.js'
import { digest, keyPart, textOf } from '../stores/keys.js'
import type { Moment, QuotaName, TenantId } from '../types.js'
import { PERIOD_KEY, BOOKS_LOCK } from './books.js'

export type ExportOptions = {
  /** Periods that start in `[from, to)`. */
  from?: Moment
  to?: Moment
  /** Rows closed from this time on, corrections to older periods included. */
  since?: Moment
  tenantId?: TenantId
  quota?: QuotaName
}

export type BillingRow = {
  /** The same in every export, so a billing system can use it as an idempotency key. */
  id: string
  tenantId: string
  quota: string
  periodStart: Date
  periodEnd: Date
  /** 0 for a period's first row. A later one is a correction, and holds differences. */
  revision: number
  usage: number
  overage: number
  /** The limit at the period's last charge. `null` where none applies to the whole period. */
  limit: number | null
  closedAt: Date
}

const PAGE = 1000

/** A period is cut short by a later one that took over, as when a subscription starts anew. */
const CUT_AT = `(select min(n.starts_at) from quota_periods n
  where n.tenant = p.tenant and n.quota = p.quota
  and n.starts_at > p.starts_at and n.charged_at >= p.charged_at)`

/** Gives each period that is over, and has changed since it was last stated, a row of its own. */
export async function closePeriods(database: Database, now: number): Promise<void> {
  const due = `select p.*, ${CUT_AT} as cut_at from quota_periods p
    where changed = 1 and (ends_at <= ? or ${CUT_AT} <= ?) order by ends_at limit ${PAGE}`
  const closePage = (): Promise<number> =>
    database.transaction(BOOKS_LOCK, async (session) => {
      const periods = await session.query(due, now, now)
      const statements: Row[] = []
      const closed = periods.map((period): Row => {
        const { tenant, quota, starts_at: start, plan_limit: limit } = period
        const end = Math.min(Number(period.ends_at), Number(period.cut_at ?? Infinity))
        const identity = { tenant, quota, starts_at: start, ends_at: end }
        const amount = Number(period.amount)
        const overage =
          limit === null ? 0 : Math.max(0, amount - Number(period.covered) - Number(limit))
        const change = {
          amount: amount - Number(period.stated_amount),
          overage: overage - Number(period.stated_overage),
        }
        let revision = Number(period.revision)
        if (change.amount !== 0 || change.overage !== 0) {
          const terms = { plan_limit: limit, full_names: period.full_names }
          statements.push({
            ...identity,
            ...terms,
            ...change,
            revision: revision++,
            closed_at: now,
          })
        }
        return {
          ...identity,
          revision,
          stated_amount: amount,
          stated_overage: overage,
          changed: 0,
        }
      })

      await session.insert('quota_statements', statements)
      await session.upsert('quota_periods', PERIOD_KEY, closed, {
        revision: 'replace',
        stated_amount: 'replace',
        stated_overage: 'replace',
        changed: 'replace',
      })
      return periods.length
    })
  while ((await closePage()) === PAGE);
}

export type Filter = { sql: string; bindings: unknown[] }

export function filterOf({ from, to, since, tenantId, quota }: ExportOptions): Filter {
  const start = from === undefined ? from : requireTime(from, '"from"')
  const end = to === undefined ? to : requireTime(to, '"to"')
  if (end! < start!) throw invalidArgument('"to" must not be before "from"')
  const conditions = Object.entries({
    'starts_at >= ?': start,
    'starts_at < ?': end,
    'closed_at >= ?': since === undefined ? since : requireTime(since, '"since"'),
    'tenant = ?': tenantId === undefined ? tenantId : keyPart(requireId(tenantId, "A tenant's id")),
    'quota = ?': quota === undefined ? quota : keyPart(quota),
  }).filter(([, value]) => value !== undefined)
  return {
    sql: conditions.map(([condition]) => ` and ${condition}`).join(''),
    bindings: conditions.map(([, value]) => value),
  }
}

function billingRowOf(row: Record<string, string>): BillingRow {
  const names = JSON.parse(row.full_names ?? '{}') as { tenant?: string; quota?: string }
  return {
    id: `qs_${digest([row.tenant, row.quota, row.starts_at, row.revision].join(' '))}`,
    tenantId: names.tenant ?? textOf(row.tenant),
    quota: names.quota ?? textOf(row.quota),
    periodStart: new Date(Number(row.starts_at)),
    periodEnd: new Date(Number(row.ends_at)),
    revision: Number(row.revision),
    usage: Number(row.amount),
    overage: Number(row.overage),
    limit: row.plan_limit === null ? null : Number(row.plan_limit),
    closedAt: new Date(Number(row.closed_at)),
  }
}

/** A page at a time, so memory stays flat. */
export async function* readStatements(
  database: Database,
  filter: Filter
): AsyncGenerator<BillingRow> {
  const sql = `select * from quota_statements where id > ?${filter.sql} order by id limit ${PAGE}`
  for (let after = '0'; ;) {
    const rows = await database.query(sql, after, ...filter.bindings)
    for (const row of rows) yield billingRowOf(row)
    if (rows.length < PAGE) return
    after = rows[PAGE - 1].id
  }
}
