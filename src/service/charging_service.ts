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
  MaybePromise,
  QuotaName,
  Reservation,
  ReserveOptions,
  TenantLike,
  TrackOptions,
  WriteOptions,
} from '../core/types.js'
import { wait } from '../core/wait.js'
import type { AdmissionResult } from '../usage/admission_result.js'
import { parseLease } from '../usage/leases.js'
import { QuotaRequest, requestedAmount, requestedAmounts } from '../usage/quota_request.js'
import type { Receipt, ReceiptKind } from '../usage/receipts.js'
import { createRefusal } from '../usage/refusal.js'
import { reserve } from '../usage/reservation.js'
import { mayWait } from '../usage/waiting/options.js'
import type { Components } from './compose.js'
import type { Runtime } from './runtime.js'

export type Who = TenantLike | null

function firstUsage({ readings }: AdmissionResult): number {
  return readings[0]?.used ?? 0
}

function toDecision({ decision }: AdmissionResult): Decision {
  return decision
}

/** The methods of `QuotaService` that charge usage and settle it. */
export abstract class ChargingService {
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
