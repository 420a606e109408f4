// The way into this folder, which holds all that knows storage format 1. A process asks each
// partition once whether it has been converted, and from then on none of this runs.
import type { Ticket, TicketKind } from '../accounting/ticket.js'
import { Owner } from '../accounting/owner.js'
import { QuotaError, StoreFault, invalidArgument, show } from '../errors.js'
import { DependencyUnavailableException } from '../exceptions.js'
import type { Plans } from '../plans/plans.js'
import type { Reporter } from '../reporter.js'
import type { StoreClock } from '../resilience/store_clock.js'
import type { Database } from '../sql/database.js'
import type { QuotaStore } from '../stores/contract.js'
import { SHARD_TAGS, SHARED_SHARD } from '../stores/keys.js'
import type { Conversion } from './conversion.js'
import { OLD_PREFIXES, decodeOldId, ticketOfOldId } from './ids.js'
import type { Progress } from './types.js'

const NEVER_HAD_IT: Progress = { convertedAt: 1, idsUntil: 0 }

/** Converts what release 0.1 stored, before anything else reads or writes it. */
export class Upgrade {
  /** The ledger's database, if it is on. */
  ledger: Database | undefined
  /** Whether the app has the migration of format 2 among its files. */
  hasMigration: () => boolean = () => true

  #store: QuotaStore
  #plans: Plans
  #clock: StoreClock
  #reporter: Reporter
  #done = new Map<number, Progress>()
  #steps = new Map<string, Promise<unknown>>()
  #running = new Map<number | 'ledger', Promise<unknown>>()

  constructor(store: QuotaStore, plans: Plans, clock: StoreClock, reporter: Reporter) {
    this.#store = store
    this.#plans = plans
    this.#clock = clock
    this.#reporter = reporter
  }

  isReady(partition: number): boolean {
    return !this.#store.format1 || this.#done.has(partition)
  }

  async prepare(partition: number): Promise<Progress> {
    if (!this.#store.format1) return NEVER_HAD_IT
    await this.#once(partition, async () => {
      const progress = await (await this.#store.format1!()).progress(partition)
      const converted = progress.convertedAt
        ? progress
        : await (await this.#conversion()).convertStore(partition)
      this.#done.set(partition, converted)
    })
    return this.#done.get(partition)!
  }

  /** The ledger can have rows of format 1 though the store has none, as the memory store never does. */
  async prepareLedger(partition: number): Promise<void> {
    await this.prepare(partition)
    await this.#once('ledger', async () => (await this.#conversion()).convertLedger([partition]))
  }

  /** An outage is left for the first call to meet. A step that was skipped is logged at once. */
  async prepareAll(): Promise<void> {
    const results = await Promise.allSettled(this.#partitions.map((one) => this.prepare(one)))
    const fault = results.find(
      (one) => one.status === 'rejected' && one.reason instanceof StoreFault
    )
    if (fault) this.#reporter.failure('Quotas cannot be counted', Reflect.get(fault, 'reason'))
  }

  /** Rejects if SQL is away, or names the step that its tables are waiting for. */
  async checkSchema(): Promise<void> {
    const probe = (table: string): Promise<unknown> =>
      this.ledger!.query(`select 1 from ${table} where 1 = 0`)
    try {
      await probe('quota_totals')
    } catch (error) {
      if (!(error instanceof StoreFault)) throw error
      await probe('quota_parcels')
      const configure = this.hasMigration()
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
    const old = await this.#store.format1?.()
    for (const partition of this.#partitions) {
      const progress = await this.prepare(partition)
      if (!progress.idsUntil || (await old!.lanes(partition, progress)).length === 0) continue
      return [
        'A process of release 0.1 has counted apart since the upgrade: stop all old processes',
      ]
    }
    return []
  }

  isOldId(kind: TicketKind, id: unknown): id is string {
    return typeof id === 'string' && id.trim().startsWith(OLD_PREFIXES[kind])
  }

  /** These ids have no signature, so they are taken only where, and while, a real one can exist. */
  async readOldId(kind: TicketKind, id: string): Promise<Ticket | undefined> {
    const old = decodeOldId(kind, id)
    const shards = [new Owner(old[1]).shard, SHARED_SHARD]
    const marks = await Promise.all(
      shards.map((shard) => this.prepare(this.#partitionOf(shard)))
    ).catch((error) => {
      if (error instanceof QuotaError) throw error
      throw new DependencyUnavailableException(this.#store.dependency, 'settle', error)
    })

    const latest = (field: keyof Progress): number => Math.max(...marks.map((mark) => mark[field]))
    if (!latest('idsUntil') || old[3].some(([, at]) => at > latest('convertedAt'))) {
      throw invalidArgument(
        `${show(id)} is an unsigned id of release 0.1, and not one from this store`
      )
    }
    return this.#clock.now() < latest('idsUntil') ? ticketOfOldId(old, this.#plans) : undefined
  }

  get #partitions(): number[] {
    return [...new Set(SHARD_TAGS.map((_, shard) => this.#partitionOf(shard)))]
  }

  #partitionOf(shard: number): number {
    return this.#store.partitionOf?.(shard) ?? 0
  }

  async #conversion(): Promise<Conversion> {
    const { Conversion } = await import('./conversion.js')
    if (this.ledger) await this.checkSchema()
    return new Conversion({
      store: await this.#store.format1?.(),
      source: (partition) => this.#store.journal!.source(partition),
      partitionOf: (shard) => this.#partitionOf(shard),
      partitions: this.#partitions,
      ledger: this.ledger,
      plans: this.#plans,
      now: () => this.#clock.now(),
      logger: this.#reporter.logger,
      share: (step, work) => this.#share(step, work),
    })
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
