// The entry point of this folder, which holds all the code that knows storage format 1. A process
// checks each partition once, and runs none of this after finding it converted.
import type { Preparation } from '../client/batcher.js'
import type { StoreClock } from '../client/store_clock.js'
import { QuotaError, StoreFault, invalidArgument, show } from '../core/errors.js'
import { DependencyUnavailableException } from '../core/exceptions.js'
import { SHARED_SHARD } from '../core/keys.js'
import type { Reporter } from '../core/reporter.js'
import { TenantKey } from '../core/tenant_key.js'
import type { LedgerPreparation } from '../ledger/ledger.js'
import type { Plans } from '../plans/plans.js'
import { faultIfBug } from '../stores/bugs.js'
import type { QuotaStore } from '../stores/contract.js'
import { listPartitions, partitionFor } from '../stores/partitions.js'
import type { Database } from '../stores/sql/database.js'
import type { Receipt, ReceiptKind, Receipts } from '../usage/receipts.js'
import type { Conversion } from './conversion.js'
import { OLD_PREFIXES, convertOldId, decodeOldId } from './ids.js'
import { format1Opener } from './open.js'
import type { Format1Store, Progress } from './types.js'

const NOTHING_TO_CONVERT: Progress = { convertedAt: 1, idsUntil: 0 }

export type UpgradeParts = {
  store: QuotaStore
  plans: Plans
  clock: StoreClock
  receipts: Receipts
  reporter: Reporter
  /** If the ledger is on: its database, and whether the app has format 2's migration file. */
  ledger?: { database: Database; hasMigration(): boolean }
}

/** Converts what release 0.1 stored, before anything else reads or writes it. */
export class Upgrade implements Preparation, LedgerPreparation {
  #parts: UpgradeParts
  #open: (() => Promise<Format1Store>) | undefined
  #done = new Map<number, Progress>()
  #steps = new Map<string, Promise<unknown>>()
  #running = new Map<number | 'ledger', Promise<unknown>>()

  constructor(parts: UpgradeParts) {
    this.#parts = parts
    this.#open = format1Opener(parts.store)
  }

  isReady(partition: number): boolean {
    return !this.#open || this.#done.has(partition)
  }

  /** Asks the store how far a partition's conversion is, and converts nothing. */
  async progress(partition: number): Promise<Progress> {
    if (!this.#open) return NOTHING_TO_CONVERT
    return this.#guarded(async () => (await this.#open!()).progress(partition))
  }

  async prepare(partition: number): Promise<Progress> {
    if (!this.#open) return NOTHING_TO_CONVERT
    await this.#once(partition, async () => {
      const progress = await this.progress(partition)
      const converted = progress.convertedAt
        ? progress
        : await this.#guarded(async () => (await this.#conversion()).convertStore(partition))
      this.#done.set(partition, converted)
    })
    return this.#done.get(partition)!
  }

  /** The ledger can have rows of format 1 even if the store has none, as with the memory store. */
  async prepareLedger(partition: number): Promise<void> {
    await this.prepare(partition)
    await this.#once('ledger', async () => (await this.#conversion()).convertLedger([partition]))
  }

  /** Rejects if the database is unreachable, or names the migration that is missing. */
  async checkSchema(): Promise<void> {
    const probe = (table: string): Promise<unknown> =>
      this.#parts.ledger!.database.query(`select 1 from ${table} where 1 = 0`)
    try {
      await probe('quota_totals')
    } catch (error) {
      if (!(error instanceof StoreFault)) throw error
      await probe('quota_parcels')
      const configure = this.#parts.ledger!.hasMigration()
        ? ''
        : '"node ace configure adonisjs-tenant-quotas" and then '
      throw new StoreFault(
        `The ledger's tables are those of release 0.1: run ${configure}"node ace migration:run"`,
        error
      )
    }
  }

  /** Looks for what a 0.1 process has written since the conversion, which may take a scan. */
  async diagnose(): Promise<string[]> {
    const old = await this.#open?.()
    for (const partition of listPartitions(this.#parts.store)) {
      const progress = await this.prepare(partition)
      if (!progress.idsUntil || (await old!.producers(partition, progress)).length === 0) continue
      return [
        'A process of release 0.1 has counted usage separately since the upgrade: stop all old processes',
      ]
    }
    return []
  }

  isOldId(kind: ReceiptKind, id: unknown): id is string {
    return typeof id === 'string' && id.trim().startsWith(OLD_PREFIXES[kind])
  }

  /**
   * These ids are unsigned, so they are accepted only by a converted store, and for a limited time.
   */
  async readOldId(kind: ReceiptKind, id: string): Promise<Receipt | undefined> {
    const old = decodeOldId(kind, id)
    const shards = [new TenantKey(old[1]).shard, SHARED_SHARD]
    const progress = await Promise.all(
      shards.map((shard) => this.prepare(partitionFor(this.#parts.store, shard)))
    ).catch((error) => {
      if (error instanceof QuotaError) throw error
      throw new DependencyUnavailableException(this.#parts.store.dependency, 'settle', error)
    })

    const latest = (field: keyof Progress): number => Math.max(...progress.map((one) => one[field]))
    if (!latest('idsUntil') || old[3].some(([, at]) => at > latest('convertedAt'))) {
      throw invalidArgument(
        `${show(id)} is an unsigned id of release 0.1, and not one from this store`
      )
    }
    return this.#parts.clock.now() < latest('idsUntil')
      ? this.#parts.receipts.unpack(convertOldId(old))
      : undefined
  }

  async #conversion(): Promise<Conversion> {
    // Loaded on demand, because most processes never convert anything.
    const conversion = await import('./conversion.js')
    if (this.#parts.ledger) await this.checkSchema()
    return new conversion.Conversion({
      store: await this.#open?.(),
      source: (partition) => this.#parts.store.journal!.source(partition),
      partitionOf: (shard) => partitionFor(this.#parts.store, shard),
      partitions: listPartitions(this.#parts.store),
      ledger: this.#parts.ledger?.database,
      plans: this.#parts.plans,
      now: () => this.#parts.clock.now(),
      logger: this.#parts.reporter.logger,
      share: (step, work) => this.#share(step, work),
    })
  }

  /** A bug in the `format1` of an app's own store must not pass for an outage. */
  async #guarded(work: () => Promise<Progress>): Promise<Progress> {
    const { store } = this.#parts
    try {
      const { convertedAt, idsUntil } = await work()
      return { convertedAt, idsUntil }
    } catch (error) {
      throw 'format1' in store ? faultIfBug(store, 'format1', error) : error
    }
  }

  #share<T>(step: string, work: () => Promise<T>): Promise<T> {
    if (!this.#steps.has(step)) {
      const run = work().finally(() => this.#steps.delete(step))
      this.#steps.set(step, run)
    }
    return this.#steps.get(step) as Promise<T>
  }

  /** Callers share a run. One that fails is forgotten, so that the next caller tries again. */
  #once(name: number | 'ledger', work: () => Promise<unknown>): Promise<unknown> {
    if (!this.#running.has(name)) {
      const run = work()
      this.#running.set(name, run)
      run.catch(() => this.#running.delete(name))
    }
    return this.#running.get(name)!
  }
}
