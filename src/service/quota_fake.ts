import assert from 'node:assert'
import { setTimeout as sleep } from 'node:timers/promises'
import { invalidArgument, show } from '../core/errors.js'
import type { Entry, Operation, Outcome } from '../core/operations.js'
import { requireTime } from '../core/parsers/date.js'
import { expectedDuration, parseDuration } from '../core/parsers/duration.js'
import type { DecisionMessage, Duration, Moment, QuotaName, TenantLike } from '../core/types.js'
import type { Batch, BatchResult, Journal, KeyScan, QuotaStore } from '../stores/contract.js'
import { MemoryStore } from '../stores/memory/store.js'
import { compose, type Components } from './compose.js'
import type { Runtime } from './runtime.js'

/** A memory store that can be switched off. */
class SwitchedStore implements QuotaStore {
  readonly batchSize = 256
  readonly producers = 1
  readonly dependency: string
  readonly journal: Journal
  readonly scan: KeyScan
  /** Present while the store is on. Without it, calls go through batches, which then fail. */
  applyNow: ((operation: Operation, now: number) => Outcome) | undefined
  #memory: MemoryStore

  constructor(dependency: string, now: () => number) {
    this.dependency = dependency
    this.#memory = new MemoryStore(now)
    this.journal = this.#memory.journal
    this.scan = this.#memory.scan
    this.switchOn()
  }

  switchOn(): void {
    this.applyNow = (operation, now) => this.#memory.applyNow(operation, now)
  }

  async apply(batch: Batch): Promise<BatchResult> {
    return this.#reach().apply(batch)
  }

  async cancel(batch: Batch): Promise<BatchResult | null> {
    return this.#reach().cancel(batch)
  }

  close(): Promise<void> {
    return this.#memory.close()
  }

  #reach(): MemoryStore {
    if (this.applyNow) return this.#memory
    throw Object.assign(new Error('Simulated outage'), { code: 'ECONNREFUSED' })
  }
}

/** What `quotas.fake()` returns. Its clock stands still until it is moved. */
export class QuotaFake {
  /** Every decision so far, refusals and replays included. */
  readonly decisions: DecisionMessage[] = []

  #time: number
  #store: SwitchedStore
  #parts: Pick<Components, 'plans' | 'outageLog' | 'waitingLines'>
  #runtime: Runtime
  #charged: Entry[] = []

  constructor(runtime: Runtime) {
    const { settings, store, reporter, signer, ledger } = runtime.real.environment
    const now = (): number => this.#time
    this.#time = runtime.real.clock.now()
    this.#store = new SwitchedStore(store.dependency, now)
    this.#runtime = runtime

    runtime.restore()
    const faked = { ...settings, clock: { now }, timeout: 10 }
    this.#parts = runtime.current = compose({
      settings: faked,
      store: this.#store,
      reporter,
      signer,
      // Tables of its own keep its usage from the real store's journal and the real deliveries.
      ledger: ledger && { ...ledger, database: ledger.database.scratch(), isOnDemand: true },
    })
    runtime.current.observer.recorder = {
      decided: (message) => this.decisions.push(message),
      charged: (entry) => this.#charged.push(entry),
    }
  }

  get now(): Date {
    return new Date(this.#time)
  }

  /**
   * Moves the clock on, by ms or by words such as `'2 hours'`.
   *
   * @example
   * fake.advance('2 hours')
   */
  advance(duration: Duration): void {
    const length = duration === 0 ? 0 : parseDuration(duration)
    if (length === undefined) {
      throw invalidArgument(`Give ${expectedDuration(duration)}, not ${show(duration)}`)
    }
    this.#time += length
    this.#parts.waitingLines.wakeAll()
  }

  /**
   * Sets the clock.
   *
   * @example
   * fake.setTime('2027-02-01')
   */
  setTime(time: Moment): void {
    this.#time = requireTime(time, 'The time')
    this.#parts.waitingLines.wakeAll()
  }

  /**
   * The store stops answering, and each quota follows its outage policy.
   *
   * @example
   * fake.startOutage()
   */
  startOutage(): void {
    this.#store.applyNow = undefined
  }

  /**
   * Resolves once what was admitted meanwhile has been charged.
   *
   * @example
   * await fake.endOutage()
   */
  async endOutage(): Promise<void> {
    this.#store.switchOn()
    while (this.#parts.outageLog.downSince !== undefined) await sleep(5)
  }

  /**
   * The tenant was charged, less refunds: exactly `amount`, or anything if that is left out.
   *
   * @example
   * fake.assertCharged(tenant, 'tokens', 1250)
   */
  assertCharged(tenant: TenantLike | null, quota: QuotaName, amount?: number): void {
    const total = this.#total(tenant, quota)
    const expected = `Expected a charge of ${amount ?? 'more than 0'} to "${quota}"`
    assert(amount === undefined ? total > 0 : total === amount, `${expected}, but it was ${total}`)
  }

  /**
   * The tenant was charged nothing, or all of it was refunded.
   *
   * @example
   * fake.assertNotCharged(tenant, 'tokens')
   */
  assertNotCharged(tenant: TenantLike | null, quota: QuotaName): void {
    this.assertCharged(tenant, quota, 0)
  }

  /**
   * A call of the tenant's was refused, by this quota if one is given.
   *
   * @example
   * fake.assertRefused(tenant, 'apiCalls')
   */
  assertRefused(tenant: TenantLike | null, quota?: QuotaName): void {
    assert(this.#refusals(tenant, quota) > 0, `Expected a refusal${quota ? ` by "${quota}"` : ''}`)
  }

  /**
   * The opposite of `assertRefused`.
   *
   * @example
   * fake.assertNotRefused(tenant)
   */
  assertNotRefused(tenant: TenantLike | null, quota?: QuotaName): void {
    const count = this.#refusals(tenant, quota)
    assert(count === 0, `Expected no refusal${quota ? ` by "${quota}"` : ''}, but saw ${count}`)
  }

  [Symbol.dispose](): void {
    this.#runtime.restore()
  }

  #total(tenant: TenantLike | null, name: string): number {
    const quota = this.#parts.plans.quota(name)
    return this.#charged
      .filter(
        (one) =>
          String(one.tenantId) === String(tenant?.id ?? null) && one.rule.quota === quota.name
      )
      .reduce((total, { amount }) => total + amount, 0)
  }

  #refusals(tenant: TenantLike | null, name?: string): number {
    const quota = name === undefined ? undefined : this.#parts.plans.quota(name)
    return this.decisions.filter(
      ({ operation, tenantId, decision }) =>
        operation !== 'check' &&
        String(tenantId) === String(tenant?.id ?? null) &&
        !decision.allowed &&
        (!quota || decision.violated.includes(quota.name))
    ).length
  }
}
