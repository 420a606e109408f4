import type { Adoption } from '../client/adoption.js'
import type { StoreClient } from '../client/store_client.js'
import { QuotaError, StoreFault, invalidArgument, invalidConfig } from '../core/errors.js'
import { keyPart } from '../core/keys.js'
import type { Reporter } from '../core/reporter.js'
import { TenantKey } from '../core/tenant_key.js'
import { withTimeout } from '../core/timeout.js'
import type { HistoryOptions, HistoryPoint } from '../core/types.js'
import { HOUR } from '../core/windows/duration.js'
import type { Plans } from '../plans/plans.js'
import { listPartitions } from '../stores/partitions.js'
import type { Database } from '../stores/sql/database.js'
import type { UsageObserver } from '../usage/observer.js'
import {
  parseFilter,
  readStatements,
  toBillingRow,
  type BillingRow,
  type ExportOptions,
} from './billing_export.js'
import { readChanges, type Change, type ChangeFilter } from './changes.js'
import { closePeriods, closeRunningPeriods, type Closing } from './closing.js'
import { compact } from './compaction.js'
import { Flusher } from './flusher.js'
import { parseGroupBy } from './grouping.js'
import { readHistory } from './history.js'
import { readPeriodRows, readPeriods, type Period } from './periods.js'
import { LedgerRepository } from './repository.js'

export type LedgerSettings = { connection?: string; flushEvery: number; keepFor?: number }

/** What has to happen before the ledger reads a partition's journal. */
export type LedgerPreparation = {
  isReady(partition: number): boolean
  prepareLedger(partition: number): Promise<void>
  /** Rejects if the database is unreachable, or names the migration that is missing. */
  checkSchema(): Promise<void>
}

export type LedgerParts = {
  database: Database
  /** False in a process that has not used a quota and may never, such as an Ace command. */
  isInUse(): boolean
  /** Under `quotas.fake()`: it runs no SQL until it is read, and then flushes first. */
  isOnDemand?: boolean
  settings: LedgerSettings
  timeout: number
  plans: Plans
  client: StoreClient
  adoption: Adoption
  preparation: LedgerPreparation
  observer: UsageObserver
  reporter: Reporter
}

/** Long enough for an SQL statement of a large flush. */
export const STATEMENT_TIMEOUT = 10_000

const MOST_ROUNDS = 4

/** The durable record in SQL. Every process writes to it in the background. */
export class Ledger {
  /** Why the last flush failed, if it did. */
  failure: Error | undefined

  #parts: LedgerParts
  #database: Database
  #repository: LedgerRepository
  #snapshots: Set<string>
  #flushers = new Map<number, Flusher>()
  #timer: NodeJS.Timeout
  #ticking: Promise<void> | undefined
  #prunedAt = 0
  #closed = false

