import { SHARD_TAGS } from '../../core/keys.js'
import type { KeyScan } from '../contract.js'
import type { Database } from '../sql/database.js'
import { keyPages } from '../sql/key_pages.js'
import { lockOn } from './journal.js'
import { PRODUCER_PREFIX, type LastBatch } from './last_batch.js'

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

  async editReplies(_partition: number, edit: (text: string) => string): Promise<void> {
    const sql = `select * from quota_records where content like '%"text":%' and id`
    for await (const ids of keyPages(this.#database, 'quota_records', PRODUCER_PREFIX, '')) {
      await this.#database.transaction(lockOn(SHARD_TAGS), async (session) => {
        const edited = (await session.queryIn(sql, ids)).flatMap((row) => {
          const last: LastBatch = JSON.parse(row.content)
          const before = JSON.stringify(last)
          for (const outcome of last.result?.[1] ?? [])
            if (!Array.isArray(outcome)) outcome.text &&= edit(outcome.text)
          const content = JSON.stringify(last)
          return content === before ? [] : { ...row, content }
        })
        await session.upsert('quota_records', ['id'], edited, ['content'])
      })
    }
  }
}
