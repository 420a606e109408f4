import { isDeepStrictEqual } from 'node:util'
import { StoreFault } from '../core/errors.js'
import { MINUTE } from '../core/windows/duration.js'
import { listPartitions } from '../stores/partitions.js'
import { isNoticeKey, isRecordKey } from './keys.js'
import {
  addToChecksums,
  addToTotals,
  byPartition,
  emptyTotals,
  fingerprint,
  haveSameFuture,
  scanAll,
  toNewRecord,
  type Totals,
} from './records.js'
import type { BuiltInStore, Checksums, Side, StoredRecord } from './types.js'

export type OpenStore = { store: BuiltInStore; side: Side }

/** Is told how many keys a pass has seen so far. */
export type OnCount = (keys: number) => unknown

/** Its records, a page at a time. The SQL store keeps expired rows for a while. */
async function* livePages(
  { store, side }: OpenStore,
  now: () => number,
  onCount?: OnCount
): AsyncIterable<StoredRecord[]> {
  let count = 0
  for await (const [, keys] of scanAll(store)) {
    const page = await side.read(keys.filter(isRecordKey))
    const live = page.filter(({ value }) => value.expiresAt > now())
    yield live
    await onCount?.((count += live.length))
  }
}

/** Whether it has more than an idle app leaves. */
export async function hasData(store: OpenStore, now: () => number): Promise<boolean> {
  for await (const page of livePages(store, now))
    if (page.some(({ key }) => !isNoticeKey(key))) return true
  return false
}

/** Whether it has just the records that it had when the checksums were made, or they have expired. */
export async function isUnchanged(
  store: OpenStore,
  before: Checksums,
  now: () => number
): Promise<boolean> {
  const checksums: Checksums = {}
  for await (const page of livePages(store, now))
    for (const record of page) addToChecksums(checksums, record)
  return haveSameFuture(before, checksums, now())
}

/** The passes over two stores' records. Each holds one page at a time. */
export class Copier {
  #source: OpenStore
  #target: OpenStore
  #now: () => number
  #startedAt: [clock: number, real: number]

  constructor(source: OpenStore, target: OpenStore, now: () => number) {
    this.#source = source
    this.#target = target
    this.#now = now
    this.#startedAt = [now(), performance.now()]
  }

  /** The key of a record in the target that the copy would change or delete, if there is one. */
  async findOwnRecord(): Promise<string | undefined> {
    for await (const page of livePages(this.#target, this.#now)) {
      const records = page.filter(({ key }) => !isNoticeKey(key))
      for (const [record, twin] of await this.#pair(records, this.#source.side))
        if (!twin || fingerprint(twin) !== fingerprint(record)) return record.key
    }
  }

  async copy(onCount: OnCount): Promise<void> {
    const [source, { store, side }] = [this.#source, this.#target]
    for await (const page of livePages(source, this.#now, onCount)) {
      for (const [partition, write] of byPartition(store, page.map(toNewRecord), (r) => r.key)) {
        const step = { remove: [], write, keepsExisting: false, idsUntil: 0, now: this.#now() }
        await side.writer.apply(partition, step)
      }
    }

    // The target accepts ids of release 0.1 for as long as the source would have.
    const progress = { convertedAt: 1, idsUntil: 0 }
    for (const partition of listPartitions(source.store)) {
      const { convertedAt, idsUntil } = await source.side.writer.progress(partition)
      progress.convertedAt = Math.max(progress.convertedAt, convertedAt)
      progress.idsUntil = Math.max(progress.idsUntil, idsUntil)
    }
    for (const partition of listPartitions(store)) await side.writer.finish(partition, progress)
  }

  /** Reads each record from both stores, and rejects unless they and their totals are equal. */
  async check(onCount: OnCount): Promise<{ totals: Totals; checksums: Checksums }> {
    const [totals, copied, checksums] = [emptyTotals(), emptyTotals(), {}]
    for await (const page of livePages(this.#source, this.#now, onCount)) {
      const now = this.#now()
      for (const record of page) addToChecksums(checksums, record)
      for (const [record, twin] of await this.#pair(page, this.#target.side)) {
        addToTotals(totals, record, now)
        if (twin) addToTotals(copied, twin, now)
        if (twin && fingerprint(twin) === fingerprint(record) && isDeepStrictEqual(totals, copied))
          continue
        throw new StoreFault(
          `${record.key} is ${twin ? 'different in' : 'missing from'} the new store. Make sure ` +
            'that no process uses either store and that Redis evicts nothing, and run the move again'
        )
      }
    }
    return { totals, checksums }
  }

  /** Each record with the other store's. It is left out if that may merely have expired first. */
  async #pair(records: StoredRecord[], other: Side): Promise<[StoredRecord, StoredRecord?][]> {
    const found = await other.read(records.map(({ key }) => key))
    const twins = new Map(found.map((record) => [record.key, record]))
    // Redis expires keys in real time, even under a config's own clock.
    const [clock, real] = this.#startedAt
    const soon = Math.max(this.#now(), clock + performance.now() - real) + MINUTE
    return records
      .filter(({ key, value }) => twins.has(key) || value.expiresAt > soon)
      .map((record) => [record, twins.get(record.key)])
  }
}
