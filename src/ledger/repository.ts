import { SHARD_TAGS, keyPart } from '../core/keys.js'
import { DAY } from '../core/windows/duration.js'
import { REFUNDABLE_FOR } from '../plans/modes.js'
import type { Backup, BackupSource, Segment } from '../stores/contract.js'
import type { Database, Lock } from '../stores/sql/database.js'
import type { Session } from '../stores/sql/session.js'
import type { Rows } from './rows.js'
import { addToTotals } from './totals.js'

/** How many segment ids are remembered for each source. An older segment is refused. */
const SEGMENTS_REMEMBERED = 2000
const BACKUPS_PER_PAGE = 500

export const USAGE_KEY = ['tenant', 'quota', 'starts_at']
export const ADD_TO_USAGE = { amount: 'old.amount + new.amount' }

/** Allows one writer at a time, so there are no deadlocks and ids follow the order of commits. */
export const LEDGER_LOCK: Lock = {
  table: 'quota_parcels',
  ids: ['lock'],
  defaults: { position: 0, source: '' },
  byKey: false,
}

async function lastSequence(session: Pick<Session, 'query'>, source: string): Promise<number> {
  const sql = 'select max(position) as last from quota_parcels where source = ?'
  return Number((await session.query(sql, keyPart(source)))[0].last ?? 0)
}

export function saveBackups(session: Session, backups: Backup[]): Promise<void> {
  const rows = backups.map(({ key, value, expiresAt }) => ({
    id: key,
    content: value,
    expires_at: expiresAt,
  }))
  return session.upsert('quota_backups', ['id'], rows, ['content', 'expires_at'])
}

/** Writes to the ledger's tables, and reads back what a rebuild needs. */
export class LedgerRepository implements BackupSource {
  #database: Database

  constructor(database: Database) {
    this.#database = database
  }

  sequence(source: string): Promise<number> {
    return lastSequence(this.#database, source)
  }

  async *backups(shards: number[]): AsyncIterable<Backup[]> {
    const sql = `select * from quota_backups where id > ? and id < ? order by id limit ${BACKUPS_PER_PAGE}`
    for (const tag of shards.map((shard) => SHARD_TAGS[shard])) {
      for (let after = tag, more = true; more;) {
        const rows = await this.#database.query(sql, after, `${tag}~`)
        more = rows.length === BACKUPS_PER_PAGE
        if (rows.length === 0) break
        yield rows.map((row) => ({
          key: row.id,
          value: row.content,
          expiresAt: Number(row.expires_at),
        }))
        after = rows.at(-1)!.id
      }
    }
  }

  /**
   * Writes the segment's id in the same transaction as its rows, so a retry changes nothing.
   * Returns false if the segment is too old to tell whether it was recorded.
   */
  record(source: string, segment: Segment, rows: Rows, backups: Backup[]): Promise<boolean> {
    const { id, sequence } = segment
    return this.#database.transaction(LEDGER_LOCK, async (session) => {
      const last = await lastSequence(session, source)
      const known = await session.query('select 1 from quota_parcels where id = ?', id)
      if (known.length > 0) return true
      if (sequence < last - SEGMENTS_REMEMBERED) return false

      await session.insert('quota_parcels', [{ id, source: keyPart(source), position: sequence }])
      const forget = 'delete from quota_parcels where source = ? and position < ?'
      await session.query(forget, keyPart(source), sequence - SEGMENTS_REMEMBERED)

      await session.upsert('quota_usage', USAGE_KEY, rows.usage, ADD_TO_USAGE)
      await addToTotals(session, rows.additions)
      await session.insert('quota_changes', rows.changes)

      // A segment from before a rebuild still has usage to add, but its backups are out of date.
      if (sequence > last) await saveBackups(session, backups)
      return true
    })
  }

  async hasChange(tenant: string, madeAt: number): Promise<boolean> {
    const sql = 'select 1 from quota_changes where made_at = ? and tenant = ? limit 1'
    return (await this.#database.query(sql, madeAt, tenant)).length > 0
  }

  /** Periods that were never exported are kept, however old. */
  async prune(now: number, keepFor: number | undefined): Promise<void> {
    const prune = (table: string, condition: string): Promise<void> =>
      this.#database.prune(table, condition, LEDGER_LOCK)

    // A restored Redis dump may hold a key that has since expired, so backups outlive their keys.
    await prune('quota_backups', `expires_at < ${Date.now() - REFUNDABLE_FOR}`)
    if (!keepFor) return
    const cutoff = now - keepFor
    await prune('quota_usage', `starts_at < ${cutoff}`)
    await prune('quota_changes', `made_at < ${cutoff}`)
    await prune('quota_statements', `closed_at < ${cutoff}`)
    // A total holds its statements' revision number, so it must outlive them and any refund.
    const samePeriod =
      's.tenant = quota_totals.tenant and s.quota = quota_totals.quota and s.starts_at = quota_totals.row_start'
    await prune(
      'quota_totals',
      `changed = 0 and latest_end < ${cutoff - REFUNDABLE_FOR - DAY}
       and not exists (select 1 from quota_statements s where ${samePeriod})`
    )
  }
}
