import { invalidArgument } from '../core/errors.js'
import { checkOptions, type Method } from '../core/method_options.js'
import type {
  ActorOptions,
  Amount,
  Charges,
  CommitOptions,
  ConsumeOptions,
  Decision,
  Duration,
  FeatureName,
  Grant,
  GrantOptions,
  HistoryOptions,
  HistoryPoint,
  Limit,
  MaybePromise,
  Override,
  OverrideOptions,
  QuotaName,
  ReadOptions,
  Reservation,
  ReserveOptions,
  Snapshot,
  TenantLike,
  TrackOptions,
  WriteOptions,
} from '../core/types.js'
import { wait } from '../core/wait.js'
import type { BillingRow, ExportOptions } from '../ledger/billing_export.js'
import { requireLedger } from '../ledger/require_ledger.js'
import type { AdmissionResult } from '../usage/admission_result.js'
import { listGrants } from '../usage/grant_list.js'
import { parseLease } from '../usage/leases.js'
import { QuotaRequest, requestedAmount, requestedAmounts } from '../usage/quota_request.js'
import type { Receipt, ReceiptKind } from '../usage/receipts.js'
import { createRefusal } from '../usage/refusal.js'
import { reserve } from '../usage/reservation.js'
import { mayWait } from '../usage/waiting/options.js'
import type { Components } from './compose.js'
import { QuotaFake } from './quota_fake.js'
import type { Runtime } from './runtime.js'

type Who = TenantLike | null

function firstUsage({ readings }: AdmissionResult): number {
  return readings[0]?.used ?? 0
}

function toDecision({ decision }: AdmissionResult): Decision {
  return decision
}

/** Plan quotas, rate limits and usage. Pass `null` as the tenant for a quota that needs none. */
export class QuotaService {
  #runtime: Runtime

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  /**
   * Charges a quota and returns its new usage. Throws `QuotaExceededException` if it does not fit.
   *
   * @example
   * const used = await quotas.consume(tenant, 'apiCalls')
   */
  consume(
    tenant: Who,
    quota: QuotaName,
    amount: Amount = 1,
    options?: ConsumeOptions
  ): Promise<number> {
    return this.#chargeOne('consume', 'enforce', tenant, quota, amount, options, this.#usageOrThrow)
  }

  /**
   * Records usage, past the limit if need be, and returns the new total.
   *
   * @example
   * await quotas.track(tenant, 'tokens', 1200, { idempotencyKey: job.id })
   */
  track(
    tenant: Who,
    quota: QuotaName,
    amount: Amount = 1,
    options?: TrackOptions
  ): Promise<number> {
    return this.#chargeOne('track', 'force', tenant, quota, amount, options, firstUsage)
  }

  /**
   * Charges several quotas, all or none. A refusal is a result, not an exception.
   *
   * @example
   * const { allowed, retryAfter } = await quotas.attempt(tenant, { apiCalls: 1, tokens: 500 })
   */
  attempt(tenant: Who, charges: Charges, options?: WriteOptions): Promise<Decision> {
    return this.#decide('attempt', 'enforce', tenant, charges, options)
  }

  /**
   * The decision that `attempt` would give. Writes nothing.
   *
   * @example
   * const { allowed } = await quotas.check(tenant, { tokens: 500 })
   */
  check(tenant: Who, charges: Charges, options?: WriteOptions): Promise<Decision> {
    return this.#decide('check', 'check', tenant, charges, options)
  }

  /**
   * Gives an admitted decision back to the window it was charged in. `false` if that was done.
   *
   * @example
   * await quotas.refund(decision.id)
   */
  async refund(decision: Pick<Decision, 'id'> | string, options?: ActorOptions): Promise<boolean> {
    checkOptions('refund', options)
    const { refunds } = this.#parts
    const receipt = await this.#receipt('decision', Object(decision).id ?? decision)
    return !!receipt && refunds.refund(receipt, 'anyone', options?.actor ?? '')
  }

