import { randomUUID } from 'node:crypto'
import { emptyTally, type Marker } from '../core/counters/state.js'
import { SHARD_TAGS } from '../core/keys.js'
import { NEVER } from '../core/operations.js'
import { DAY } from '../core/windows/duration.js'
import { newest } from '../ledger/totals.js'
import { JOURNAL_LOCK, dropSegment, lockOn, readSegment } from '../stores/database/journal.js'
import { encodeRow } from '../stores/database/row_content.js'
import type { Database } from '../stores/sql/database.js'
import type { Session } from '../stores/sql/session.js'
import { parseCounterKey } from './records.js'
import {
  BLANK_COUNTER,
  type Format1Store,
  type OldCounter,
  type OldRecord,
  type OldSegment,
  type Progress,
  type Step,
} from './types.js'

const ROWS_PER_STEP = 500
export const PROGRESS = 'format'
const OLD_LINES = "(content like '{%' or content like '!%')"
const REPLACE = ['content', 'expires_at']
const EXTEND = { expires_at: newest('expires_at', 'expires_at') }

type OldRow = [
  expiresAt: number,
  used: number,
  buckets: number[],
  refill?: number[] | 0,
  more?: object,
]

function readOldCounter(content: string): OldCounter {
  const [expiresAt, used, buckets, refill, more] = JSON.parse(content) as OldRow
  for (let index = 2; index < buckets.length; index += 2) buckets[index] += buckets[index - 2]
  const plan = { ...emptyTally(), used, buckets }
  if (refill) [plan.at, plan.spare, plan.emptyAt] = refill
  return { ...BLANK_COUNTER, expiresAt, plan, ...more }
}

async function readProgress(queries: Pick<Session, 'query'>): Promise<Progress> {
  const [row] = await queries.query('select content from quota_records where id = ?', PROGRESS)
  return row ? JSON.parse(row.content) : { convertedAt: 0, idsUntil: 0 }
}

/** Converts `quota_records` in place: no counter of format 2 has the id of one of format 1. */
export class DatabaseFormat1 implements Format1Store {
  #database: Database

  constructor(database: Database) {
    this.#database = database
  }

  progress(): Promise<Progress> {
    return readProgress(this.#database)
  }

  /**
   * Producer rows are the same in both formats, so after the conversion this looks for old
   * counters.
   */
  async producers(_partition: number, { convertedAt }: Progress): Promise<string[]> {
    const where = convertedAt
      ? "id like '{__}_:%' and content like '[%' limit 1"
      : `id > 'lane:' and id < 'lane;' and expires_at > ${Date.now() + DAY}`
    const rows = await this.#database.query(`select id, content from quota_records where ${where}`)
    return rows.map(({ id, content }) => `${id} ${content.slice(0, 60)}`)
  }

  async *segments(): AsyncIterable<OldSegment> {
    const database = this.#database
    const waiting = await database.query(`select 1 from quota_journal where ${OLD_LINES} limit 1`)
    if (waiting.length === 0) return
    const segments = await database.transaction(JOURNAL_LOCK, async (session) => {
      await session.query(
        `update quota_journal set parcel = ? where parcel is null and ${OLD_LINES}`,
        randomUUID()
      )
      return session.query(
        `select parcel from quota_journal where ${OLD_LINES} group by parcel order by min(id)`
      )
    })

    for (const { parcel: id } of segments) {
      yield { id, pages: readSegment(database, id), drop: () => dropSegment(database, id) }
    }
  }

  /** Only counters and idempotency keys change format. Leases are listed too, for their expiry. */
  async *records(): AsyncIterable<OldRecord[]> {
    const sql = `select id, content from quota_records where id > ? order by id limit ${ROWS_PER_STEP}`
    for (let after = '{'; ;) {
      const rows = await this.#database.query(sql, after)
      if (rows.length === 0) return
      const records = rows.flatMap(({ id: key, content }): OldRecord[] => {
        if (parseCounterKey(key)) return [{ key, value: readOldCounter(content) }]
        return /^\{..\}[ir]:/.test(key) ? [{ key, value: JSON.parse(content) as Marker }] : []
      })
      if (records.length > 0) yield records
      after = rows.at(-1)!.id
    }
  }

  apply(_partition: number, { remove, write, keepsExisting, idsUntil, now }: Step): Promise<void> {
    const rows = write
      .filter(({ value }) => value.expiresAt > now)
      .map(({ key, value }) => ({
        id: key,
        content: encodeRow(value),
        expires_at: value.expiresAt,
      }))
    return this.#advance({ convertedAt: 0, idsUntil }, async (session) => {
      await session.queryIn('delete from quota_records where id', remove)
      await session.upsert('quota_records', ['id'], rows, keepsExisting ? EXTEND : REPLACE)
    })
  }

  finish(_partition: number, progress: Progress): Promise<void> {
    return this.#advance(progress, async () => {})
  }

  #advance(
    { convertedAt, idsUntil }: Progress,
    work: (session: Session) => Promise<void>
  ): Promise<void> {
    return this.#database.transaction(lockOn(SHARD_TAGS.slice(0, 1)), async (session) => {
      const before = await readProgress(session)
      if (before.convertedAt) return
      await work(session)
      const content = JSON.stringify({ convertedAt, idsUntil: Math.max(idsUntil, before.idsUntil) })
      await session.upsert(
        'quota_records',
        ['id'],
        [{ id: PROGRESS, content, expires_at: NEVER }],
        REPLACE
      )
    })
  }
}
