import { randomUUID } from 'node:crypto'
import { NEVER } from '../../core/operations.js'
import type { Journal, Position, Segment } from '../contract.js'
import type { Database, Lock } from '../sql/database.js'
import type { Session } from '../sql/session.js'

const ROWS_PER_SEGMENT = 2000
const ROWS_PER_PAGE = 100

export function lockOn(names: string[]): Lock {
  const ids = names.map((name) => `${name}lock`)
  return { table: 'quota_records', ids, defaults: { content: '', expires_at: NEVER }, byKey: true }
}

export const JOURNAL_LOCK = lockOn(['journal:'])

export async function* readSegment(database: Database, id: string): AsyncIterable<string> {
  const sql = `select id, content from quota_journal where parcel = ? and id > ? order by id limit ${ROWS_PER_PAGE}`
  for (let after = '0'; ;) {
    const rows = await database.query(sql, id, after)
    if (rows.length === 0) return
    yield rows.map(({ content }) => content).join('\n')
    after = rows.at(-1)!.id
  }
}

export async function dropSegment(database: Database, id: string): Promise<void> {
  await database.transaction(JOURNAL_LOCK, (session) =>
    session.query('delete from quota_journal where parcel = ?', id)
  )
}

/** Keeps each batch's journal lines in one row. The ledger may be in another database. */
export class DatabaseJournal implements Journal {
  #database: Database

  constructor(database: Database) {
    this.#database = database
  }

  source(): string {
    return 'database'
  }

  async seal(_partition: number, recorded: Position): Promise<Segment | null> {
    const database = this.#database
    if ((await database.query('select 1 from quota_journal limit 1')).length === 0) return null

    let isLast = false
    const id = await this.#locked(async (session) => {
      const [sealed] = await session.query(
        'select parcel from quota_journal where parcel is not null limit 1'
      )
      if (sealed) return sealed.parcel

      const rows = await session.query(
        `select id from quota_journal order by id limit ${ROWS_PER_SEGMENT}`
      )
      isLast = rows.length < ROWS_PER_SEGMENT
      if (rows.length === 0) return null
      const segment = randomUUID()
      const sql = 'update quota_journal set parcel = ? where id <= ?'
      await session.query(sql, segment, rows.at(-1)!.id)
      return segment
    })
    const sequence = recorded.sequence + 1
    return id ? { id, sequence, pages: readSegment(database, id), isLast } : null
  }

  async drop(_partition: number, { id }: Segment): Promise<void> {
    await dropSegment(this.#database, id)
  }

  #locked<T>(work: (session: Session) => Promise<T>): Promise<T> {
    return this.#database.transaction(JOURNAL_LOCK, work)
  }
}
