import { LATE_COMMIT } from '../core/counters/leases.js'
import { checkOptions } from '../core/method_options.js'
import type {
  Charges,
  CommitOptions,
  Duration,
  Reservation,
  ReserveOptions,
} from '../core/types.js'
import type { Admission } from './admission.js'
import type { AdmissionResult } from './admission_result.js'
import { CREATE_ID, defineLazyId } from './lazy_id.js'
import { DEFAULT_LEASE, keepAlive, parseLease, type Leases } from './leases.js'
import type { UsageParts } from './parts.js'
import { QuotaRequest, requestedAmounts } from './quota_request.js'
import type { Receipt } from './receipts.js'
import { createRefusal } from './refusal.js'
import { mayWait } from './waiting/options.js'
import type { Waiting } from './waiting/waiting.js'

type Parts = Pick<UsageParts, 'plans' | 'receipts' | 'clock' | 'refusalStyle'> & {
  admission: Admission
  leases: Leases
  waiting: Waiting
}

/** A reservation in the process that made it. */
class HeldReservation implements Reservation {
  declare id: string
  expiresAt: Date

  #parts: Parts
  #tenant: unknown
  #receipt: Receipt
  #replayed: boolean
  #lease: number
  /** Until the id has been read, nobody else can settle this reservation. */
  #id: string | undefined
  #settled = false

  constructor(parts: Parts, tenant: unknown, result: AdmissionResult, lease: number) {
    defineLazyId(this)
    this.expiresAt = new Date(result.at + lease)
    this.#parts = parts
    this.#tenant = tenant
    this.#receipt = result.receipt
    this.#replayed = result.replayed
    this.#lease = lease
  }

  commit = (actual: Charges = {}, options?: CommitOptions): Promise<boolean> =>
    this.#settleOnce(({ leases, plans, clock }) => {
      checkOptions('commit', options)
      // An attempt that overlapped this one may have released the lease, but this work was done.
      const alone = this.#receipt.key ? this.#replayed : this.#id === undefined
      const unsettled = alone && clock.now() < this.expiresAt.getTime() + LATE_COMMIT
      const amounts = requestedAmounts(plans, actual)
      return leases.commit(this.#receipt, 'anyone', amounts, {
        dimensions: options?.dimensions,
        tenant: this.#tenant,
        unsettled,
      })
    })

  release = (): Promise<boolean> =>
    this.#settleOnce(({ leases }) => leases.release(this.#receipt, 'anyone'))

  extend = async (lease: Duration): Promise<boolean> => this.#extend(parseLease(lease), false)

  /** Extends the lease, or takes it again if it has lapsed. Throws if it no longer fits. */
  renew(): Promise<boolean> {
    return this.#extend(this.#lease, true)
  }

  /** Renews the lease until the returned function is called. */
  keepAlive(): () => void {
    return keepAlive(() => this.renew(), this.#lease)
  }

  [CREATE_ID](): string {
    return (this.#id ??= this.#parts.receipts.encode('reservation', this.#receipt))
  }

  async #extend(lease: number, revive: boolean): Promise<boolean> {
    if (this.#settled) return false
    const until = await this.#parts.leases.extend(this.#receipt, lease, revive)
    if (until) this.expiresAt = new Date(until)
    return until !== undefined
  }

  /** Remembering it here refuses a second settlement even while the store is unreachable. */
  async #settleOnce(settle: (parts: Parts) => Promise<boolean>): Promise<boolean> {
    if (this.#settled) return false
    this.#settled = true
    this.#receipt.isPrivate = !this.#receipt.key && this.#id === undefined
    try {
      return await settle(this.#parts)
    } catch (error) {
      this.#settled = this.#receipt.isPrivate = false
      throw error
    }
  }
}

export async function reserve(
  parts: Parts,
  tenant: unknown,
  charges: Charges,
  options?: ReserveOptions
): Promise<HeldReservation> {
  checkOptions('reserve', options)
  const lease = parseLease(options?.lease ?? DEFAULT_LEASE)
  const amounts = requestedAmounts(parts.plans, charges)
  const request = new QuotaRequest('reserve', 'enforce', tenant, amounts, options)
  request.lease = lease
  request.reserves = true
  const result = await (mayWait(options)
    ? parts.waiting.decide(request)
    : parts.admission.decide(request))
  if (!result.allowed) throw createRefusal(result, parts.refusalStyle)

  const reservation = new HeldReservation(parts, tenant, result, lease)
  // A retried job gets the first attempt's reservation, which may have lapsed with its worker.
  if (result.replayed && result.at + lease <= parts.clock.now()) await reservation.renew()
  return reservation
}
