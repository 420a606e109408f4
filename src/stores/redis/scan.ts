import { SHARD_TAGS, leaseKey } from '../../core/keys.js'
import type { KeyScan } from '../contract.js'
import type { Connection } from './connection.js'
import type { RedisJournal } from './journal.js'
import { deniedCommands } from './refusals.js'
import { SCAN_SCRIPT } from './scripts.js'

const DELETED_AT_ONCE = 100
const HOLDS_PER_PAGE = 500

/**
 * A stamp can only be decoded with its batch, so its texts are found by their looks: JSON after its
 * length. Spaces fill what an edit frees, which keeps every other byte in its place.
 */
function editTexts(stamp: Buffer, edit: (text: string) => string): Buffer {
  const edited = Buffer.from(stamp)
  for (let start = 4; start < stamp.length; start++) {
    if (stamp[start + 1] !== 0x22 || (stamp[start] !== 0x5b && stamp[start] !== 0x7b)) continue
    const end = start + stamp.readUInt32LE(start - 4)
    // In ASCII, each closing bracket is two after its opening one.
    if (end <= start || stamp[end - 1] !== stamp[start] + 2) continue
    const text = stamp.toString('utf8', start, end)
    const replacement = edit(text)
    if (replacement !== text) edited.fill(' ', start, end).write(replacement, start, end - start)
  }
  return edited
}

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

  async leases(partition: number, keys: string[]): Promise<string[]> {
    const leases: string[] = []
    for (const key of keys.filter((one) => one.endsWith('/holds'))) {
      const shard = SHARD_TAGS.findIndex((tag) => key.startsWith(tag))
      for (let first = 0, hasMore = true; hasMore; first += HOLDS_PER_PAGE) {
        const range = [`${first}`, `${first + HOLDS_PER_PAGE - 1}`]
        const holds = (await this.#step<Buffer[]>(partition, [key], 'holds', ...range))!
        for (const hold of holds) leases.push(leaseKey(shard, `${hold}`.split(' ')[1]))
        hasMore = holds.length === HOLDS_PER_PAGE
      }
    }
    return leases
  }

  async editReplies(partition: number, edit: (text: string) => string): Promise<void> {
    for await (const keys of this.keys(partition, 'w:')) {
      for (const key of keys.filter((one) => /^\{..\}w:/.test(one))) {
        const stamp = await this.#step<Buffer>(partition, [key], 'get')
        const edited = stamp && editTexts(stamp, edit)
        if (edited && !edited.equals(stamp))
          await this.#write(partition, [key], 'swap', stamp, edited)
      }
    }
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
