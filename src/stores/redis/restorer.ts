import { randomUUID } from 'node:crypto'
import { SHARD_TAGS, quotaOfBalance } from '../../core/keys.js'
import { withTimeout } from '../../core/timeout.js'
import type { Backup, BackupSource, Position, Restoration } from '../contract.js'
import { NOT_BACKED_UP, backupKind, packExpiry, readCopy, toRestore } from './backups.js'
import { balanceListKey } from './balance_list.js'
import type { Connection } from './connection.js'
import { RESTORE_SCRIPT } from './scripts.js'

/** How long data that looks whole waits to be compared with a ledger that does not answer. */
const PATIENCE = 1000
const PAGES_ADOPTED_PER_SEGMENT = 50

/**
 * The time between two rebuilds. `isFirst`: it began with an empty ledger. `server` changes with each
 * restart and failover, and is blank if Redis does not say.
 */
export type Era = { id: string; isFirst: boolean; server: string }

type Parts = {
  connection: Connection
  /** The keys that `lua/head.lua` describes. */
  keys: string[]
  source: string
  ledger: BackupSource
  report(restoration: Restoration): void
}

/** Keeps one partition of Redis in step with the ledger's backups. */
export class Restorer {
  /** The ledger's position when it was last read. */
  known: Position = { sequence: 0, id: '' }

  #parts: Parts
  #partition: number
  #verifying: Promise<Era> | undefined
  #isScanDenied = false

  constructor(parts: Parts, partition: number) {
    this.#parts = parts
    this.#partition = partition
  }

  /** Rebuilds the data unless it follows from the ledger's. */
  verify(): Promise<Era> {
    return (this.#verifying ??= this.#verify().finally(() => (this.#verifying = undefined)))
  }

  /** Restores keys that Redis has evicted. */
  async revive(keys: string[]): Promise<void> {
    const { ledger, report } = this.#parts
    const [segment, ...copies] = await this.#step<[Buffer, ...(Buffer | null)[]]>(keys, 'copies')
    const saved = await ledger.find(keys.filter((_, index) => !copies[index]))
    const byKey = new Map(saved.map((backup) => [backup.key, backup]))
    const args = keys.flatMap((key, index) => {
      const copy = copies[index] ?? Buffer.alloc(0)
      return [copy, ...toRestore(byKey.get(key) ?? readCopy(key, copy), ledger.now())]
    })
    const count = await this.#step<number>(keys, 'revive', segment, ...args)
    if (count > 0) report({ cause: 'evicted', keys: count, calls: 0 })
  }

  /** Has some more of the keys from before the ledger was on backed up with the next segment. */
  async adopt(): Promise<void> {
    const start = await this.#step<Buffer | null>([], 'cursor')
    if (!start) return
    const complete = this.#parts.connection.prefix + this.#completeKey
    let [cursor, pages] = [`${start}`, 0]
    for await (const [keys, next] of this.#isScanDenied ? [] : this.#scan(cursor)) {
      const isAdopted = await this.#step(keys, 'adopt', cursor, next, complete)
      if (!isAdopted || ++pages === PAGES_ADOPTED_PER_SEGMENT) return
      cursor = next
    }
    // Were the backups called complete, a later rebuild would delete the keys that they lack.
    if (this.#isScanDenied) await this.#step([], 'postpone')
  }

  get #completeKey(): string {
    return `${SHARD_TAGS[this.#partition]}complete`
  }

  async #verify(): Promise<Era> {
    const { ledger, source } = this.#parts
    for (let isCurrent = false; ;) {
      const state = await this.#step<[Buffer, Buffer, number, number] | null>([], 'state')
      if (state && (isCurrent || state[2] === 1))
        return { id: `${state[0]}`, server: `${state[1]}`, isFirst: state[3] === 1 }

      // Limits stay on while SQL is away. The next flush makes the comparison.
      const reading = ledger.position(source)
      const fresh = await (state
        ? withTimeout(reading, PATIENCE, 'The ledger').catch(() => undefined)
        : reading)
      const { sequence, id } = (this.known = fresh ?? this.known)
      const args = [`${sequence}`, id, fresh ? '1' : '0', randomUUID()]
      const rebuild = await this.#step<Buffer[] | null>([], 'verify', ...args)
      isCurrent = !rebuild
      if (!rebuild) continue
      const [rebuildId, cause] = rebuild.map(String)
      const keys = await this.#rebuild(rebuildId)
      // A ledger's first use is no rebuild.
      if (keys !== undefined && sequence > 0)
        this.#parts.report({ cause: cause as Restoration['cause'], keys, calls: 0 })
    }
  }

  /**
   * Returns how many keys the ledger had, or nothing if another process finished first or Redis has
   * lost its data again.
   */
  async #rebuild(id: string): Promise<number | undefined> {
    const { connection, ledger, source } = this.#parts
    const sequence = await ledger.fence(source, id)
    const shards = connection.isCluster ? [this.#partition] : [...SHARD_TAGS.keys()]
    const balanced = new Set<string>()
    let [count, isComplete] = [0, false]
    for await (const page of ledger.backups(shards)) {
      // On a source's first use, any backups are from under another prefix.
      isComplete ||= sequence > 1 && page.some(({ key }) => key === this.#completeKey)
      for (const quota of page.map(({ key }) => quotaOfBalance(key))) if (quota) balanced.add(quota)
      count += page.length
      if (!(await this.#restore(id, page))) return
    }
    // What an old dump has beyond the backups has been deleted since, or will be sent again.
    for await (const [keys] of isComplete ? this.#scan('0') : []) {
      if (!(await this.#step(keys, 'clear', id))) return
    }
    const list = [balanceListKey(this.#partition)]
    const args = [id, `${sequence}`, isComplete ? '0' : '1', ...balanced]
    if (await this.#step(list, 'open', ...args)) return count
  }

  #restore(id: string, page: Backup[]): Promise<unknown> {
    const now = this.#parts.ledger.now()
    const live = page.filter(({ value, expiresAt }) => value !== null && expiresAt > now)
    const args = live.flatMap((one) => [...toRestore(one, now), packExpiry(one.expiresAt)])
    const keys = live.map(({ key }) => key)
    return this.#step(keys, 'restore', id, ...args)
  }

  /** Pages of the keys that are backed up, each with the next cursor. None if SCAN is denied. */
  async *#scan(cursor: string): AsyncIterable<[keys: string[], next: string]> {
    const { connection } = this.#parts
    const pattern = connection.pattern(connection.prefix, this.#partition, '*')
    do {
      const page = await this.#step<[Buffer, Buffer[]] | null>([], 'scan', cursor, pattern)
      this.#isScanDenied = !page
      if (!page) return
      const [next, found] = page
      const keys = found.map((key) => `${key}`.slice(connection.prefix.length))
      yield [keys.filter((key) => backupKind(key) !== NOT_BACKED_UP), (cursor = `${next}`)]
    } while (cursor !== '0')
  }

  #step<T>(keys: string[], ...args: (string | Buffer)[]): Promise<T> {
    const { connection, keys: own } = this.#parts
    return connection.run(RESTORE_SCRIPT, [...own, ...keys], args) as Promise<T>
  }
}
