import { randomUUID } from 'node:crypto'
import { SHARD_TAGS } from '../../core/keys.js'
import type {
  Backup,
  BackupSource,
  Journal,
  LooseLines,
  Position,
  Restoration,
  Segment,
} from '../contract.js'
import { packExpiry, readCopy } from './backups.js'
import type { Connection } from './connection.js'
import { replaceLoose, type LooseRange } from './packing.js'
import { Restorer } from './restorer.js'
import { SEGMENTS_SCRIPT } from './scripts.js'

type SealReply = [id: Buffer, sequence: number, isLast: number] | 0 | 1 | null

const KEYS = ['head', 'lines', 'changed', 'sealed', 'saved', 'segment', 'packed']

/** The journal in Redis. Its segments also carry the keys that have changed, for the backups. */
export class RedisJournal implements Journal {
  backupSource: BackupSource | undefined

  #connection: Connection
  #report: (restoration: Restoration) => void
  #keys: string[][] = []
  #restorers: Restorer[] = []

  constructor(connection: Connection, report: (restoration: Restoration) => void) {
    this.#connection = connection
    this.#report = report
  }

  /** Those that `lua/head.lua` describes. */
  keys(partition: number): string[] {
    return (this.#keys[partition] ??= KEYS.map((key) => `${this.#name(partition)}:${key}`))
  }

  source(partition: number): string {
    return this.#connection.prefix + this.#name(partition)
  }

  /** Only with the ledger on. */
  restorer(partition: number): Restorer {
    return (this.#restorers[partition] ??= new Restorer(
      {
        connection: this.#connection,
        keys: this.keys(partition),
        source: this.source(partition),
        ledger: this.backupSource!,
        report: this.#report,
      },
      partition
    ))
  }

  async seal(partition: number, recorded: Position): Promise<Segment | null> {
    const restorer = this.restorer(partition)
    restorer.known = recorded
    await restorer.adopt()
    const args = [`${recorded.sequence}`, recorded.id, randomUUID()]
    let reply: SealReply = 1
    while (reply === 1) reply = await this.#step<SealReply>(partition, 'seal', ...args)
    if (reply === null) return null
    if (reply === 0) {
      await restorer.verify()
      return this.seal(partition, await this.backupSource!.position(this.source(partition)))
    }
    const position = { id: `${reply[0]}`, sequence: reply[1] }
    const pages = this.#lines(partition, position)
    return { ...position, pages, backups: this.#backups(partition, position), isLast: !!reply[2] }
  }

  async drop(partition: number, { id, sequence }: Segment): Promise<void> {
    this.restorer(partition).known = { id, sequence }
    await this.#step(partition, 'drop', id)
  }

  async loose(partition: number): Promise<LooseLines | null> {
    const reply = await this.#step<LooseRange | null>(partition, 'loose')
    if (!reply) return null
    const [version, from, to, length] = reply
    const read = (list: string, start: number, end: number): AsyncIterable<string> =>
      this.#pages((count) =>
        this.#step(partition, 'page', version, list, `${start + count}`, `${end}`)
      )
    return {
      pages: (async function* () {
        yield* read('packed', from, to)
        yield* read('lines', 1, length)
      })(),
      replace: (final, rest) =>
        replaceLoose((...args) => this.#step(partition, ...args), reply, final, rest),
    }
  }

  /** `read` is told how many entries have been read so far. */
  async *#pages(read: (count: number) => Promise<Buffer[] | null>): AsyncIterable<string> {
    for (let count = 0; ;) {
      const entries = await read(count)
      if (!entries?.length) return
      count += entries.length
      yield entries.join('\n')
    }
  }

  #lines(partition: number, segment: Position): AsyncIterable<string> {
    return this.#pages((count) => this.#whileSealed(partition, segment, 'lines', `${count}`))
  }

  async *#backups(partition: number, segment: Position): AsyncIterable<Backup[]> {
    const { prefix } = this.#connection
    let cursor = '0'
    do {
      const reply = await this.#whileSealed<[Buffer, Buffer[]]>(
        partition,
        segment,
        'copies',
        cursor
      )
      if (!reply) return
      const [next, fields] = reply
      const backups: Backup[] = []
      const expiries: (Buffer | string)[] = []
      for (let index = 0; index < fields.length; index += 2) {
        if (fields[index].length === 0) continue
        const backup = readCopy(`${fields[index]}`.slice(prefix.length), fields[index + 1])
        backups.push(backup)
        expiries.push(fields[index], backup.value === null ? '' : packExpiry(backup.expiresAt))
      }
      cursor = `${next}`
      if (backups.length === 0) continue
      const now = `${this.backupSource!.now()}`
      await this.#whileSealed(partition, segment, 'register', now, ...expiries)
      yield backups
    } while (cursor !== '0')
  }

  /**
   * Runs a step on the sealed segment. Returns `null` if the ledger has moved past it, and throws if
   * it was lost, because a partial segment must never reach the ledger.
   */
  async #whileSealed<T>(
    partition: number,
    { id, sequence }: Position,
    step: string,
    ...args: (string | Buffer)[]
  ): Promise<T | null> {
    const reply = await this.#step<T | null>(partition, step, id, ...args)
    if (reply || (await this.backupSource!.position(this.source(partition))).sequence >= sequence)
      return reply
    throw new Error('Redis lost its data during a flush')
  }

  #name(partition: number): string {
    return `${this.#connection.isCluster ? SHARD_TAGS[partition] : ''}j`
  }

  #step<T>(partition: number, ...args: (string | Buffer)[]): Promise<T> {
    return this.#connection.run(SEGMENTS_SCRIPT, this.keys(partition), args) as Promise<T>
  }
}