  constructor(parts: LedgerParts) {
    const { client, database, settings, isInUse } = parts
    const { journal } = client.store
    if (!journal) throw invalidConfig('ledger', 'this store has no journal, which the ledger needs')

    this.#parts = parts
    this.#database = database
    const gauges = [...parts.plans.quotas.values()].filter(({ traits }) => traits.isGauge)
    this.#snapshots = new Set(gauges.map(({ name }) => keyPart(name)))
    const now = (): number => client.clock.now()
    this.#repository = journal.backupSource = new LedgerRepository(database, now, this.#snapshots)
    this.#timer = setInterval(() => {
      if (isInUse() && !parts.isOnDemand) this.flushSoon()
    }, settings.flushEvery).unref()
  }

  get isFlushing(): boolean {
    return this.#ticking !== undefined
  }

  /** Starts a flush in the background, unless one is running. */
  flushSoon(): void {
    this.#ticking ??= this.#tick().finally(() => (this.#ticking = undefined))
  }

  /** Writes every journal to SQL. A partition that fails does not stop the others. */
  async flush(): Promise<void> {
    // Checked once here, or an unreachable server would cost a whole timeout for each partition.
    await this.check()
    const { client, preparation } = this.#parts
    // Only then does the store know its partitions.
    if (client.store.mayDivide) await preparation.prepareLedger(0)
    let failure: unknown
    for (const partition of listPartitions(client.store)) {
      await this.#flushPartition(partition).catch((error) => (failure = error))
    }
    if (failure) throw failure
  }

  /** Like `flush`, with the usage that other processes saved during an outage. */
  async catchUp(): Promise<void> {
    await this.#parts.adoption.runAnew()
    await this.flush()
  }

  /** Makes a change and waits until it is in SQL. If SQL is unreachable, the change is not made. */
  async durably<T>(
    method: string,
    tenantKey: TenantKey,
    shard: number,
    change: () => Promise<T>
  ): Promise<T> {
    if (this.#parts.isOnDemand) return change()
    await this.failClosed(method, tenantKey, () => this.check())
    const outcome = await change()
    await this.failClosed(method, tenantKey, () =>
      this.#flushPartition(this.#parts.client.partitionOf(shard))
    )
    return outcome
  }

  history(tenant: unknown, name: unknown, options: HistoryOptions): Promise<HistoryPoint[]> {
    const quota = this.#parts.plans.quota(name)
    return this.#read('history', tenant, () => readHistory(this.#database, tenant, quota, options))
  }

  changes(tenant: unknown, limit: number = 50, filter: ChangeFilter = {}): Promise<Change[]> {
    const names = [...this.#parts.plans.quotas.keys()]
    return this.#read('changes', tenant, (part) =>
      readChanges(this.#database, part, limit, filter, names)
    )
  }

  periods(tenant: unknown, quota: string): Promise<Period[]> {
    return this.#read('periods', tenant, (part) =>
      readPeriods(this.#database, part, keyPart(quota), this.#closing())
    )
  }

  periodRows(tenant: unknown, quota: string, start: Date): Promise<BillingRow[]> {
    return this.#read('periods', tenant, (part) =>
      readPeriodRows(this.#database, part, keyPart(quota), start)
    )
  }

  /** Closes the periods that are over, and resolves with the rows. */
  async export(options: ExportOptions = {}): Promise<AsyncGenerator<BillingRow>> {
    // A mistyped name must throw, rather than look like a month with no usage.
    const quota = options.quota === undefined ? undefined : this.#parts.plans.quota(options.quota)
    const filter = parseFilter({ ...options, quota: quota?.name })
    const groupBy = parseGroupBy(
      options.groupBy,
      quota ? [quota] : [...this.#parts.plans.quotas.values()]
    )
    await this.failClosed('export', TenantKey.NONE, async () => {
      await this.catchUp()
      await closePeriods(this.#database, this.#closing())
    })
    const defaultZone = (name: string): string =>
      this.#parts.plans.quotas.get(name)?.timeZone ?? 'utc'
    return readStatements(this.#database, filter, defaultZone, groupBy)
  }

  async closePeriod(tenant: unknown): Promise<BillingRow[]> {
    const tenantKey = TenantKey.of(tenant)
    if (tenantKey.id === null)
      throw invalidArgument('closePeriod needs a tenant, and null was given')
    const { client, preparation } = this.#parts
    const statements = await this.failClosed('closePeriod', tenantKey, async () => {
      await this.check()
      await this.#parts.adoption.runAnew()
      if (client.store.mayDivide) await preparation.prepareLedger(0)
      await this.#flushPartition(client.partitionOf(tenantKey.shard))
      return closeRunningPeriods(this.#database, tenantKey.part, this.#closing())
    })
    return statements.map(toBillingRow)
  }

  /** Rejects if SQL is unreachable or a table is missing. */
  async check(): Promise<void> {
    await this.#withDeadline(this.#parts.preparation.checkSchema())
  }

  /**
   * Without `flushes`, or if that fails, usage stays in the journal for the next process. Returns
   * false if the ledger's tables are gone, as at the end of a test run.
   */
  async stop(flushes: boolean): Promise<boolean> {
    this.#closed = true
    clearInterval(this.#timer)
    try {
      if (flushes) await withTimeout(this.flush(), STATEMENT_TIMEOUT, 'The ledger')
      return true
    } catch (error) {
      return !(error instanceof StoreFault)
    }
  }

  /** Reports an unreachable database as `DependencyUnavailableException`. */
  async failClosed<T>(method: string, tenantKey: TenantKey, work: () => Promise<T>): Promise<T> {
    try {
      return await work()
    } catch (error) {
      if (error instanceof QuotaError) throw error
      throw this.#parts.observer.failedClosed(method, tenantKey.id, error as Error, 'database')
    }
  }

  #closing(): Closing {
    return { now: this.#parts.client.clock.now(), snapshots: this.#snapshots }
  }

  async #flushPartition(partition: number): Promise<void> {
    await this.#parts.preparation.prepareLedger(partition)
    const retention = this.#parts.client.store.retention?.(partition)
    // Batches that the store turns out to have lost are sent again, and need another flush.
    for (let round = 0, isSafe = false; !isSafe && round < MOST_ROUNDS; round++) {
      const release = retention?.checkpoint()
      await this.#flusher(partition).flush()
      isSafe = (await release?.()) ?? true
    }
  }

  #flusher(partition: number): Flusher {
    const journal = this.#parts.client.store.journal!
    if (!this.#flushers.has(partition))
      this.#flushers.set(partition, new Flusher(journal, partition, this.#repository))
    return this.#flushers.get(partition)!
  }

  async #tick(): Promise<void> {
    const { reporter, client, settings, preparation } = this.#parts
    try {
      await this.flush()
      if (this.failure) reporter.logger.info('The quota ledger is being written again')
      this.failure = undefined

      const now = client.clock.now()
      if (Math.abs(now - this.#prunedAt) < HOUR) return
      this.#prunedAt = now
      await this.#repository.prune(now, settings.keepFor)
    } catch (error) {
      if (this.#closed) return
      if (!this.failure)
        reporter.failure('The quota ledger cannot be written. Usage waits in the store', error)
      this.failure = error as Error
      for (const partition of listPartitions(client.store)) {
        if (preparation.isReady(partition)) await this.#compact(partition).catch(() => {})
      }
    }
  }

  async #compact(partition: number): Promise<void> {
    const loose = await this.#parts.client.store.journal!.loose?.(partition)
    if (loose) await compact(loose)
  }

  /** `read` is given the tenant's key part. */
  #read<T>(method: string, tenant: unknown, read: (part: string) => Promise<T>): Promise<T> {
    const tenantKey = TenantKey.of(tenant)
    return this.failClosed(method, tenantKey, async () => {
      if (this.#parts.isOnDemand) await this.flush()
      return this.#withDeadline(read(tenantKey.part))
    })
  }

  /** A shorter timeout than `STATEMENT_TIMEOUT`, for work that a caller is waiting for. */
  #withDeadline<T>(work: Promise<T>): Promise<T> {
    // Its first statement creates the tables.
    if (this.#parts.isOnDemand) return work
    return withTimeout(work, Math.max(2000, this.#parts.timeout), 'The ledger')
  }
}
