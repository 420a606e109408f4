import { setTimeout as sleep } from 'node:timers/promises'
import { StoreFault } from '../core/errors.js'
import { shardFor } from '../core/keys.js'
import type { Reporter } from '../core/reporter.js'
import type { Plans } from '../plans/plans.js'
import type { Database } from '../stores/sql/database.js'
import { OldLedger } from './ledger.js'
import { RecordConverter, parseCounterKey } from './records.js'
import type { Format1Store, Progress } from './types.js'

/** How long to watch for a 0.1 process that is still writing. Tests shorten it. */
export const watch = { duration: 1000 }

type Parts = {
  store: Format1Store | undefined
  /** The name of a partition's journal of format 2 in the ledger. */
  source(partition: number): string
  partitionOf(shard: number): number
  partitions: number[]
  ledger: Database | undefined
  plans: Plans
  now(): number
  logger: Reporter['logger']
  /** Lets the partitions that are being converted at once share one run of a step. */
  share<T>(step: string, work: () => Promise<T>): Promise<T>
}

/**
 * The steps of the conversion, in order. Each moves a page of data atomically and can be repeated,
 * so several processes may run it at once, and one that is killed leaves the rest to the next.
 */
export class Conversion {
  #parts: Parts
  #ledger: OldLedger | undefined
  #isQuiet = false

  constructor(parts: Parts) {
    this.#parts = parts
    this.#ledger = parts.ledger && new OldLedger(parts.ledger, parts.plans, parts.now)
  }

  async convertStore(partition: number): Promise<Progress> {
    const { plans, now, logger, source } = this.#parts
    const store = this.#parts.store!
    const ledger = this.#ledger
    if ((await this.#producers([partition])).length > 0) await this.#requireStopped()
    const ledgerIdsUntil = await this.convertLedger([partition])

    let count = 0
    for await (const records of store.records(partition)) {
      if (count === 0) logger.info({ partition }, 'Converting quota data to storage format 2')
      count += records.length
      const tenants = records.flatMap(({ key }) => parseCounterKey(key)?.tenant ?? [])
      const converter = new RecordConverter(plans, now(), await ledger?.recent(tenants))
      const write = records.flatMap((record) => converter.convert(record))
      const remove = records.map(({ key }) => key)
      await store.apply(partition, {
        remove,
        write,
        keepsExisting: false,
        idsUntil: converter.idsUntil,
        now: now(),
      })
    }
    // A store that has merely lost its data of format 2 is rebuilt from its backups instead.
    if (ledgerIdsUntil > now() && (await ledger!.recorded(source(partition))) === 0) {
      await this.#addExpiredPeriods(partition)
    }

    await store.finish(
      partition,
      { convertedAt: now(), idsUntil: ledgerIdsUntil },
      ledger?.recorded
    )
    if (count > 0) logger.info({ partition, keys: count }, 'Quota data is in storage format 2')
    return store.progress(partition)
  }

  /** Returns until when the ledger's rows of format 1 could be refunded, or 0 if it had none. */
  async convertLedger(partitions: number[]): Promise<number> {
    const ledger = this.#ledger
    if (!ledger) return 0
    await this.#drain(partitions)
    return this.#parts.share('ledger', async () => {
      // Format 1 derives overage from a period's whole usage, so all journals are drained first.
      if (await ledger.hasOldPeriods()) {
        await this.#requireStopped()
        await this.#drain(this.#parts.partitions)
      }
      return ledger.convert()
    })
  }

  async #drain(partitions: number[]): Promise<void> {
    const ledger = this.#ledger!
    for (const partition of partitions) {
      for await (const segment of this.#parts.store?.segments(partition, ledger.recorded) ?? []) {
        await ledger.record(segment)
        await segment.drop()
      }
    }
  }

  /** The 0.1 producers of those partitions that are not converted yet. */
  async #producers(partitions: number[]): Promise<string[]> {
    const { store } = this.#parts
    const producers = partitions.map(async (partition) => {
      const progress = await store?.progress(partition)
      return !progress || progress.convertedAt ? [] : store!.producers(partition, progress)
    })
    return (await Promise.all(producers)).flat()
  }

  /** A process that writes to one partition may write to any, so all of them are watched. */
  async #requireStopped(): Promise<void> {
    const { partitions, share } = this.#parts
    this.#isQuiet ||= await share('watch', async () => {
      const before = new Set(await this.#producers(partitions))
      if (before.size === 0) return true
      await sleep(watch.duration)
      return (await this.#producers(partitions)).every((producer) => before.has(producer))
    })
    if (this.#isQuiet) return
    throw new StoreFault(
      'A process of release 0.1 is still counting: stop all old processes, and the data will be converted'
    )
  }

  /** Format 1 let a counter expire while its charges could still be refunded. */
  async #addExpiredPeriods(partition: number): Promise<void> {
    const { store, plans, now, partitionOf } = this.#parts
    for await (const tenants of this.#ledger!.tenants()) {
      const inPartition = tenants.filter((tenant) => partitionOf(shardFor(tenant)) === partition)
      const recent = await this.#ledger!.recent(inPartition)
      const converter = new RecordConverter(plans, now(), recent)
      const write = [...recent.totals.values()]
        .flatMap(([{ tenant, quota }]) =>
          converter.counter({ shard: shardFor(tenant), letter: 'c', quota, tenant, name: tenant })
        )
        .filter(({ value }) => value.expiresAt > now())
      await store!.apply(partition, {
        remove: [],
        write,
        keepsExisting: true,
        idsUntil: 0,
        now: now(),
      })
    }
  }
}
