// Takes a tenant or a subject out of the ledger's tables. A key part is safe in SQL as it is.
import { digest, escapeKeyPart, keyPart } from '../core/keys.js'
import { hasUndelivered } from '../delivery/undelivered.js'
import { HISTORY_KEY, shareId } from '../ledger/combinations.js'
import { LEDGER_LOCK } from '../ledger/repository.js'
import type { Database } from '../stores/sql/database.js'
import { likePattern } from '../stores/sql/key_pages.js'
import type { Row, Session } from '../stores/sql/session.js'
import type { Scope } from './scope.js'
import type { Subject } from './target.js'

const ROWS_AT_ONCE = 500

/** New statements and deliveries are made from these, so they go first, and together. */
const SOURCES = ['quota_totals', 'quota_deliveries']

/** Parts go before their sums, so that an interrupted run leaves none without its sum. */
const TABLES = [
  'quota_statement_dimensions',
  'quota_statements',
  'quota_usage_dimensions',
  'quota_usage',
  'quota_changes',
  'quota_periods',
]

/** A level that has not moved is billed too, but not for the rest of a day that was closed. */
const UNSTATED = `changed = 1 and (
  included <> stated_included or credits <> stated_credits or overage <> stated_overage
  or coalesce(peak, 0) > coalesce(stated_peak, 0)
  or (first_level > 0 and stated_peak is null and part = 0))`

/** The ids of a tenant's shares start with its key part and a space. */
function sharesOf(tenant: string): string {
  return `id > '${tenant} #' and id < '${tenant} ~'`
}

/** Why the ledger's usage of the tenant is not billed yet, and what to do. Nothing if it is. */
export async function findUnbilled(
  session: Pick<Session, 'query'>,
  tenant: string
): Promise<string | undefined> {
  const sql = `select 1 from quota_totals where tenant = ? and ${UNSTATED} limit 1`
  if ((await session.query(sql, tenant)).length > 0)
    return 'usage in periods that are not closed: bill the rows of quotas.closePeriod(tenant)'
  if (await hasUndelivered(session, tenant))
    return 'usage that is not delivered yet: call quotas.deliver(), and see "node ace quotas:deliveries"'
}

/** `check` runs under the ledger's lock, and can throw to keep the rows. */
export async function eraseTenantRows(
  database: Database,
  tenant: string,
  check: (session: Session) => Promise<void>
): Promise<void> {
  await database.transaction(LEDGER_LOCK, async (session) => {
    await check(session)
    for (const table of SOURCES)
      await session.query(`delete from ${table} where tenant = ?`, tenant)
  })
  await database.prune('quota_total_dimensions', sharesOf(tenant), LEDGER_LOCK)
  for (const table of TABLES) await database.prune(table, `tenant = '${tenant}'`, LEDGER_LOCK)
}

type DimensionTable = {
  name: string
  key: string[]
  sums: string[]
  of(tenant: string): string
  /** The column that depends on the row's dimensions, and its value for these. */
  column: 'id' | 'combination'
  valueFor(row: Row, dimensions: string, tenant: string): string
}

const BY_COMBINATION = {
  sums: ['amount'],
  of: (tenant: string): string => `tenant = '${tenant}'`,
  column: 'combination' as const,
  valueFor: (_: Row, dimensions: string): string => digest(dimensions),
}

const DIMENSION_TABLES: DimensionTable[] = [
  {
    name: 'quota_total_dimensions',
    key: ['id'],
    sums: ['amount', 'stated'],
    of: sharesOf,
    column: 'id',
    valueFor: ({ total }, dimensions, tenant) => shareId(tenant, String(total), dimensions),
  },
  { ...BY_COMBINATION, name: 'quota_usage_dimensions', key: HISTORY_KEY },
  {
    ...BY_COMBINATION,
    name: 'quota_statement_dimensions',
    key: ['tenant', 'quota', 'starts_at', 'revision', 'combination'],
  },
]

/** Adds each row that has the subject's value to the row that has the same others, and not that. */
async function mergeDimensions(
  session: Session,
  table: DimensionTable,
  tenant: string,
  { per, id }: Subject
): Promise<void> {
  const { name, key, sums, column } = table
  const value = escapeKeyPart(id)
  const sql = `select * from ${name} where ${table.of(tenant)} and dimensions like ? escape '!'`
  const merged: Row[] = []
  const gone = new Set<string>()
  for (const row of await session.query<Row>(sql, likePattern(`"${per}":"${value}"`))) {
    const { [per]: own, ...others } = JSON.parse(String(row.dimensions))
    if (own !== value) continue
    gone.add(String(row[column]))
    // Usage with no dimensions is not stored: it is what the sum has left.
    if (Object.keys(others).length === 0) continue
    const dimensions = JSON.stringify(others)
    merged.push({ ...row, dimensions, [column]: table.valueFor(row, dimensions, tenant) })
  }
  const add = Object.fromEntries(sums.map((sum) => [sum, `old.${sum} + new.${sum}`]))
  await session.upsert(name, key, merged, add)
  await session.queryIn(`delete from ${name} where ${table.of(tenant)} and ${column}`, [...gone])
}

async function eraseChanges(database: Database, tenant: string, scope: Scope): Promise<void> {
  const sql = `select id, quota, details from quota_changes where tenant = ? and id > ?
    and details like '%"subject":%' order by id limit ${ROWS_AT_ONCE}`
  const isErased = ({ quota, details }: Record<string, string>): boolean =>
    scope.covers(tenant, quota, keyPart(JSON.parse(details).subject ?? ''))
  for (let after = '0'; ;) {
    const rows = await database.query(sql, tenant, after)
    if (rows.length === 0) return
    const ids = rows.filter(isErased).map(({ id }) => id)
    if (ids.length > 0) await database.write(`delete from quota_changes where id in (${ids})`)
    after = rows.at(-1)!.id
  }
}

export async function eraseSubjectRows(
  database: Database,
  tenant: string,
  subjects: Subject[],
  scope: Scope
): Promise<void> {
  await eraseChanges(database, tenant, scope)
  // One transaction, or a period that closed in between would put the value in a new statement.
  await database.transaction(LEDGER_LOCK, async (session) => {
    for (const subject of subjects)
      for (const table of DIMENSION_TABLES) await mergeDimensions(session, table, tenant, subject)
  })
}
