import type { KeyScan } from '../contract.js'
import type { Connection } from './connection.js'
import type { RedisJournal } from './journal.js'
import { deniedCommands } from './refusals.js'
import { SCAN_SCRIPT } from './scripts.js'

const DELETED_AT_ONCE = 100

/** Its keys include those that only Redis has, such as stamps and sets of holds. */
export class RedisScan implements KeyScan {
  #connection: Connection
  #journal: RedisJournal

  constructor(connection: Connection, journal: RedisJournal) {
    this.#connection = connection
    this.#journal = journal
  }

  async *keys(partition: number, containing: string = ''): AsyncIterable<string[]> {
    const { prefix } = this.#connection
    const rest = containing ? `*${containing.replace(/[*?[\]\\]/g, '\\$&')}*` : '*'
    const pattern = this.#connection.pattern(prefix, partition, rest)
    let cursor = '0'
    do {
      const page = await this.#step<[Buffer, Buffer[]]>(partition, [], 'scan', cursor, pattern)
      if (!page) throw deniedCommands(['SCAN'])
      cursor = `${page[0]}`
      if (page[1].length > 0) yield page[1].map((key) => `${key}`.slice(prefix.length))
    } while (cursor !== '0')
  }

  async delete(partition: number, keys: string[]): Promise<void> {
    for (let from = 0; from < keys.length; from += DELETED_AT_ONCE)
      await this.#write(partition, keys.slice(from, from + DELETED_AT_ONCE), 'delete')
  }

  async #write(
    partition: number,
    keys: string[],
    step: string,
    ...args: (string | Buffer)[]
  ): Promise<void> {
    const hasLedger = this.#journal.backupSource ? '1' : '0'
    if (!(await this.#step(partition, keys, step, hasLedger, ...args)))
      throw new Error('Redis has lost its data, and is being restored from the ledger')
  }

  #step<T>(partition: number, keys: string[], ...args: (string | Buffer)[]): Promise<T | null> {
    const all = [...this.#journal.keys(partition), ...keys]
    return this.#connection.run(SCAN_SCRIPT, all, args) as Promise<T | null>
  }
}
