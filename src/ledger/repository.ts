import { SHARD_TAGS, keyPart } from '../core/keys.js'
import { DAY, HOUR, floorTo } from '../core/windows/duration.js'
import { REFUNDABLE_FOR } from '../plans/modes.js'
import type { Backup, BackupSource, Position } from '../stores/contract.js'
import type { Database, Lock } from '../stores/sql/database.js'
import type { Row, Session } from '../stores/sql/session.js'
import type { Aggregator } from './aggregator.js'
import { addCombinations } from './combinations.js'
import { addLevels } from './levels.js'
import { changeRows, levelAdditions, toRows } from './rows.js'
import { addToTotals } from './totals.js'

/** How many segment ids are remembered for each source. */
const SEGMENTS_REMEMBERED = 2000
const BACKUPS_PER_PAGE = 500
const BACKUPS_PER_WRITE = 1000

export const USAGE_KEY = ['tenant', 'quota', 'starts_at']
export const ADD_TO_USAGE = { amount: 'old.amount + new.amount' }

/** Allows one writer at a time, so there are no deadlocks and ids follow the order of commits. */
export const LEDGER_LOCK: Lock = {
  table: 'quota_parcels',
  ids: ['lock'],
  defaults: { position: 0, source: '' },
  byKey: false,
}

export async function lastPosition(
  session: Pick<Session, 'query'>,
  source: string
): Promise<Position> {
  const sql =
    'select id, position from quota_parcels where source = ? order by position desc limit 1'
  const [row] = await session.query(sql, keyPart(source))
  return { id: row?.id ?? '', sequence: Number(row?.position ?? 0) }
}

async function findSequence(session: Session, id: string): Promise<number | undefined> {
  const [row] = await session.query('select position from quota_parcels where id = ?', id)
  return row && Number(row.position)
}

async function addPosition(session: Session, source: string, position: Position): Promise<void> {
  const { id, sequence } = position
  await session.insert('quota_parcels', [{ id, source: keyPart(source), position: sequence }])
  const forget = 'delete from quota_parcels where source = ? and position < ?'
  await session.query(forget, keyPart(source), sequence - SEGMENTS_REMEMBERED)
}

export async function saveBackups(session: Session, backups: Backup[]): Promise<void> {
  // A scan can give a key twice, and one statement cannot write a row twice.
  for (let from = 0; from < backups.length; from += BACKUPS_PER_WRITE) {
    const rows = new Map<string, Row>()
    const deleted: string[] = []
    for (const { key, value, expiresAt } of backups.slice(from, from + BACKUPS_PER_WRITE)) {
      if (value === null) deleted.push(key)
      else rows.set(key, { id: key, content: value, expires_at: expiresAt })
    }
    await session.upsert('quota_backups', ['id'], [...rows.values()], ['content', 'expires_at'])
    await session.queryIn('delete from quota_backups where id', deleted)
  }
}

function toBackup(row: Record<string, string>): Backup {
  return { key: row.id, value: row.content, expiresAt: Number(row.expires_at) }
}

/** Writes to the ledger's tables, and reads back what a rebuild needs. */
export class LedgerRepository implements BackupSource {
  readonly now: () => number
  #database: Database
  #snapshots: Set<string>

  /** `snapshots` has the key parts of the quotas whose levels are recorded. */
  constructor(database: Database, now: () => number, snapshots: Set<string>) {
    this.#snapshots = snapshots
    this.now = now
    this.#database = database
  }

  position(source: string): Promise<Position> {
    return lastPosition(this.#database, source)
  }

  fence(source: string, id: string): Promise<number> {
    return this.#database.transaction(LEDGER_LOCK, async (session) => {
      const known = await findSequence(session, id)
      if (known !== undefined) return known
      const sequence = (await lastPosition(session, source)).sequence + 1
      await addPosition(session, source, { id, sequence })
      return sequence
    })
  }

  async find(keys: string[]): Promise<Backup[]> {
    if (keys.length === 0) return []
    const rows = await this.#database.queryIn('select * from quota_backups where id', keys)
    return rows.map(toBackup)
  }

  async *backups(shards: number[]): AsyncIterable<Backup[]> {
    const sql = `select * from quota_backups where id > ? and id < ? order by id limit ${BACKUPS_PER_PAGE}`
    for (const tag of shards.map((shard) => SHARD_TAGS[shard])) {
      for (let after = tag, more = true; more;) {
        const rows = await this.#database.query(sql, after, `${tag}~`)
        more = rows.length === BACKUPS_PER_PAGE
        if (rows.length === 0) break
        yield rows.map(toBackup)
        after = rows.at(-1)!.id
      }
    }
  }

  /**
   * Writes the segment's id in the same transaction as its rows, so a retry changes nothing.
   * Returns false if the ledger has gone on without this segment.
   */
  record(
    source: string,
    segment: Position,
    usage: Aggregator,
    backups: Backup[]
  ): Promise<boolean> {
    return this.#database.transaction(LEDGER_LOCK, async (session) => {
      if ((await findSequence(session, segment.id)) !== undefined) return true
      if ((await lastPosition(session, source)).sequence >= segment.sequence) return false

      await addPosition(session, source, segment)
      for (const slice of usage.slices()) {
        const rows = toRows(slice)
        await session.upsert('quota_usage', USAGE_KEY, rows.usage, ADD_TO_USAGE)
        await addToTotals(session, rows.additions)
        await addCombinations(session, rows.additions)
      }
      await addLevels(session, levelAdditions(usage.levels.values(), this.#snapshots))
      await session.insert('quota_changes', changeRows(usage.changes))
      await saveBackups(session, backups)
      return true
    })
  }

  /** Saves some of a segment's backups before the segment is recorded. */
  saveAhead(source: string, segment: Position, backups: Backup[]): Promise<void> {
    return this.#database.transaction(LEDGER_LOCK, async (session) => {
      if ((await lastPosition(session, source)).sequence < segment.sequence)
        await saveBackups(session, backups)
    })
  }

  /** Periods that were never exported, or that a destination still waits for, are kept. */
  async prune(now: number, keepFor: number | undefined): Promise<void> {
    const prune = (table: string, condition: string): Promise<void> =>
      this.#database.prune(table, condition, LEDGER_LOCK)

    await prune('quota_backups', `expires_at < ${now - HOUR}`)
    if (!keepFor) return
    const cutoff = now - keepFor
    // Whole days, and the parts before their totals, so that no part is left without its total.
    for (const table of ['quota_usage_dimensions', 'quota_usage'])
      await prune(table, `starts_at < ${floorTo(cutoff, DAY)}`)
    await prune('quota_changes', `made_at < ${cutoff}`)
    await prune('quota_statements', `closed_at < ${cutoff}`)
    await prune('quota_statement_dimensions', `closed_at < ${cutoff}`)
    const settled = cutoff - REFUNDABLE_FOR - DAY
    await prune('quota_total_dimensions', `amount = stated and ends_at < ${settled}`)
    // A total holds its statements' revision number, so it must outlive them and any refund.
    const samePeriod =
      's.tenant = quota_totals.tenant and s.quota = quota_totals.quota and s.starts_at = quota_totals.row_start'
    const awaited = 'd.quota = quota_totals.quota and d.since < quota_totals.latest_end'
    await prune(
      'quota_totals',
      `changed = 0 and latest_end < ${settled}
       and (undelivered = 0 or not exists (select 1 from quota_destinations d where ${awaited}))
       and not exists (select 1 from quota_statements s where ${samePeriod})`
    )
  }
}
