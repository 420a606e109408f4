import type { StoreClock } from '../client/store_clock.js'
import { ClientFacingException } from '../core/exceptions.js'
import type { Reporter } from '../core/reporter.js'
import { TenantKey } from '../core/tenant_key.js'
import { withTimeout } from '../core/timeout.js'
import { HOUR, SECOND } from '../core/windows/duration.js'
import type { Ledger } from '../ledger/ledger.js'
import type { Database } from '../stores/sql/database.js'
import type { FindTenant } from '../usage/present_limits.js'
import { Outbox } from './outbox.js'
import { planAll } from './planner.js'
import { Sender } from './sender.js'
import {
  countDeliveries,
  listSetAside,
  resolveSetAside,
  type DeliveryCounts,
  type SetAsideFilter,
  type SetAsidePage,
} from './set_aside.js'
import { requireNoneRenamed, subscribe } from './subscriptions.js'
import type { DeliverySettings, DeliverySummary } from './types.js'

export type DeliveryParts = {
  settings: DeliverySettings
  keepFor: number | undefined
  database: Database
  ledger: Ledger
  clock: StoreClock
  reporter: Reporter
  findTenant: FindTenant | undefined
  isInUse(): boolean
  /** Under `quotas.fake()`: only `deliver` sends, and the clock may be set to any period. */
  isOnDemand?: boolean
}

const SHUTDOWN_PATIENCE = 5 * SECOND

export function requireDeliveries(deliveries: Deliveries | undefined): Deliveries {
  if (deliveries) return deliveries
  const message = 'This needs a destination: add one to "ledger.destinations" in the config'
  throw new ClientFacingException('E_NO_DESTINATION', message, 501)
}

/** Delivers the ledger's changes to the billing systems. Every process does so in the background. */
export class Deliveries {
  #parts: DeliveryParts
  #outbox: Outbox
  #senders: Sender[]
  #stopping = new AbortController()
  #timer: NodeJS.Timeout | undefined
  #startedAt: number
  #prunedAt = 0
  #runs = 0
  #lastRun: Promise<unknown> = Promise.resolve()
  #isFailing = false

  constructor(parts: DeliveryParts) {
    const { settings, database, clock, reporter, findTenant, isInUse, isOnDemand } = parts
    this.#parts = parts
    const outbox = (this.#outbox = new Outbox(database))
    const { signal } = this.#stopping
    const shared = { outbox, reporter, findTenant, signal, now: (): number => clock.now() }
    this.#senders = settings.targets.map((target) => new Sender(target, shared))
    this.#startedAt = isOnDemand ? 0 : clock.now()
    if (isOnDemand) return
    this.#timer = setInterval(() => {
      if (isInUse() && !this.isRunning) void this.#tick()
    }, settings.every).unref()
  }

  get isRunning(): boolean {
    return this.#runs > 0
  }

  deliver(): Promise<DeliverySummary> {
    return this.#guarded('deliver', () => this.#runInTurn())
  }

  /** Rejects while a destination waits as renamed, so that the health check and the doctor say so. */
  counts(): Promise<DeliveryCounts> {
    const { database, settings } = this.#parts
    const counts = requireNoneRenamed(database, settings.targets).then(() =>
      countDeliveries(database)
    )
    return withTimeout(counts, 2 * SECOND, 'The ledger')
  }

  list(filter: SetAsideFilter): Promise<SetAsidePage> {
    return this.#guarded('deliveries', () => listSetAside(this.#parts.database, filter))
  }

  /** Resolves with those of the ids that were set aside. The next run sends what is retried. */
  async resolve(action: 'retry' | 'dismiss', ids: string[], actor: string): Promise<string[]> {
    const { database, reporter } = this.#parts
    const done = await this.#guarded(action, () => resolveSetAside(database, action, ids, actor))
    if (done.length > 0)
      reporter.logger.info({ action, actor, ids: done }, 'Usage that was set aside was dealt with')
    return done
  }

  /** Starts no more sends, and waits a little for those under way to be recorded. */
  async stop(): Promise<void> {
    clearInterval(this.#timer)
    this.#stopping.abort()
    await withTimeout(this.#lastRun, SHUTDOWN_PATIENCE, 'The destination').catch(() => {})
  }

  async #tick(): Promise<void> {
    try {
      await this.#runInTurn()
      this.#isFailing = false
    } catch (error) {
      if (this.#isFailing || this.#stopping.signal.aborted) return
      this.#isFailing = true
      this.#parts.reporter.failure('Usage cannot be read for delivery, and waits', error)
    }
  }

  #runInTurn(): Promise<DeliverySummary> {
    this.#runs++
    const run = this.#lastRun.then(() => this.#run()).finally(() => this.#runs--)
    this.#lastRun = run.catch(() => {})
    return run
  }

  async #run(): Promise<DeliverySummary> {
    const { ledger, database, settings, clock } = this.#parts
    const summary = { sent: 0, retrying: 0, setAside: 0 }
    await ledger.check()
    // What is in SQL goes out even if the store is unreachable.
    const [flush] = await Promise.allSettled([ledger.catchUp()])
    const dueBy = clock.now()
    const since = Math.min(this.#startedAt, dueBy)
    const subscriptions = await subscribe(database, settings.targets, since)

    // A total gets its next delivery only once its last has ended, so what waits goes first.
    await this.#send(dueBy, summary)
    await planAll(database, subscriptions, () => clock.now(), this.#stopping.signal)
    await this.#send(dueBy, summary)
    await this.#prune()
    await requireNoneRenamed(database, settings.targets)
    if (flush.status === 'rejected') throw flush.reason
    return summary
  }

  async #send(dueBy: number, summary: DeliverySummary): Promise<void> {
    const runs = await Promise.allSettled(this.#senders.map((one) => one.run(dueBy, summary)))
    for (const run of runs) if (run.status === 'rejected') throw run.reason
  }

  async #prune(): Promise<void> {
    const { settings, clock, keepFor } = this.#parts
    const now = clock.now()
    if (Math.abs(now - this.#prunedAt) < HOUR) return
    this.#prunedAt = now
    for (const { name } of settings.targets) await this.#outbox.prune(name, now, keepFor)
  }

  #guarded<T>(method: string, work: () => Promise<T>): Promise<T> {
    return this.#parts.ledger.failClosed(method, TenantKey.NONE, work)
  }
}
