import { SETTLING_TIME } from '../core/counters/credits.js'
import { keyPart } from '../core/keys.js'
import { DAY, spanLength } from '../core/windows/duration.js'
import { storedTotal } from '../ledger/closing.js'
import { LEDGER_LOCK, lastPosition, saveBackups } from '../ledger/repository.js'
import type { StoredTotal } from '../ledger/timeline.js'
import { ADD_TO_TOTAL, TOTAL_KEY, newest } from '../ledger/totals.js'
import type { Plans } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'
import type { Backup } from '../stores/contract.js'
import { writeValue } from '../stores/redis/values.js'
import type { Database } from '../stores/sql/database.js'
import type { Row, Session } from '../stores/sql/session.js'
import { OldJournal } from './journal.js'
import { RecordConverter, parseCounterKey } from './records.js'
import { readOldCounter } from './redis_values.js'
import type { OldSegment, Recent, Recorded } from './types.js'

const TENANTS_PER_PAGE = 200
const BACKUPS_PER_PAGE = 500

// Ids of rows in quota_parcels that record progress: until when old ids can be settled, and whether
// the backups are converted.
const IDS_UNTIL = 'format 1 ids'
const BACKUPS_DONE = 'format 2 backups'

/** The counter type for a period whose quota has since been removed or has changed its type. */
const FORMER_TYPE = 'former'

type Queries = Pick<Session, 'query' | 'queryIn'>

function inferCounterType(quota: Quota | undefined, start: number, end: number): string {
  if (!quota) return FORMER_TYPE
  const isUtcDay = start % DAY === 0 && end - start === DAY
  if (!quota.billed || quota.traits.code === 'cr') return isUtcDay ? quota.counterType : FORMER_TYPE
  return isUtcDay && spanLength(quota.span!) > DAY ? FORMER_TYPE : quota.counterType
}

function groupBy<T>(items: T[], toKey: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>()
  for (const item of items) {
    const key = toKey(item)
    if (!groups.get(key)?.push(item)) groups.set(key, [item])
  }
  return groups
}

const tenantAndQuota = ({ tenant, quota }: Row): string => `${tenant} ${quota}`

/** Moves `quota_periods` into `quota_totals`, and rewrites the backups. */
export class OldLedger {
  readonly recorded: Recorded
  #database: Database
  #plans: Plans
  #quotas: Map<string, Quota>
  #now: () => number

  constructor(database: Database, plans: Plans, now: () => number) {
    this.#database = database
    this.#plans = plans
    this.#quotas = new Map([...plans.quotas].map(([name, quota]) => [keyPart(name), quota]))
    this.#now = now
    this.recorded = async (source) => (await lastPosition(database, source)).sequence
  }

  async record({ id, pages }: OldSegment): Promise<void> {
    const journal = new OldJournal()
    for await (const page of pages) journal.add(page)
    await this.#database.transaction(LEDGER_LOCK, async (session) => {
      if ((await this.#readPosition(session, id)) !== undefined) return
      await this.#savePosition(session, id, 0)
      await journal.write(session)
    })
  }

