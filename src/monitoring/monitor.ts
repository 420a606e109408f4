import { channel } from 'node:diagnostics_channel'
import type { StoreClient } from '../client/store_client.js'
import { DependencyDegraded, QuotaBalanceLow, QuotaExceeded } from '../core/events.js'
import { DependencyUnavailableException } from '../core/exceptions.js'
import type { Entry, Outcome, Reading } from '../core/operations.js'
import type { Reporter } from '../core/reporter.js'
import type { DecisionMessage, OutagePolicy, TenantId } from '../core/types.js'
import type { Plans } from '../plans/plans.js'
import type { AdmissionResult } from '../usage/admission_result.js'
import type { UsageObserver } from '../usage/observer.js'
import { hasDraw, withPoolReadings } from '../usage/pool_readings.js'
import type { QuotaRequest } from '../usage/quota_request.js'
import { remainingUnits } from '../usage/status.js'
import { Telemetry } from './telemetry.js'
import { Thresholds } from './thresholds.js'
import { Watchlist } from './watchlist.js'

const decisions = channel('adonisjs-tenant-quotas:decision')

/** What `quotas.fake()` records. */
export type Recorder = { decided(message: DecisionMessage): void; charged(entry: Entry): void }

type Answer = Pick<AdmissionResult, 'readings' | 'at'>

function withPools(entries: Entry[], { readings, at }: Answer): Answer & { entries: Entry[] } {
  const priced = (pool: Entry, amount: number, held: number): Entry => ({ ...pool, amount, held })
  return { ...withPoolReadings(entries, readings, priced), at }
}

/** Passes what happened on to events, telemetry, thresholds and the watchlist. */
export class Monitor implements UsageObserver {
  readonly watchlist: Watchlist
  readonly thresholds: Thresholds
  recorder: Recorder | undefined

  #plans: Plans
  #dependency: string
  #reporter: Reporter
  #telemetry = new Telemetry()

  constructor(plans: Plans, client: StoreClient, reporter: Reporter) {
    this.watchlist = new Watchlist(client)
    this.#plans = plans
    this.#dependency = client.store.dependency
    this.#reporter = reporter
    this.thresholds = new Thresholds(client, reporter)
  }

  start(): number {
    return this.#telemetry.start()
  }

  decided(
    request: QuotaRequest,
    result: AdmissionResult,
    startedAt: number
  ): Promise<unknown> | undefined {
    if (startedAt) this.#telemetry.record(request.method, result, startedAt)
    if (decisions.hasSubscribers || this.recorder) this.#publish(request, result)
    if (request.enforcement === 'check' || result.replayed) return
    if (result.allowed) return this.charged(result.entries, result)
    this.refused(result)
  }

  refused(result: AdmissionResult): void {
    const entry = result.entries[result.worst]
    for (let index = 0; index < result.named; index++) {
      const retryAt = result.readings[index]?.retryAt ?? 0
      if (retryAt > 0 && index !== result.worst)
        this.watchlist.addRefusal(result.entries[index], retryAt, result.at)
    }
    this.watchlist.addRefusal(entry, result.readings[result.worst]!.retryAt, result.at)
    this.#reporter.emit(QuotaExceeded, {
      tenantId: result.tenant.id,
      quota: entry.quota.name,
      subject: entry.subject,
      limit: entry.rule.limit,
      used: result.readings[result.worst]!.used,
      attempted: entry.amount + entry.held,
      decision: result.decision,
    })
  }

  settled(entries: Entry[], outcome: Outcome): Promise<unknown> | undefined {
    for (const { rule, amount } of entries) this.#telemetry.recordUnits(rule.quota, amount)
    return this.charged(entries, outcome)
  }

  async adjusted(named: Entry[], outcome: Outcome): Promise<void> {
    const { entries, readings, at } = withPools(named, outcome)
    for (const [index, reading] of readings.entries()) {
      if (!reading) continue
      if (reading.low) this.#announceLow(entries[index], reading)
      const quota = this.#plans.quota(entries[index].rule.quota)
      this.watchlist.addUsage(quota, entries[index], reading, at, true)
      await this.thresholds.check(quota, entries[index], reading, at)
    }
  }

  /** Usage has reached the store. Returns a promise only while a threshold is being claimed. */
  charged(named: Entry[], answer: Answer): Promise<unknown> | undefined {
    const all = named.some(hasDraw) ? withPools(named, answer) : undefined
    const entries = all?.entries ?? named
    const { readings, at } = all ?? answer
    let claims: Promise<unknown>[] | undefined
    for (let index = 0; index < entries.length; index++) {
      const entry = entries[index]
      const reading = readings[index]
      if (!reading) continue
      const quota = this.#plans.quota(entry.rule.quota)
      if (reading.low) this.#announceLow(entry, reading)
      this.recorder?.charged(entry)
      this.watchlist.addUsage(quota, entry, reading, at)
      const claim = this.thresholds.check(quota, entry, reading, at)
      if (claim) (claims ??= []).push(claim)
    }
    return claims && Promise.all(claims)
  }

  failedOpen(method: string, tenantId: TenantId | null, error: Error): void {
    this.#degraded(method, tenantId, 'fail-open', error, this.#dependency)
  }

  failedClosed(
    method: string,
    tenantId: TenantId | null,
    error: Error,
    dependency: string = this.#dependency
  ): Error {
    this.#degraded(method, tenantId, 'fail-closed', error, dependency)
    this.#telemetry.recordUnavailable(method)
    return new DependencyUnavailableException(dependency, method, error)
  }

  #announceLow(entry: Entry, reading: Reading): void {
    const { quota, lowBalance } = entry.rule
    const remaining = remainingUnits(entry, { ...reading, held: 0 })
    lowBalance!.forEach((level, index) => {
      if ((reading.low! >> index) & 1)
        this.#reporter.emit(QuotaBalanceLow, { tenantId: entry.tenantId!, quota, level, remaining })
    })
  }

  #degraded(
    operation: string,
    tenantId: TenantId | null,
    policy: OutagePolicy,
    { code, message }: NodeJS.ErrnoException,
    dependency: string
  ): void {
    // Redis starts an error reply with its code.
    const errorCode = code ?? /^[A-Z]{3,}\b/.exec(message)?.[0] ?? 'ECONNRESET'
    this.#reporter.emit(DependencyDegraded, { dependency, operation, tenantId, policy, errorCode })
  }

  #publish({ method }: QuotaRequest, { tenant, entries, decision }: AdmissionResult): void {
    const amounts = entries.map(({ quota, amount, held }) => [quota.name, amount + held])
    const charges = Object.fromEntries(amounts)
    const message = { operation: method, tenantId: tenant.id, charges, decision }
    this.recorder?.decided(message)
    decisions.publish(message)
  }
}
