import type { ApplicationService } from '@adonisjs/core/types'
import { Owner } from '../accounting/owner.js'
import { HostApp } from '../configure/host_app.js'
import type { Engine } from '../engine.js'
import { QuotaError, invalidArgument, invalidConfig } from '../errors.js'
import { Database, connectionConfigOf } from '../sql/database.js'
import { ledgerTablesV2 } from '../sql/schema.js'
import type { Outcome } from '../stores/contract.js'
import { SHARD_TAGS } from '../stores/keys.js'
import type { HistoryOptions, HistoryPoint } from '../types.js'
import { HOUR } from '../windows/duration.js'
import {
  billingRowOf,
  filterOf,
  readStatements,
  type BillingRow,
  type ExportOptions,
} from './billing_export.js'
import { Books } from './books.js'
import { closePeriods, closeRunningPeriods } from './closing.js'
import { Flusher } from './flusher.js'
import { readChanges, readHistory, type Change } from './history.js'

/** A statement may be one of a large flush. */
const STATEMENT_TIMEOUT = 10_000

/** The durable record in SQL. It is written behind the requests, by every process in turn. */
export class Ledger {
  /** Why the last flush failed, if it did. */
  failure: Error | undefined

  #engine: Engine
  #database: Database
  #books: Books
  #flushers = new Map<number, Flusher>()
  #timer: NodeJS.Timeout
  #ticking: Promise<void> | undefined
  #prunedAt = 0
  #closed = false

