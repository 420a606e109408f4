// Turns totals into statements: the export's rows, which never change.
import { MODES } from '../plans/modes.js'
import type { Database } from '../stores/sql/database.js'
import type { Row, Session } from '../stores/sql/session.js'
import { afterCut, carryLevels, highestLevel } from './levels.js'
import { LEDGER_LOCK } from './repository.js'
import { Shares } from './shares.js'
import {
  billable,
  isOver,
  layOut,
  spreadCorrections,
  type Interval,
  type StoredTotal,
} from './timeline.js'
import { TOTAL_KEY } from './totals.js'

const TENANTS_PER_PAGE = 200
const TEXT_COLUMNS = ['tenant', 'quota', 'counter_type', 'time_zone', 'full_names', 'delivered']

const SAVED_COLUMNS = [
  ...['included', 'credits', 'overage', 'stated_included', 'stated_credits', 'stated_overage'],
  ...['row_start', 'row_end', 'cut_at', 'revision', 'changed', 'first_level', 'stated_peak'],
  'undelivered',
]

/** `snapshots` has the key parts of the quotas that get a row for each day with a level. */
export type Closing = { now: number; snapshots: Set<string> }

/** Drivers return large numbers as strings. */
export function storedTotal(row: Row): StoredTotal {
  for (const column in row) {
    if (row[column] !== null && !TEXT_COLUMNS.includes(column)) row[column] = Number(row[column])
  }
  return row as StoredTotal
}