  async hasOldPeriods(): Promise<boolean> {
    return (await this.#database.query('select 1 from quota_periods limit 1')).length > 0
  }

  /** Returns until when its periods of format 1 could be refunded, or 0 if it had none. */
  async convert(): Promise<number> {
    const database = this.#database
    while (await this.hasOldPeriods()) {
      await database.transaction(LEDGER_LOCK, (session) => this.#movePeriods(session))
    }
    if ((await this.#readPosition(database, BACKUPS_DONE)) === undefined) {
      for (let after: string | undefined = ''; after !== undefined;) {
        const from: string = after
        after = await database.transaction(LEDGER_LOCK, (session) =>
          this.#convertBackups(session, from)
        )
      }
    }
    return (await this.#readPosition(database, IDS_UNTIL)) ?? 0
  }

  async *tenants(): AsyncIterable<string[]> {
    const sql = `select distinct tenant from quota_totals where tenant > ? order by tenant limit ${TENANTS_PER_PAGE}`
    for (let after = ''; ;) {
      const tenants = (await this.#database.query(sql, after)).map(({ tenant }) => tenant)
      if (tenants.length === 0) return
      yield tenants
      after = tenants.at(-1)!
    }
  }

  async recent(tenants: string[], queries: Queries = this.#database): Promise<Recent> {
    const distinct = [...new Set(tenants)]
    const totals = await queries.queryIn<Row>(
      `select * from quota_totals where part = 0 and latest_end > ${this.#now() - SETTLING_TIME} and tenant`,
      distinct
    )
    const changes = await queries.queryIn<Row>(
      `select * from quota_changes
       where (details like '{"action":"grant"%' or details like '{"action":"revoke"%') and tenant`,
      distinct
    )
    changes.sort((a, b) => Number(a.id) - Number(b.id))
    return {
      totals: groupBy(totals.map(storedTotal), tenantAndQuota),
      grants: groupBy(changes, tenantAndQuota),
    }
  }

  async #movePeriods(session: Session): Promise<void> {
    const page = await session.query(
      `select distinct tenant from quota_periods order by tenant limit ${TENANTS_PER_PAGE}`
    )
    const tenants = page.map(({ tenant }) => tenant)
    if (tenants.length === 0) return
    const periods = await session.queryIn<Row>('select * from quota_periods where tenant', tenants)
    const firstRows = await session.queryIn<Row>(
      'select id, tenant, quota, starts_at, ends_at from quota_statements where revision = 0 and tenant',
      tenants
    )
    const resets = await session.queryIn<Row>(
      `select tenant, quota, made_at, amount from quota_changes
       where (details like '{"action":"reset"%' or details like '{"action":"set"%') and tenant`,
      tenants
    )
    const statements = new Map(
      firstRows.map((row) => [`${tenantAndQuota(row)} ${row.starts_at}`, row])
    )
    const resetsByQuota = groupBy(resets, tenantAndQuota)

    const totals: StoredTotal[] = []
    for (const period of periods) {
      const statement = statements.get(`${tenantAndQuota(period)} ${period.starts_at}`)
      const total = this.#toTotal(
        period,
        resetsByQuota.get(tenantAndQuota(period)) ?? [],
        statement
      )
      totals.push(total)
      if (!statement || total.stated_credits === 0) continue
      await session.query(
        'update quota_statements set credits = ? where id = ?',
        total.stated_credits,
        statement.id
      )
    }
    await session.upsert('quota_totals', TOTAL_KEY, totals, ADD_TO_TOTAL)
    await session.queryIn('delete from quota_periods where tenant', tenants)
    const lastEnd = totals.reduce((last, total) => Math.max(last, total.ends_at), 0)
    await this.#savePosition(session, IDS_UNTIL, lastEnd + DAY + SETTLING_TIME)
  }

  /** Converts a period to a total, with the overage that release 0.1 would have exported. */
  #toTotal(row: Row, resets: Row[], statement: Row | undefined): StoredTotal {
    const old = storedTotal(row) as unknown as Record<string, number>
    const { starts_at: start, ends_at: end, amount, covered, revision } = old
    const limit = row.plan_limit as number | null
    const overage = limit === null ? 0 : Math.max(0, amount - covered - limit)

    // `covered` includes usage that resets cleared. Without that, it is the credits spent since.
    const within = resets.filter(({ made_at: at }) => Number(at) >= start && Number(at) < end)
    const spent = within.reduce((sum, reset) => sum + Number(reset.amount), covered)
    const credits = covered > 0 ? Math.max(0, Math.min(spent, amount - overage)) : 0
    const statedCredits = Math.max(0, Math.min(credits, old.stated_amount - old.stated_overage))
    const rowEnd = Number(statement?.ends_at ?? end)
    const quota = this.#quotas.get(String(row.quota))
    return {
      tenant: String(row.tenant),
      quota: String(row.quota),
      counter_type: inferCounterType(quota, start, end),
      period: start,
      part: 0,
      starts_at: start,
      ends_at: end,
      latest_end: Math.max(end, rowEnd),
      first_at: start,
      last_at: old.charged_at,
      plan_limit: limit,
      time_zone: (quota?.billed && quota.timeZone) || 'utc',
      full_names: row.full_names as string | null,
      included: amount - credits - overage,
      credits,
      overage,
      stated_included: old.stated_amount - statedCredits - old.stated_overage,
      stated_credits: statedCredits,
      stated_overage: old.stated_overage,
      row_start: revision > 0 ? start : null,
      row_end: revision > 0 ? rowEnd : null,
      cut_at: null,
      revision,
      changed: old.changed || revision === 0 ? 1 : 0,
    }
  }

  /** Returns the last id that it saw, or nothing at the end. A grant's id is the same in both formats. */
  async #convertBackups(session: Session, after: string): Promise<string | undefined> {
    if ((await this.#readPosition(session, BACKUPS_DONE)) !== undefined) return
    const page = await session.query(
      `select * from quota_backups where id > ? order by id limit ${BACKUPS_PER_PAGE}`,
      after
    )
    if (page.length === 0) return void (await this.#savePosition(session, BACKUPS_DONE, 0))

    const rows = page.filter(({ id }) => parseCounterKey(id))
    const now = this.#now()
    const recent = await this.recent(
      rows.map(({ id }) => parseCounterKey(id)!.tenant),
      session
    )
    const converter = new RecordConverter(this.#plans, now, recent)
    const backups = rows
      .flatMap(({ id: key, content }) =>
        converter.convert({
          key,
          value: readOldCounter(key, Buffer.from(content ?? '', 'base64'), []),
        })
      )
      .map(({ key, value, kind }): Backup => ({
        key,
        value: value.expiresAt > now ? writeValue(value, kind).toString('base64') : null,
        expiresAt: value.expiresAt,
      }))
    await saveBackups(session, backups)
    await session.queryIn(
      'delete from quota_backups where id',
      rows.map(({ id }) => id)
    )
    return page.at(-1)!.id
  }

  async #readPosition(queries: Queries, id: string): Promise<number | undefined> {
    const [row] = await queries.query('select position from quota_parcels where id = ?', id)
    return row && Number(row.position)
  }

  #savePosition(session: Session, id: string, position: number): Promise<void> {
    return session.upsert('quota_parcels', ['id'], [{ id, source: 'format-1', position }], {
      position: newest('position', 'position'),
    })
  }
}
