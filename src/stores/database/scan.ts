import { SHARD_TAGS } from '../../core/keys.js'
import type { KeyScan } from '../contract.js'
import type { Database } from '../sql/database.js'
import { keyPages } from '../sql/key_pages.js'
import { lockOn } from './journal.js'

export class DatabaseScan implements KeyScan {
  #database: Database

  constructor(database: Database) {
    this.#database = database
  }

  async *keys(_partition: number, containing: string = ''): AsyncIterable<string[]> {
    for (const tag of SHARD_TAGS) {
      for await (const page of keyPages(this.#database, 'quota_records', tag, containing))
        yield page.filter((key) => key !== `${tag}lock`)
    }
  }

  /** Under the shards' locks, or a batch that has read a row could write it back. */
  async delete(_partition: number, keys: string[]): Promise<void> {
    if (keys.length === 0) return
    const tags = SHARD_TAGS.filter((tag) => keys.some((key) => key.startsWith(tag)))
    await this.#database.transaction(lockOn(tags), (session) =>
      session.queryIn('delete from quota_records where id', keys)
    )
  }
}
