import { ok } from 'node:assert'
import { SHARD_TAGS } from '../core/keys.js'
import { NEVER } from '../core/operations.js'
import { DatabaseFormat1, PROGRESS } from '../format1/database.js'
import type { KeyScan } from '../stores/contract.js'
import { lockOn } from '../stores/database/journal.js'
import { decodeRow } from '../stores/database/row_content.js'
import type { DatabaseStore } from '../stores/database/store.js'
import type { Database } from '../stores/sql/database.js'
import { orDamaged } from './keys.js'
import type { Mark, Side, StoredRecord } from './types.js'

const MARK = 'move'
const LOCK = lockOn(SHARD_TAGS)
const SELECT = 'select id, content from quota_records where id'

function toRecord({ id: key, content }: Record<string, string>): StoredRecord {
  return orDamaged(key, () => {
    const value = decodeRow(content)
    ok(typeof value.expiresAt === 'number', 'It has no expiry')
    return { key, value }
  })
}

export class DatabaseSide implements Side {
  readonly writer: DatabaseFormat1
  #database: Database
  #scan: KeyScan

  constructor({ database, scan }: DatabaseStore) {
    this.#scan = scan
    this.#database = database
    this.writer = new DatabaseFormat1(database)
  }

  async read(keys: string[]): Promise<StoredRecord[]> {
    return (await this.#database.queryIn(SELECT, keys)).map(toRecord)
  }

  async clear(): Promise<void> {
    for await (const keys of this.#scan.keys(0)) await this.#scan.delete(0, keys)
    await this.#remove(PROGRESS)
  }

  producers(): Promise<string[]> {
    return this.writer.producers(0, { convertedAt: 0, idsUntil: 0 })
  }

  async mark(): Promise<Mark | undefined> {
    const [row] = await this.#database.query(`${SELECT} = ?`, MARK)
    return row && JSON.parse(row.content)
  }

  setMark(mark: Mark | undefined): Promise<void> {
    if (!mark) return this.#remove(MARK)
    const row = { id: MARK, content: JSON.stringify(mark), expires_at: NEVER }
    return this.#database.transaction(LOCK, (session) =>
      session.upsert('quota_records', ['id'], [row], ['content'])
    )
  }

  #remove(id: string): Promise<void> {
    return this.#database.write('delete from quota_records where id = ?', id)
  }
}
