import { randomUUID } from 'node:crypto'
import type { Stored } from '../core/counters/state.js'
import { SHARD_TAGS, quotaOfBalance } from '../core/keys.js'
import { RedisFormat1 } from '../format1/redis.js'
import { RedisSteps, progressKey } from '../format1/redis_steps.js'
import { lastPosition } from '../ledger/repository.js'
import { listPartitions } from '../stores/partitions.js'
import { readBalance, readCounter, readMarker } from '../stores/redis/read_values.js'
import type { RedisStore } from '../stores/redis/store.js'
import type { Database } from '../stores/sql/database.js'
import { countingOfKey, isRecordKey, isStampKey, orDamaged } from './keys.js'
import { byPartition, scanAll } from './records.js'
import type { Mark, Side, StoredRecord } from './types.js'

const MARK = `${SHARD_TAGS[0]}move`

function readValue(key: string, bytes: Buffer, holds: string[]): Stored {
  const counting = countingOfKey(key)
  if (counting) return readCounter(bytes, counting)
  return quotaOfBalance(key) ? readBalance(bytes, holds) : readMarker(bytes)
}

export class RedisSide implements Side {
  readonly writer: RedisFormat1
  #store: RedisStore
  #steps: RedisSteps

  /** The store must know by now whether it is a cluster. */
  constructor(store: RedisStore) {
    this.#store = store
    this.#steps = new RedisSteps(store.connection)
    this.writer = new RedisFormat1(store.connection, store.journal)
  }

  async read(keys: string[]): Promise<StoredRecord[]> {
    const groups = byPartition(this.#store, keys, (key) => key)
    const found = await Promise.all(groups.map((group) => this.#steps.read(2, ...group)))
    return found.flat().map(([key, bytes, holds]) => ({
      key,
      value: orDamaged(key, () => readValue(key, bytes, holds)),
    }))
  }

  async clear(): Promise<void> {
    for (const partition of listPartitions(this.#store)) {
      await this.#write(partition, this.#store.journal.keys(partition), 'remove')
    }
    for await (const [partition, keys] of scanAll(this.#store)) {
      const own = keys.filter((key) => isRecordKey(key) || key.endsWith('/holds'))
      await this.#write(partition, own, 'remove')
    }
    for (const partition of listPartitions(this.#store)) {
      await this.#write(partition, [progressKey(partition)], 'remove')
    }
  }

  async producers(): Promise<string[]> {
    const producers: string[] = []
    for await (const [partition, keys] of scanAll(this.#store, 'w:')) {
      for (const [key, stamp] of await this.#steps.read(2, partition, keys.filter(isStampKey)))
        producers.push(`${key} ${stamp.readDoubleLE()}`)
    }
    return producers
  }

  mark(): Promise<Mark | undefined> {
    return this.#readJson(0, MARK)
  }

  setMark(mark: Mark | undefined): Promise<void> {
    return this.#write(0, [MARK], ...(mark ? ['put', JSON.stringify(mark)] : ['remove']))
  }

  async restoreEvicted(): Promise<void> {
    const { journal } = this.#store
    for (const shard of SHARD_TAGS.keys()) {
      for await (const page of journal.backupSource?.backups([shard]) ?? []) {
        const keys = page.map(({ key }) => key).filter(isRecordKey)
        await journal.restorer(this.#store.partitionOf(shard)).revive(keys)
      }
    }
  }

  /** A new head at the ledger's position is taken as current, and its cursor starts the backup. */
  async backUp(ledger: Database, flush: () => Promise<void>): Promise<void> {
    const { journal } = this.#store
    const partitions = listPartitions(this.#store)
    for (const partition of partitions) {
      const { id: recorded, sequence } = await lastPosition(ledger, journal.source(partition))
      const head = { era: randomUUID(), sequence, recorded, server: '', cursor: '0' }
      await this.#write(partition, journal.keys(partition), 'put', JSON.stringify(head))
    }
    // A flush stops early at a long stretch of other apps' keys.
    for (const partition of partitions) {
      const [headKey] = journal.keys(partition)
      while ((await this.#readJson<{ cursor?: string }>(partition, headKey))?.cursor) await flush()
    }
    await flush()
  }

  async #readJson<T>(partition: number, key: string): Promise<T | undefined> {
    const [found] = await this.#steps.read(2, partition, [key])
    return found && JSON.parse(`${found[1]}`)
  }

  async #write(partition: number, keys: string[], ...args: string[]): Promise<void> {
    const named = keys.map((key) => `2:${key}`)
    await this.#steps.run(partition, named, ...args)
  }
}