/** Loads the marked totals and those that can affect their rows, grouped by tenant and quota. */
export async function loadTimelines(
  session: Session,
  tenants: string[],
  mark: 'changed' | 'undelivered' = 'changed'
): Promise<StoredTotal[][]> {
  const since =
    'case when included < 0 then 0 when row_start < starts_at then row_start else starts_at end'
  const rows = await session.query<Row>(
    `select t.* from (
       select tenant, quota, min(${since}) as since from quota_totals
       where ${mark} = 1 and tenant in (${tenants.map(() => '?')}) group by tenant, quota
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

/** Moves corrections to the totals that they lower, as closing would, but closes nothing. */
export async function saveCorrections(session: Session, timelines: StoredTotal[][]): Promise<void> {
  const isNegative = ({ included, credits, overage }: StoredTotal): boolean =>
    Math.min(included, credits, overage) < 0
  const corrected = timelines.filter((totals) => totals.some(isNegative))
  for await (const [page, shares] of Shares.pages(session, corrected)) {
    for (const loan of page.flatMap(spreadCorrections)) shares.follow(loan)
    await shares.save(session)
  }
  const saved = corrected.flat().filter(({ changed }) => changed)
  await session.upsert('quota_totals', TOTAL_KEY, saved, SAVED_COLUMNS)
}

/** Marks the interval's totals as stated. Returns a statement of what changed, if anything did. */
function makeStatement(
  { start, end, totals, cutBy }: Interval,
  shares: Shares,
  now: number
): Row | undefined {
  const change = { included: 0, credits: 0, overage: 0 }
  for (const total of totals) {
    const billed = billable(total)
    for (const part of ['included', 'credits', 'overage'] as const) {
      change[part] += billed[part] - total[`stated_${part}`]
      total[`stated_${part}`] = billed[part]
    }
  }

  const { included, credits, overage } = change
  const combinations = shares.state(totals)
  const peak = highestLevel(totals)
  const hasNewPeak = (peak ?? 0) !== Math.max(...totals.map((total) => total.stated_peak ?? 0))
  const isEmpty = !included && !credits && !overage && !hasNewPeak && combinations.length === 0
  const revision = Math.max(...totals.map((total) => total.revision))
  const stated = {
    row_start: start,
    row_end: end,
    revision: isEmpty ? revision : revision + 1,
    stated_peak: peak,
    changed: 0,
  }
  for (const total of totals) Object.assign(total, stated)

  const [primary] = totals
  // If the config change is rolled back, the rest of the period gets a row of its own.
  if (cutBy) primary.cut_at ??= end
  // So does the rest of a billing period that is extended after it was over.
  if (primary.counter_type === MODES['billing-period'].code && end >= primary.ends_at)
    primary.cut_at ??= end
  if (isEmpty) return
  const statement = {
    tenant: primary.tenant,
    quota: primary.quota,
    starts_at: start,
    ends_at: end,
    plan_limit: primary.plan_limit,
    time_zone: primary.time_zone ?? 'utc',
    full_names: primary.full_names,
    revision,
    amount: included + credits + overage,
    credits,
    overage,
    peak,
    closed_at: now,
  }
  shares.attach(statement, combinations)
  return statement
}

/** It only carries a level on, and no time has passed in it. */
export function isUnstarted({ start, totals }: Interval, now: number): boolean {
  return start >= now && totals.every((total) => total.first_level && total.last_level === null)
}

/** Writes and returns statements for the periods that are over or, with `endsRunning`, for all. */
async function closeTenants(
  session: Session,
  tenants: string[],
  { now, snapshots }: Closing,
  endsRunning: boolean
): Promise<Row[]> {
  const statements: Row[] = []
  const saved: StoredTotal[] = []
  const closeTimeline = (totals: StoredTotal[], shares: Shares): void => {
    const isSnapshot = snapshots.has(totals[0].quota)
    if (isSnapshot) carryLevels(totals, now)
    for (const loan of spreadCorrections(totals)) shares.follow(loan)
    for (const interval of layOut(totals)) {
      if (!interval.totals.some(({ changed }) => changed)) continue
      for (const total of interval.totals) saved.push(total)
      const isRunning = !isOver(interval, now)
      if (isRunning && (!endsRunning || isUnstarted(interval, now))) continue

      if (isRunning) {
        interval.end = Math.min(interval.end, Math.max(now, interval.start + 1))
        for (const total of interval.totals) Object.assign(total, { cut_at: now, undelivered: 1 })
        if (isSnapshot) saved.push(...afterCut(interval.totals))
      }
      const statement = makeStatement(interval, shares, now)
      if (statement) statements.push(statement)
    }
  }
  for await (const [page, shares] of Shares.pages(session, await loadTimelines(session, tenants))) {
    for (const totals of page) closeTimeline(totals, shares)
    await shares.save(session)
  }
  await session.insert('quota_statements', statements)
  await session.upsert('quota_totals', TOTAL_KEY, saved, SAVED_COLUMNS)
  return statements
}

/** Writes a statement for each period that is over and has changed since its last one. */
export async function closePeriods(database: Database, closing: Closing): Promise<void> {
  // Skips running periods that overlap no other. They are the majority, and have nothing to close.
  const due = `select distinct tenant from quota_totals p
    where changed = 1 and tenant > ? and (ends_at <= ? or row_start is not null or included < 0 or exists (
      select 1 from quota_totals n
      where n.tenant = p.tenant and n.quota = p.quota and n.latest_end > p.starts_at
        and (n.period <> p.period or n.counter_type <> p.counter_type or n.part <> p.part)))
    order by tenant limit ${TENANTS_PER_PAGE}`
  for (let after = ''; ;) {
    const tenants = (await database.query(due, after, closing.now)).map(({ tenant }) => tenant)
    if (tenants.length === 0) return
    await database.transaction(LEDGER_LOCK, (session) =>
      closeTenants(session, tenants, closing, false)
    )
    after = tenants.at(-1)!
  }
}

/** Ends one tenant's running periods now, and returns all of its new statements. */
export function closeRunningPeriods(
  database: Database,
  tenant: string,
  closing: Closing
): Promise<Row[]> {
  return database.transaction(LEDGER_LOCK, (session) =>
    closeTenants(session, [tenant], closing, true)
  )
}