  /** `serves` is false in a process, such as an Ace command, that may never use a quota. */
  constructor(engine: Engine, database: Database, serves: boolean) {
    const { gateway, settings } = engine
    const { journal } = gateway.store
    if (!journal) throw invalidConfig('ledger', 'this store has no journal, which the ledger needs')

    this.#engine = engine
    this.#database = database
    engine.upgrade.ledger = database
    this.#books = journal.archive = new Books(database)
    for (const partition of new Set(SHARD_TAGS.map((_, shard) => gateway.partitionOf(shard)))) {
      this.#flushers.set(partition, new Flusher(journal, partition, this.#books))
    }
    this.#timer = setInterval(() => {
      if (serves || gateway.wasUsed)
        this.#ticking ??= this.#tick().finally(() => (this.#ticking = undefined))
    }, settings.ledger!.flushEvery).unref()
  }

  static create(app: ApplicationService, engine: Engine): Ledger {
    const config = connectionConfigOf(app, engine.settings.ledger!.connection, 'ledger')
    const database = new Database(config, ledgerTablesV2, STATEMENT_TIMEOUT)
    engine.upgrade.hasMigration = () => new HostApp(app).hasMigration('ledgerTablesV2')
    return new Ledger(engine, database, app.getEnvironment() !== 'console')
  }

  /** Writes all that is waiting. One partition's failure does not hold up the others. */
  async flush(): Promise<void> {
    // A silent server would cost each partition a whole timeout.
    await this.check()
    let failure: unknown
    for (const partition of this.#flushers.keys()) {
      await this.#flushPartition(partition).catch((error) => (failure = error))
    }
    if (failure) throw failure
  }

  /** Makes a change that has to be in SQL when it returns. With SQL away, it is not begun. */
  async durably(
    operation: string,
    owner: Owner,
    partition: number,
    change: () => Promise<Outcome>
  ): Promise<Outcome> {
    await this.#guard(operation, owner, () => this.check())
    const outcome = await change()
    await this.#guard(operation, owner, async () => {
      await this.#flushPartition(partition)
      if (outcome.verdict !== 'applied' || (await this.#books.hasChange(owner.part, outcome.at)))
        return
      throw new Error('The store lost the change before it reached the ledger')
    })
    return outcome
  }

  history(tenant: unknown, name: unknown, options: HistoryOptions): Promise<HistoryPoint[]> {
    const quota = this.#engine.plans.quota(name)
    return this.#guard('history', Owner.of(tenant), () =>
      this.#briefly(readHistory(this.#database, tenant, quota.name, options))
    )
  }

  changes(tenant: unknown, limit: number = 50): Promise<Change[]> {
    return this.#guard('changes', Owner.of(tenant), () =>
      this.#briefly(
        readChanges(this.#database, tenant, limit, [...this.#engine.plans.quotas.keys()])
      )
    )
  }

  /** Closes the periods that are over, and resolves with the rows. */
  async export(options: ExportOptions = {}): Promise<AsyncGenerator<BillingRow>> {
    // A mistyped name must not read as a month with no usage.
    const quota = options.quota === undefined ? undefined : this.#engine.plans.quota(options.quota)
    const filter = filterOf({ ...options, quota: quota?.name })
    await this.#guard('export', Owner.NOBODY, async () => {
      await this.flush()
      await closePeriods(this.#database, this.#engine.gateway.clock.now())
    })
    const zoneOf = (name: string): string => this.#engine.plans.quotas.get(name)?.timeZone ?? 'utc'
    return readStatements(this.#database, filter, zoneOf)
  }

  async closePeriod(tenant: unknown): Promise<BillingRow[]> {
    const owner = Owner.of(tenant)
    if (owner.id === null) throw invalidArgument('closePeriod needs a tenant, and null was given')
    const { gateway } = this.#engine
    const statements = await this.#guard('closePeriod', owner, async () => {
      await this.check()
      await this.#flushPartition(gateway.partitionOf(owner.shard))
      return closeRunningPeriods(this.#database, owner.part, gateway.clock.now())
    })
    return statements.map(billingRowOf)
  }

  /** Rejects if SQL is away or a table is missing. */
  async check(): Promise<void> {
    await this.#briefly(this.#engine.upgrade.checkSchema())
  }

  async close(): Promise<void> {
    this.#closed = true
    clearInterval(this.#timer)
    const { gateway } = this.#engine
    // What is left stays in the journal, for the next process.
    if (gateway.wasUsed && !gateway.downSince)
      await this.#briefly(this.flush(), STATEMENT_TIMEOUT).catch(() => {})
    await this.#database.close()
  }

  async #flushPartition(partition: number): Promise<void> {
    await this.#engine.upgrade.prepareLedger(partition)
    await this.#flushers.get(partition)!.flush()
  }

  async #tick(): Promise<void> {
    const { reporter, gateway, settings, upgrade } = this.#engine
    try {
      await this.flush()
      if (this.failure) reporter.logger.info('The quota ledger is being written again')
      this.failure = undefined

      const now = gateway.clock.now()
      if (Math.abs(now - this.#prunedAt) < HOUR) return
      this.#prunedAt = now
      await this.#books.prune(now, settings.ledger!.keepFor)
    } catch (error) {
      if (this.#closed) return
      if (!this.failure)
        reporter.failure('The quota ledger cannot be written. Usage waits in the store', error)
      this.failure = error as Error
      for (const [partition, flusher] of this.#flushers) {
        if (upgrade.isReady(partition)) await flusher.compact().catch(() => {})
      }
    }
  }

  /** For a caller that is waiting: a silent server costs it one short deadline. */
  #briefly<T>(
    work: Promise<T>,
    timeout: number = Math.max(2000, this.#engine.settings.timeout)
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const error = Object.assign(new Error('The ledger did not answer in time'), {
        code: 'ETIMEDOUT',
      })
      const timer = setTimeout(() => setImmediate(reject, error), timeout)
      work.then(resolve, reject).finally(() => clearTimeout(timer))
    })
  }

  async #guard<T>(operation: string, owner: Owner, work: () => Promise<T>): Promise<T> {
    try {
      return await work()
    } catch (error) {
      if (error instanceof QuotaError) throw error
      throw this.#engine.observer.unavailable(
        operation,
        owner,
        { error: error as Error },
        'database'
      )
    }
  }
}
