import { randomUUID } from 'node:crypto'
import { SHARD_TAGS, quotaOfBalance } from '../../core/keys.js'
import { NEVER } from '../../core/operations.js'
import type { Backup, BackupSource, Journal, Segment } from '../contract.js'
import { balanceListKey } from './balance_list.js'
import type { Connection } from './connection.js'
import { SEGMENTS_SCRIPT } from './scripts.js'

const KEYS_PER_SCRIPT = 500

/**
 * Skips the numbers of segments that were sealed before the data loss but are recorded after it.
 */
const SEQUENCE_GAP = 10

/** The journal in Redis. It also rebuilds a partition whose data is older than the ledger. */
export class RedisJournal implements Journal {
  backupSource: BackupSource | undefined

  #connection: Connection
  /** `connection.breaks` at the time each partition's data was last verified. */
  #verifiedAt = new Map<number, number>()
  #verifying = new Map<number, Promise<void>>()
  /** The segment that each partition's flush is working on. */
  #sealed = new Map<number, Segment>()

  constructor(connection: Connection) {
    this.#connection = connection
  }

  keys(partition: number): string[] {
    return [`${this.#name(partition)}:head`, `${this.#name(partition)}:lines`]
  }

  source(partition: number): string {
    return this.#connection.prefix + this.#name(partition)
  }

  isVerified(partition: number): boolean {
    return this.#verifiedAt.get(partition) === this.#connection.breaks
  }

  doubt(partition: number): void {
    this.#verifiedAt.delete(partition)
  }

  /** Resolves once the partition's data is known to be at least as new as the ledger. */
  verify(partition: number): Promise<void> {
    let running = this.#verifying.get(partition)
    if (!running) {
      running = this.#verify(partition).finally(() => this.#verifying.delete(partition))
      this.#verifying.set(partition, running)
    }
    return running
  }

  async seal(partition: number, recorded: number): Promise<Segment | null> {
    const { prefix } = this.#connection
    const scan = [
      this.#connection.pattern(prefix, partition, '[aclg]*'),
      `${Buffer.byteLength(prefix)}`,
    ]
    const reply = await this.#step(partition, [], 'seal', String(recorded), ...scan)
    if (reply === null) return null
    if (reply === 0) {
      await this.verify(partition)
      return this.seal(partition, recorded)
    }
    const [id, sequence, isLast] = reply as [Buffer, number, number]
    const segment = { id: `${id}`, sequence, pages: this.#pages(partition), isLast: isLast === 1 }
    this.#sealed.set(partition, segment)
    return segment
  }

  async drop(partition: number, segment: Segment): Promise<void> {
    await this.#step(partition, [], 'drop', segment.id)
  }

  async compact(partition: number, shrink: (text: string) => string): Promise<void> {
    for (let skip = 0; ; skip++) {
      let halved = true
      while (halved) {
        const reply = await this.#step(partition, [], 'waiting', String(skip))
        if (!reply) return
        const [head, entries] = reply as [Buffer, Buffer[]]
        const text = entries.join('\n')
        const shorter = shrink(text)
        const args = [head, String(skip), String(entries.length), shorter]
        if (!(await this.#step(partition, [], 'replace', ...args))) return
        halved = shorter.length < text.length / 2
      }
    }
  }

  async backup(partition: number, keys: string[]): Promise<Backup[]> {
    const backups: Backup[] = []
    for (let from = 0; from < keys.length; from += KEYS_PER_SCRIPT) {
      const page = keys.slice(from, from + KEYS_PER_SCRIPT)
      const reply = await this.#whileSealed<Buffer | number | null>(partition, page, 'backup')
      if (!reply) return []
      page.forEach((key, index) => {
        const value = (reply[2 * index] as Buffer | null)?.toString('base64') ?? null
        const ttl = reply[2 * index + 1] as number
        backups.push({ key, value, expiresAt: ttl === -1 ? NEVER : Date.now() + Math.max(ttl, 0) })
      })
    }
    return backups
  }

  async *#pages(partition: number): AsyncIterable<string> {
    for (let from = 0; ;) {
      const entries = await this.#whileSealed<Buffer>(partition, [], 'read', String(from))
      if (!entries?.length) return
      from += entries.length
      yield* entries.map(String)
    }
  }

  /**
   * Runs a step on the sealed segment. Returns `null` if another process has recorded it, and
   * throws if it was lost, because a partial segment must never reach the ledger.
   */
  async #whileSealed<T>(
    partition: number,
    keys: string[],
    step: string,
    ...args: string[]
  ): Promise<T[] | null> {
    const { id, sequence } = this.#sealed.get(partition)!
    const reply = (await this.#step(partition, keys, step, id, ...args)) as T[] | null
    if (reply || (await this.backupSource!.sequence(this.source(partition))) >= sequence)
      return reply
    throw new Error('Redis lost its data during a flush')
  }

  async #verify(partition: number): Promise<void> {
    const unbroken = await this.#step(partition, [], 'unbroken')
    const { breaks } = this.#connection
    while (!unbroken) {
      const recorded = await this.backupSource!.sequence(this.source(partition))
      const rebuild = await this.#step(partition, [], 'verify', String(recorded), randomUUID())
      if (!rebuild || (await this.#rebuild(partition, rebuild as Buffer, recorded))) break
    }
    this.#verifiedAt.set(partition, breaks)
  }

  /** Returns false if another process finished first, or if Redis lost its data again. */
  async #rebuild(partition: number, rebuild: Buffer, recorded: number): Promise<boolean> {
    const shards = this.#connection.isCluster ? [partition] : [...SHARD_TAGS.keys()]
    const balanced = new Set<string>()
    for await (const backups of this.backupSource!.backups(shards)) {
      for (const quota of backups.map(({ key }) => quotaOfBalance(key)))
        if (quota) balanced.add(quota)
      const keys = backups.flatMap(({ key }) => [key, `${key}/holds`])
      const args = backups.flatMap(({ value, expiresAt }) => {
        const ttl = expiresAt - Date.now()
        const bytes = value !== null && ttl > 0 ? Buffer.from(value, 'base64') : ''
        return [bytes, expiresAt === NEVER ? '' : String(ttl)]
      })
      if (!(await this.#step(partition, keys, 'restore', rebuild, ...args))) return false
    }
    const [sequence, adopt] = [String(recorded + SEQUENCE_GAP), recorded === 0 ? '1' : '0']
    const list = [balanceListKey(partition)]
    return (await this.#step(partition, list, 'open', rebuild, sequence, adopt, ...balanced)) === 1
  }

  #name(partition: number): string {
    return `${this.#connection.isCluster ? SHARD_TAGS[partition] : ''}j`
  }

  #step(partition: number, keys: string[], ...args: (string | Buffer)[]): Promise<unknown> {
    return this.#connection.run(SEGMENTS_SCRIPT, [...this.keys(partition), ...keys], args)
  }
}
