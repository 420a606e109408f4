import { LATE_COMMIT } from '../counters/operations.js'
import type { Engine } from '../engine.js'
import { invalidArgument, show } from '../errors.js'
import { refusalOf } from '../http/refusal.js'
import { DURATION, durationOf } from '../plans/values.js'
import type { Charges, Duration, Reservation, ReserveOptions } from '../types.js'
import { Call, wantsOf } from './call.js'
import type { Ruling } from './ruling.js'
import type { Ticket } from './ticket.js'

export const DEFAULT_LEASE = 60_000

export function leaseOf(value: unknown): number {
  const lease = durationOf(value)
  if (!lease) throw invalidArgument(`A lease must be ${DURATION}, not ${show(value)}`)
  return lease
}

/** Renews a lease until the returned function is called. A renewal that fails is tried again. */
export function keepAlive(renew: () => Promise<unknown>, lease: number): () => void {
  const every = Math.min(lease / 3, 2 ** 31 - 1)
  const timer = setInterval(() => renew().catch(() => {}), every).unref()
  return () => clearInterval(timer)
}

/** A reservation in the process that made it. */
class HeldReservation implements Reservation {
  declare id: string
  expiresAt: Date

  #engine: Engine
  #tenant: unknown
  #ticket: Ticket
  #replayed: boolean
  #lease: number
  #id: string | undefined
  #settled = false

  /** Until it is read, nobody else can settle this reservation. */
  static #lazyId: PropertyDescriptor = {
    enumerable: true,
    get(this: HeldReservation): string {
      return (this.#id ??= this.#engine.tickets.encode('reservation', this.#ticket))
    },
  }

  constructor(engine: Engine, tenant: unknown, ruling: Ruling, lease: number) {
    Object.defineProperty(this, 'id', HeldReservation.#lazyId)
    this.expiresAt = new Date(ruling.at + lease)
    this.#engine = engine
    this.#tenant = tenant
    this.#ticket = ruling.ticket
    this.#replayed = ruling.replayed
    this.#lease = lease
  }

  commit = (actual: Charges = {}): Promise<boolean> =>
    this.#once(({ settlement, plans, gateway }) => {
      // An attempt that overlapped this one may have released the lease, but this work was done.
      const alone = this.#ticket.key ? this.#replayed : this.#id === undefined
      const unsettled = alone && gateway.clock.now() < this.expiresAt.getTime() + LATE_COMMIT
      return settlement.commit(this.#ticket, 'public', wantsOf(plans, actual), {
        tenant: this.#tenant,
        unsettled,
      })
    })

  release = (): Promise<boolean> =>
    this.#once(({ settlement }) => settlement.release(this.#ticket, 'public'))

  extend = async (lease: Duration): Promise<boolean> => this.#extend(leaseOf(lease), false)

  /** Extends the lease, or takes it again if it has lapsed. Throws if it no longer fits. */
  renew(): Promise<boolean> {
    return this.#extend(this.#lease, true)
  }

  /** Renews the lease until the returned function is called. */
  keepAlive(): () => void {
    return keepAlive(() => this.renew(), this.#lease)
  }

  async #extend(lease: number, revive: boolean): Promise<boolean> {
    if (this.#settled) return false
    const until = await this.#engine.settlement.extend(this.#ticket, lease, revive)
    if (until) this.expiresAt = new Date(until)
    return until !== undefined
  }

  /** Known here, a second settlement is refused even while the store is away. */
  async #once(settle: (engine: Engine) => Promise<boolean>): Promise<boolean> {
    if (this.#settled) return false
    this.#settled = true
    try {
      return await settle(this.#engine)
    } catch (error) {
      this.#settled = false
      throw error
    }
  }
}

/** A retried job gets the first attempt's reservation, which may have lapsed with its worker. */
export async function reserve(
  engine: Engine,
  tenant: unknown,
  charges: Charges,
  options?: ReserveOptions
): Promise<HeldReservation> {
  const lease = leaseOf(options?.lease ?? DEFAULT_LEASE)
  const call = new Call('reserve', 'enforce', tenant, wantsOf(engine.plans, charges), options)
  call.lease = lease
  call.reserves = true
  const ruling = await engine.admission.decide(call)
  if (!ruling.allowed) throw refusalOf(ruling, engine.settings)

  const reservation = new HeldReservation(engine, tenant, ruling, lease)
  if (ruling.replayed && ruling.at + lease <= engine.gateway.clock.now()) await reservation.renew()
  return reservation
}
