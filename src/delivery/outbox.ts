import { randomUUID } from 'node:crypto'
import { DAY, MINUTE } from '../core/windows/duration.js'
import { LEDGER_LOCK } from '../ledger/repository.js'
import { REFUNDABLE_FOR } from '../plans/modes.js'
import type { Database } from '../stores/sql/database.js'
import type { Row, Session } from '../stores/sql/session.js'
import { FIGURES, readRow, saveRows, unbilledId, type DeliveryRow } from './rows.js'

/** How long a claim keeps other processes away, and so how long a killed one delays its rows. */
export const LEASE = 3 * MINUTE
/** How long a sent row is kept after its timestamp, to check others against a total. */
export const KEEP_SENT = 7 * DAY
export const ROWS_PER_CLAIM = 250

/** Rows that one process may send until `at + LEASE`. */
export type Claim = { id: string; at: number; rows: DeliveryRow[] }

/** Sums the rows into one for each total, since they need no record of their own. */
async function foldUnbilled(session: Session, rows: DeliveryRow[]): Promise<void> {
  const sums = new Map<string, DeliveryRow>()
  const add = (row: DeliveryRow): void => {
    const sum = { ...row, id: unbilledId(row), due_at: row.ends_at }
    for (const figure of FIGURES) sum[figure] += sums.get(sum.id)?.[figure] ?? 0
    sums.set(sum.id, sum)
  }
  const sql = 'select * from quota_deliveries where id'
  for (const row of await session.queryIn<Row>(sql, rows.map(unbilledId))) add(readRow(row))
  rows.forEach(add)
  await saveRows(session, [...sums.values()])
  const ids = rows.map(({ id }) => id)
  await session.queryIn('delete from quota_deliveries where id', ids)
}

/** The deliveries that wait in SQL. Any number of processes may work on them at once. */
export class Outbox {
  #database: Database

  constructor(database: Database) {
    this.#database = database
  }

  /** Takes rows that were due by `dueBy`, new ones first, with all that their tenants have due. */
  async claim(destination: string, dueBy: number, now: () => number): Promise<Claim | undefined> {
    const due = `state = 'pending' and destination = ? and due_at <= ${dueBy}`
    const first = `select tenant from quota_deliveries where ${due} order by due_at limit ${ROWS_PER_CLAIM}`
    // Most of the time there is nothing, and that needs no lock.
    if ((await this.#database.query(first, destination)).length === 0) return

    return this.#database.transaction(LEDGER_LOCK, async (session) => {
      const tenants = (await session.query(first, destination)).map(({ tenant }) => tenant)
      const sql = `select * from quota_deliveries where state = 'pending' and tenant`
      const rows = (await session.queryIn<Row>(sql, tenants))
        .map(readRow)
        .filter((row) => row.destination === destination && row.due_at <= dueBy)
        .sort((a, b) => a.starts_at - b.starts_at)
      if (rows.length === 0) return
      const claim = { id: randomUUID(), at: now(), rows }
      for (const row of rows) Object.assign(row, { claim: claim.id, due_at: claim.at + LEASE })
      await saveRows(session, rows)
      return claim
    })
  }

  /** Saves and returns the rows that the claim still holds. Another process may have the rest. */
  async save(claim: Claim, rows: DeliveryRow[]): Promise<DeliveryRow[]> {
    if (rows.length === 0) return []
    return this.#database.transaction(LEDGER_LOCK, async (session) => {
      const sql = 'select id, claim, starts_at, ends_at from quota_deliveries where id'
      const ids = rows.map(({ id }) => id)
      const stored = new Map((await session.queryIn(sql, ids)).map((row) => [row.id, row]))
      const held = rows.filter(({ id }) => stored.get(id)?.claim === claim.id)
      for (const row of held) {
        // The period may have been replaced since the claim.
        row.starts_at = Number(stored.get(row.id)!.starts_at)
        row.ends_at = Number(stored.get(row.id)!.ends_at)
      }
      const unbilled = held.filter(({ state }) => state === 'unbilled')
      const others = held.filter(({ state }) => state !== 'unbilled')
      await saveRows(session, others)
      await foldUnbilled(session, unbilled)
      return held
    })
  }

  /** The tenant's other rows for the same customer and quota that were sent for `[from, to)`. */
  async sentBeside(row: DeliveryRow, from: number, to: number): Promise<DeliveryRow[]> {
    const sql = `select * from quota_deliveries where tenant = ? and quota = ? and destination = ?
      and id <> ? and first_sent_at is not null and used_at >= ${from} and used_at < ${to}`
    const rows = await this.#database.query<Row>(
      sql,
      row.tenant,
      row.quota,
      row.destination,
      row.id
    )
    return rows.map(readRow).filter(({ details }) => details.customer === row.details.customer)
  }

  /** What waits, or was set aside and not dismissed, is kept however old it is. */
  async prune(destination: string, now: number, keepFor: number | undefined): Promise<void> {
    const ages = { sent: KEEP_SENT + DAY, unbilled: REFUNDABLE_FOR + DAY, dismissed: keepFor }
    for (const [state, age] of Object.entries(ages)) {
      if (!age) continue
      // The config allows only letters, digits, "_" and "-" in a destination's name.
      const condition = `state = '${state}' and destination = '${destination}' and due_at < ${now - age}`
      await this.#database.prune('quota_deliveries', condition, LEDGER_LOCK)
    }
  }
}
