import assert from 'node:assert'
import { setTimeout as sleep } from 'node:timers/promises'
import { Engine } from '../engine.js'
import { invalidArgument, show } from '../errors.js'
import { DURATION, durationOf, requireTime } from '../plans/values.js'
import type { Batch, BatchResult, Operation, Outcome, QuotaStore } from '../stores/contract.js'
import { MemoryStore } from '../stores/memory/store.js'
import type { DecisionMessage, Duration, Moment, QuotaName, TenantLike } from '../types.js'

/** A memory store that can be switched off. */
class SwitchedStore implements QuotaStore {
  readonly batchSize = 256
  readonly lanes = 1
  readonly dependency: string
  /** Present while the store is on. Without it, calls take the way that can fail. */
  applyNow: ((operation: Operation, now: number) => Outcome) | undefined
  #memory: MemoryStore

  constructor(dependency: string, now: () => number) {
    this.dependency = dependency
    this.#memory = new MemoryStore(now)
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
  #engine: Engine
  #restore: () => void
  #charged: { tenantId: string; quota: string; amount: number }[] = []

  constructor(real: Engine, install: (engine: Engine) => void, restore: () => void) {
    const now = (): number => this.#time
    this.#time = real.gateway.clock.now()
    this.#store = new SwitchedStore(real.gateway.store.dependency, now)
    this.#engine = new Engine(
      { ...real.settings, clock: { now }, timeout: 10 },
      this.#store,
      real.reporter,
      real.signer
    )
    this.#restore = restore

    this.#engine.observer.onDecision = (message) => this.decisions.push(message)
    this.#engine.observer.onCharge = ({ owner, quota, amount }) =>
      this.#charged.push({ tenantId: String(owner.id), quota: quota.name, amount })
    install(this.#engine)
  }

  get now(): Date {
    return new Date(this.#time)
  }

  /** Moves the clock on, by ms or by words such as `'2 hours'`. */
  advance(duration: Duration): void {
    const length = duration === 0 ? 0 : durationOf(duration)
    if (length === undefined) throw invalidArgument(`Give ${DURATION}, not ${show(duration)}`)
    this.#time += length
  }

  setTime(time: Moment): void {
    this.#time = requireTime(time, 'The time')
  }

  /** The store stops answering, and each quota follows its outage policy. */
  startOutage(): void {
    this.#store.applyNow = undefined
  }

  /** Resolves once what was admitted meanwhile has been charged. */
  async endOutage(): Promise<void> {
    this.#store.switchOn()
    while (this.#engine.gateway.downSince !== undefined) await sleep(5)
  }

  /** The tenant was charged, less refunds: exactly `amount`, or anything if that is left out. */
  assertCharged(tenant: TenantLike | null, quota: QuotaName, amount?: number): void {
    const total = this.#total(tenant, quota)
    const expected = `Expected a charge of ${amount ?? 'more than 0'} to "${quota}"`
    assert(amount === undefined ? total > 0 : total === amount, `${expected}, but it was ${total}`)
  }

  assertNotCharged(tenant: TenantLike | null, quota: QuotaName): void {
    this.assertCharged(tenant, quota, 0)
  }

  assertRefused(tenant: TenantLike | null, quota?: QuotaName): void {
    assert(this.#refusals(tenant, quota) > 0, `Expected a refusal${quota ? ` by "${quota}"` : ''}`)
  }

  assertNotRefused(tenant: TenantLike | null, quota?: QuotaName): void {
    const count = this.#refusals(tenant, quota)
    assert(count === 0, `Expected no refusal${quota ? ` by "${quota}"` : ''}, but saw ${count}`)
  }

  [Symbol.dispose](): void {
    this.#restore()
  }

  #total(tenant: TenantLike | null, name: string): number {
    const quota = this.#engine.plans.quota(name)
    return this.#charged
      .filter((one) => one.tenantId === String(tenant?.id ?? null) && one.quota === quota.name)
      .reduce((total, { amount }) => total + amount, 0)
  }

  #refusals(tenant: TenantLike | null, name?: string): number {
    const quota = name === undefined ? undefined : this.#engine.plans.quota(name)
    return this.decisions.filter(
      ({ operation, tenantId, decision }) =>
        operation !== 'check' &&
        String(tenantId) === String(tenant?.id ?? null) &&
        !decision.allowed &&
        (!quota || decision.violated.includes(quota.name))
    ).length
  }
}
