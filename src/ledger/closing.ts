// Turns totals into statements: the export's rows, which never change.
import { MODES } from '../plans/modes.js'
import type { Database } from '../stores/sql/database.js'
import type { Row, Session } from '../stores/sql/session.js'
import { LEDGER_LOCK } from './repository.js'
import {
  billable,
  isOver,
  layOut,
  spreadCorrections,
  type Span,
  type StoredTotal,
} from './timeline.js'
import { TOTAL_KEY } from './totals.js'

const TENANTS_PER_PAGE = 200
const TEXT_COLUMNS = ['tenant', 'quota', 'counter_type', 'time_zone', 'full_names']

const SAVED_COLUMNS = [
  ...['included', 'credits', 'overage', 'stated_included', 'stated_credits', 'stated_overage'],
  ...['row_start', 'row_end', 'cut_at', 'revision', 'changed'],
]

/** Drivers give large numbers as text. */
export function storedTotal(row: Row): StoredTotal {
  for (const column in row) {
    if (row[column] !== null && !TEXT_COLUMNS.includes(column)) row[column] = Number(row[column])
  }
  return row as StoredTotal
}

/** For each tenant and quota, the totals that have changed and those that can bear on their rows. */
async function loadTimelines(session: Session, tenants: string[]): Promise<StoredTotal[][]> {
  const since =
    'case when included < 0 then 0 when row_start < starts_at then row_start else starts_at end'
  const rows = await session.query<Row>(
    `select t.* from (
       select tenant, quota, min(${since}) as since from quota_totals
       where changed = 1 and tenant in (${tenants.map(() => '?')}) group by tenant, quota
     ) c join quota_totals t on t.tenant = c.tenant and t.quota = c.quota and t.latest_end > c.since
     order by t.tenant, t.quota`,
    ...tenants
  )
  const timelines: StoredTotal[][] = []
  for (const total of rows.map(storedTotal)) {
    const last = timelines.at(-1)
    if (last?.[0].tenant === total.tenant && last[0].quota === total.quota) last.push(total)
    else timelines.push([total])
  }
  return timelines
}

/** Marks the span's totals as stated. Returns the statement, unless nothing has changed. */
function state({ start, end, totals, cutBy }: Span, now: number): Row | undefined {
  const change = { included: 0, credits: 0, overage: 0 }
  for (const total of totals) {
    const billed = billable(total)
    for (const part of ['included', 'credits', 'overage'] as const) {
      change[part] += billed[part] - total[`stated_${part}`]
      total[`stated_${part}`] = billed[part]
    }
  }

  const { included, credits, overage } = change
  const isEmpty = !included && !credits && !overage
  const revision = Math.max(...totals.map((total) => total.revision))
  const stated = {
    row_start: start,
    row_end: end,
    revision: isEmpty ? revision : revision + 1,
    changed: 0,
  }
  for (const total of totals) Object.assign(total, stated)

  const [host] = totals
  // After a rollback, the rest of the period gets a row of its own.
  if (cutBy) host.cut_at ??= end
  // So does the rest of a billing period that is extended after it was over.
  if (host.counter_type === MODES['billing-period'].code && end >= host.ends_at) host.cut_at ??= end
  if (isEmpty) return
  return {
    tenant: host.tenant,
    quota: host.quota,
    starts_at: start,
    ends_at: end,
    plan_limit: host.plan_limit,
    time_zone: host.time_zone ?? 'utc',
    full_names: host.full_names,
    revision,
    amount: included + credits + overage,
    credits,
    overage,
    closed_at: now,
  }
}

/** States what is over or, with `endsRunning`, all of it. Returns the new statements. */
async function closeTenants(
  session: Session,
  tenants: string[],
  now: number,
  endsRunning: boolean
): Promise<Row[]> {
  const statements: Row[] = []
  const saved: StoredTotal[] = []
  for (const totals of await loadTimelines(session, tenants)) {
    spreadCorrections(totals)
    for (const span of layOut(totals)) {
      if (!span.totals.some(({ changed }) => changed)) continue
      for (const total of span.totals) saved.push(total)
      const isRunning = !isOver(span, now)
      if (isRunning && !endsRunning) continue

      if (isRunning) {
        span.end = Math.min(span.end, Math.max(now, span.start + 1))
        for (const total of span.totals) total.cut_at = now
      }
      const statement = state(span, now)
      if (statement) statements.push(statement)
    }
  }
  await session.insert('quota_statements', statements)
  await session.upsert('quota_totals', TOTAL_KEY, saved, SAVED_COLUMNS)
  return statements
}

/** Gives each period that is over, and has changed since it was last stated, a row of its own. */
export async function closePeriods(database: Database, now: number): Promise<void> {
  // A running period that meets no other has nothing to close, and most are of that kind.
  const due = `select distinct tenant from quota_totals p
    where changed = 1 and tenant > ? and (ends_at <= ? or row_start is not null or included < 0 or exists (
      select 1 from quota_totals n
      where n.tenant = p.tenant and n.quota = p.quota and n.latest_end > p.starts_at
        and (n.period <> p.period or n.counter_type <> p.counter_type or n.part <> p.part)))
    order by tenant limit ${TENANTS_PER_PAGE}`
  for (let after = ''; ;) {
    const tenants = (await database.query(due, after, now)).map(({ tenant }) => tenant)
    if (tenants.length === 0) return
    await database.transaction(LEDGER_LOCK, (session) => closeTenants(session, tenants, now, false))
    after = tenants.at(-1)!
  }
}

/** Ends one tenant's running periods now, and returns all that had not been stated before. */
export function closeRunningPeriods(
  database: Database,
  tenant: string,
  now: number
): Promise<Row[]> {
  return database.transaction(LEDGER_LOCK, (session) => closeTenants(session, [tenant], now, true))
}