  /**
   * Holds capacity until it is committed or released, or its lease ends. Throws like `consume`.
   *
   * @example
   * const reservation = await quotas.reserve(tenant, { tokens: 4000 })
   * await reservation.commit({ tokens: 1250 })
   */
  reserve(tenant: Who, charges: Charges, options?: ReserveOptions): Promise<Reservation> {
    return reserve(this.#parts, tenant, charges, options)
  }

  /**
   * Runs `work` under a lease that is renewed meanwhile. Commits after it, or releases if it throws.
   *
   * @example
   * const file = await quotas.withReservation(tenant, { exports: 1 }, () => buildExport())
   */
  async withReservation<T>(
    tenant: Who,
    charges: Charges,
    work: (reservation: Reservation) => T | Promise<T>,
    options?: ReserveOptions
  ): Promise<T> {
    const reservation = await reserve(this.#parts, tenant, charges, options)
    const stop = reservation.keepAlive()
    try {
      const result = await work(reservation)
      await reservation.commit()
      return result
    } catch (error) {
      await reservation.release()
      throw error
    } finally {
      stop()
    }
  }

  /**
   * Records a reservation's real cost, from any process. `false` if it was settled already.
   *
   * @example
   * await quotas.commit(job.reservationId, { tokens: 1250 })
   */
  async commit(id: string, actual: Charges = {}, options?: CommitOptions): Promise<boolean> {
    checkOptions('commit', options)
    const { leases, plans } = this.#parts
    const receipt = await this.#receipt('reservation', id)
    return (
      !!receipt &&
      leases.commit(receipt, 'anyone', requestedAmounts(plans, actual, receipt.removed), options)
    )
  }

  /**
   * Ends a reservation with nothing charged. `false` if it was settled already.
   *
   * @example
   * await quotas.release(job.reservationId)
   */
  async release(id: string): Promise<boolean> {
    const { leases } = this.#parts
    const receipt = await this.#receipt('reservation', id)
    return !!receipt && leases.release(receipt, 'anyone')
  }

  /**
   * Ends the lease this long from now. `false` if it has ended already.
   *
   * @example
   * await quotas.extend(job.reservationId, '5 minutes')
   */
  async extend(id: string, lease: Duration): Promise<boolean> {
    const { leases } = this.#parts
    const receipt = await this.#receipt('reservation', id)
    return !!receipt && (await leases.extend(receipt, parseLease(lease))) !== undefined
  }

  /**
   * Sets a snapshot, or corrects the usage of a window: the difference is usage, up or down.
   *
   * @example
   * await quotas.setUsage(tenant, 'seats', members.length)
   */
  setUsage(
    tenant: Who,
    quota: QuotaName,
    value: Amount,
    options?: ReadOptions & CommitOptions & ActorOptions
  ): Promise<number> {
    return this.#parts.adjustments.setUsage(tenant, quota, value, options)
  }

  /**
   * Lowers a snapshot, never below 0, and returns the new usage.
   *
   * @example
   * await quotas.free(tenant, 'seats', 1)
   */
  async free(
    tenant: Who,
    quota: QuotaName,
    amount: Amount = 1,
    options?: WriteOptions
  ): Promise<number> {
    checkOptions('free', options)
    const { admission, plans } = this.#parts
    const { declared, traits, mode } = plans.quota(quota)
    if (declared && !traits.isGauge) {
      throw invalidArgument(`Only a snapshot can be freed, and "${quota}" is ${mode}: use refund`)
    }
    const amounts = [requestedAmount(plans, quota, amount)]
    const request = new QuotaRequest('free', 'force', tenant, amounts, options)
    request.lowers = true
    request.policy = 'fail-closed'
    return admission.decide(request, firstUsage)
  }

  /**
   * What counts against the limit now. For a concurrency quota, the operations in flight.
   *
   * @example
   * const used = await quotas.getUsage(tenant, 'apiCalls')
   */
  async getUsage(tenant: Who, quota: QuotaName, options?: ReadOptions): Promise<number> {
    const { reader, plans } = this.#parts
    const { usage } = await reader.read('getUsage', tenant, [plans.quota(quota)], options)
    return Object.values(usage)[0] ?? 0
  }

  /**
   * The plan's limit, or what `plans.getLimits` or an override lays over it.
   *
   * @example
   * const seats = await quotas.getLimit(tenant, 'seats')
   */
  async getLimit(tenant: Who, quota: QuotaName, options?: ReadOptions): Promise<number> {
    checkOptions('getLimit', options)
    const { reader, plans, resolver } = this.#parts
    const entitlement = await reader.entitlement(tenant, [plans.quota(quota)], options)
    return resolver.allowance(entitlement, plans.quota(quota)).terms.limit
  }

  /**
   * The tenant's plan, limits and usage, with those of the subjects passed, in one round trip.
   *
   * @example
   * const { plan, statuses } = await quotas.snapshot(tenant)
   */
  snapshot(tenant: Who, options?: ReadOptions): Promise<Snapshot> {
    const { reader } = this.#parts
    return reader.read('snapshot', tenant, reader.quotasFor(tenant, options), options)
  }

  /**
   * Whether the tenant's plan lists the feature.
   *
   * @example
   * if (await quotas.hasFeature(tenant, 'sso')) showSsoSettings()
   */
  async hasFeature(tenant: TenantLike, feature: FeatureName): Promise<boolean> {
    const { reader, plans } = this.#parts
    return plans.hasFeature(await reader.entitlement(tenant, []), feature)
  }

  /**
   * Zeroes one quota or all of the tenant's, and lifts blocks. Credits and history stay.
   *
   * @example
   * await quotas.reset(tenant, 'apiCalls', { actor: 'support' })
   */
  reset(tenant: Who, quota?: QuotaName, options?: ReadOptions & ActorOptions): Promise<void> {
    return this.#parts.adjustments.reset(tenant, quota, options)
  }

  /**
   * Records the tenant's present limits and period, and charges nothing. Call it when a subscription
   * changes: a higher limit forgives the overage that now fits.
   *
   * @example
   * await quotas.refresh(tenant)
   */
  refresh(tenant: TenantLike): Promise<void> {
    return this.#parts.adjustments.refresh(tenant)
  }

  /**
   * Adds credits, spent once the plan's allowance is. `false` if this id was granted before.
   *
   * @example
   * await quotas.grant(tenant, 'tokens', 1_000_000, { id: payment.id })
   */
  grant(
    tenant: TenantLike,
    quota: QuotaName,
    amount: Amount,
    options: GrantOptions
  ): Promise<boolean> {
    return this.#parts.adjustments.grant(tenant, quota, amount, options)
  }

  /**
   * Withdraws what is left of a grant. `false` if it is unknown or was revoked before.
   *
   * @example
   * await quotas.revoke(tenant, 'tokens', payment.id)
   */
  revoke(
    tenant: TenantLike,
    quota: QuotaName,
    id: string | number,
    options?: ActorOptions
  ): Promise<boolean> {
    return this.#parts.adjustments.revoke(tenant, quota, id, options)
  }

  /**
   * The open grants and rolled-over allowance, in the order of spending.
   *
   * @example
   * const [next] = await quotas.grants(tenant, 'credits')
   */
  grants(tenant: TenantLike, quota: QuotaName): Promise<Grant[]> {
    return listGrants(this.#parts, tenant, quota)
  }

  /**
   * Stores a limit in place of the plan's, for the tenant or one of its subjects. It holds here at
   * once, and in other processes within a second.
   *
   * @example
   * await quotas.override(tenant, 'tokens', 5_000_000, { until: '2027-03-01', reason: 'Launch' })
   */
  override(tenant: Who, quota: QuotaName, limit: Limit, options?: OverrideOptions): Promise<void> {
    return this.#parts.overrides.set(tenant, quota, limit, options)
  }

  /**
   * Ends the tenant's override, or with `subjects` that subject's. `false` if there was none.
   *
   * @example
   * await quotas.removeOverride(tenant, 'tokens', { actor: 'support' })
   */
  removeOverride(
    tenant: Who,
    quota: QuotaName,
    options?: ReadOptions & ActorOptions
  ): Promise<boolean> {
    return this.#parts.overrides.remove(tenant, quota, options)
  }

  /**
   * The overrides in force for the tenant and its subjects.
   *
   * @example
   * const [{ quota, limit, until }] = await quotas.overrides(tenant)
   */
  overrides(tenant: Who): Promise<Override[]> {
    return this.#parts.overrides.list(tenant)
  }

  /**
   * Usage by UTC hour, day or month, from the ledger.
   *
   * @example
   * await quotas.history(tenant, 'tokens', { from: '2027-01-01', to: '2027-02-01', step: 'day' })
   */
  async history(
    tenant: TenantLike,
    quota: QuotaName,
    options: HistoryOptions
  ): Promise<HistoryPoint[]> {
    return requireLedger(this.#parts.ledger).history(tenant, quota, options)
  }

  /**
   * Usage and overage of closed periods, from the ledger. A row never changes once it is given.
   *
   * @example
   * for await (const row of quotas.exportUsage({ since: lastRun })) await bill(row)
   */
  async *exportUsage(options?: ExportOptions): AsyncGenerator<BillingRow> {
    yield* await requireLedger(this.#parts.ledger).export(options)
  }

  /**
   * Ends the tenant's running periods in the ledger, and returns the rows for a final invoice.
   *
   * @example
   * const rows = await quotas.closePeriod(tenant)
   */
  async closePeriod(tenant: TenantLike): Promise<BillingRow[]> {
    return requireLedger(this.#parts.ledger).closePeriod(tenant)
  }

  /**
   * For tests: counts in memory, with a clock to move, until `restore()`.
   *
   * @example
   * using fake = quotas.fake()
   * fake.advance('1 day')
   */
  fake(): QuotaFake {
    return new QuotaFake(this.#runtime)
  }

  /**
   * Ends `fake()`.
   *
   * @example
   * group.each.teardown(() => quotas.restore())
   */
  restore(): void {
    this.#runtime.restore()
  }

  get #parts(): Components {
    return this.#runtime.current
  }

  #usageOrThrow = (result: AdmissionResult): MaybePromise<number> => {
    if (!result.allowed) throw createRefusal(result, this.#parts.refusalStyle)
    const { delay } = result
    return delay ? wait(delay).then(() => firstUsage(result)) : firstUsage(result)
  }

  #chargeOne(
    method: Method,
    enforcement: QuotaRequest['enforcement'],
    tenant: Who,
    quota: unknown,
    amount: unknown,
    options: ConsumeOptions | undefined,
    finish: (result: AdmissionResult) => MaybePromise<number>
  ): Promise<number> {
    const { admission, plans } = this.#parts
    try {
      checkOptions(method, options)
      const amounts = [requestedAmount(plans, quota, amount)]
      const request = new QuotaRequest(method, enforcement, tenant, amounts, options)
      if (!mayWait(options)) return admission.decide(request, finish)
      // It has sat out any delay already.
      return this.#parts.waiting
        .decide(request)
        .then((result) => (result.allowed ? firstUsage(result) : finish(result)))
    } catch (error) {
      return Promise.reject(error)
    }
  }

  async #decide(
    method: Method,
    enforcement: QuotaRequest['enforcement'],
    tenant: Who,
    charges: unknown,
    options: WriteOptions | undefined
  ): Promise<Decision> {
    const { admission, plans } = this.#parts
    checkOptions(method, options)
    const amounts = requestedAmounts(plans, charges)
    const request = new QuotaRequest(method, enforcement, tenant, amounts, options)
    return admission.decide(request, toDecision)
  }

  /** Nothing for an id of release 0.1 that is too old to settle. */
  async #receipt(kind: ReceiptKind, id: unknown): Promise<Receipt | undefined> {
    const { upgrade, receipts } = this.#parts
    return upgrade.isOldId(kind, id) ? upgrade.readOldId(kind, id) : receipts.decode(kind, id)
  }
}
