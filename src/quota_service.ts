import { setTimeout as sleep } from 'node:timers/promises'
import { Call, wantOf, wantsOf } from './accounting/call.js'
import { leaseOf, reserve } from './accounting/reservation.js'
import type { Ruling } from './accounting/ruling.js'
import type { Ticket, TicketKind } from './accounting/ticket.js'
import type { Engine } from './engine.js'
import { invalidArgument } from './errors.js'
import { refusalOf } from './http/refusal.js'
import { requireLedger } from './ledger/require_ledger.js'
import type { BillingRow, ExportOptions } from './ledger/billing_export.js'
import { QuotaFake } from './testing/quota_fake.js'
import type {
  ActorOptions,
  Amount,
  Charges,
  Decision,
  Duration,
  FeatureName,
  GrantOptions,
  HistoryOptions,
  HistoryPoint,
  QuotaName,
  ReadOptions,
  Reservation,
  ReserveOptions,
  Snapshot,
  TenantLike,
  WriteOptions,
} from './types.js'

type Who = TenantLike | null

function usageOf({ readings }: Ruling): number {
  return readings[0]?.used ?? 0
}

/** For the package's own middleware, routes and commands. */
export let engineOf: (service: QuotaService) => Engine

/** Plan quotas, rate limits and usage. Pass `null` as the tenant for a quota that needs none. */
export class QuotaService {
  #engine: Engine
  #real: Engine

  static {
    engineOf = (service) => service.#engine
  }

  constructor(engine: Engine) {
    this.#engine = this.#real = engine
  }

  /** Charges a quota and returns its new usage. Throws `QuotaExceededException` if it does not fit. */
  consume(
    tenant: Who,
    quota: QuotaName,
    amount: Amount = 1,
    options?: WriteOptions
  ): Promise<number> {
    return this.#decideOne('consume', 'enforce', tenant, quota, amount, options).then(
      this.#admittedUsage
    )
  }

  /** Records usage, past the limit if need be, and returns the new total. */
  track(
    tenant: Who,
    quota: QuotaName,
    amount: Amount = 1,
    options?: WriteOptions
  ): Promise<number> {
    return this.#decideOne('track', 'force', tenant, quota, amount, options).then(usageOf)
  }

  /** Charges several quotas, all or none. A refusal is a result, not an exception. */
  async attempt(tenant: Who, charges: Charges, options?: WriteOptions): Promise<Decision> {
    const ruling = await this.#decide('attempt', 'enforce', tenant, charges, options)
    return ruling.decision
  }

  /** The decision that `attempt` would give. Writes nothing. */
  async check(tenant: Who, charges: Charges, options?: ReadOptions): Promise<Decision> {
    const ruling = await this.#decide('check', 'check', tenant, charges, options)
    return ruling.decision
  }

  /** Gives an admitted decision back to the window it was charged in. `false` if that was done. */
  async refund(decision: Pick<Decision, 'id'> | string, options?: ActorOptions): Promise<boolean> {
    const { settlement } = this.#engine
    const ticket = await this.#ticket('decision', Object(decision).id ?? decision)
    return !!ticket && settlement.refund(ticket, 'public', options?.actor ?? '')
  }

  /** Holds capacity until it is committed or released, or its lease ends. Throws like `consume`. */
  reserve(tenant: Who, charges: Charges, options?: ReserveOptions): Promise<Reservation> {
    return reserve(this.#engine, tenant, charges, options)
  }

  /** Runs `work` under a lease that is renewed meanwhile. Commits after it, or releases if it throws. */
  async withReservation<T>(
    tenant: Who,
    charges: Charges,
    work: (reservation: Reservation) => T | Promise<T>,
    options?: ReserveOptions
  ): Promise<T> {
    const reservation = await reserve(this.#engine, tenant, charges, options)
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

  /** Records a reservation's real cost, from any process. `false` if it was settled already. */
  async commit(id: string, actual: Charges = {}): Promise<boolean> {
    const { settlement, plans } = this.#engine
    const ticket = await this.#ticket('reservation', id)
    return !!ticket && settlement.commit(ticket, 'public', wantsOf(plans, actual, ticket.removed))
  }

  /** Ends a reservation with nothing charged. `false` if it was settled already. */
  async release(id: string): Promise<boolean> {
    const { settlement } = this.#engine
    const ticket = await this.#ticket('reservation', id)
    return !!ticket && settlement.release(ticket, 'public')
  }

  /** Ends the lease this long from now. `false` if it has ended already. */
  async extend(id: string, lease: Duration): Promise<boolean> {
    const { settlement } = this.#engine
    const ticket = await this.#ticket('reservation', id)
    return !!ticket && (await settlement.extend(ticket, leaseOf(lease))) !== undefined
  }

  /** Sets a snapshot, or corrects the usage of a window: the difference is usage, up or down. */
  setUsage(
    tenant: Who,
    quota: QuotaName,
    value: Amount,
    options?: ReadOptions & ActorOptions
  ): Promise<number> {
    return this.#engine.adjustments.setUsage(tenant, quota, value, options)
  }

  /** Lowers a snapshot, never below 0, and returns the new usage. */
  async free(
    tenant: Who,
    quota: QuotaName,
    amount: Amount = 1,
    options?: WriteOptions
  ): Promise<number> {
    const { declared, mode } = this.#engine.plans.quota(quota)
    if (declared && mode !== 'snapshot') {
      throw invalidArgument(`Only a snapshot can be freed, and "${quota}" is ${mode}: use refund`)
    }
    const more = { frees: true, policy: 'fail-closed' } as const
    const ruling = await this.#decide('free', 'force', tenant, { [quota]: amount }, options, more)
    return usageOf(ruling)
  }

  /** What counts against the limit now. For a concurrency quota, the operations in flight. */
  async getUsage(tenant: Who, quota: QuotaName, options?: ReadOptions): Promise<number> {
    const { reader, plans } = this.#engine
    const { usage } = await reader.read('getUsage', tenant, [plans.quota(quota)], options)
    return Object.values(usage)[0] ?? 0
  }

  /** The plan's limit, or what `plans.getLimits` lays over it. */
  async getLimit(tenant: Who, quota: QuotaName, options?: ReadOptions): Promise<number> {
    const { reader, plans } = this.#engine
    const entitlement = await reader.entitlement(tenant, [plans.quota(quota)], options)
    return plans.allowance(entitlement, plans.quota(quota)).terms.limit
  }

  /** The tenant's plan, limits and usage, with those of the subjects passed, in one round trip. */
  snapshot(tenant: Who, options?: ReadOptions): Promise<Snapshot> {
    const { reader } = this.#engine
    return reader.read('snapshot', tenant, reader.covered(tenant, options), options)
  }

  /** Whether the tenant's plan lists the feature. */
  async hasFeature(tenant: TenantLike, feature: FeatureName): Promise<boolean> {
    const { reader, plans } = this.#engine
    return plans.hasFeature(await reader.entitlement(tenant, []), feature)
  }

  /** Zeroes one quota or all of the tenant's, and lifts blocks. Credits and history stay. */
  reset(tenant: Who, quota?: QuotaName, options?: ReadOptions & ActorOptions): Promise<void> {
    return this.#engine.adjustments.reset(tenant, quota, options)
  }

  /**
   * Records the tenant's present limits and period, and charges nothing. Call it when a subscription
   * changes: a higher limit forgives the overage that now fits.
   */
  refresh(tenant: TenantLike): Promise<void> {
    return this.#engine.adjustments.refresh(tenant)
  }

  /** Adds credits, spent once the plan's allowance is. `false` if this id was granted before. */
  grant(
    tenant: TenantLike,
    quota: QuotaName,
    amount: Amount,
    options: GrantOptions
  ): Promise<boolean> {
    return this.#engine.adjustments.grant(tenant, quota, amount, options)
  }

  /** Withdraws what is left of a grant. `false` if it is unknown or was revoked before. */
  revoke(
    tenant: TenantLike,
    quota: QuotaName,
    id: string | number,
    options?: ActorOptions
  ): Promise<boolean> {
    return this.#engine.adjustments.revoke(tenant, quota, { ...options, id })
  }

  /** Usage by UTC hour, day or month, from the ledger. */
  async history(
    tenant: TenantLike,
    quota: QuotaName,
    options: HistoryOptions
  ): Promise<HistoryPoint[]> {
    return requireLedger(this.#engine).history(tenant, quota, options)
  }

  /** Usage and overage of closed periods, from the ledger. A row never changes once it is given. */
  async *exportUsage(options?: ExportOptions): AsyncGenerator<BillingRow> {
    yield* await requireLedger(this.#engine).export(options)
  }

  /** Ends the tenant's running periods in the ledger, and returns their rows for a final invoice. */
  async closePeriod(tenant: TenantLike): Promise<BillingRow[]> {
    return requireLedger(this.#engine).closePeriod(tenant)
  }

  /** For tests: counts in memory, with a clock to move, until `restore()`. */
  fake(): QuotaFake {
    this.restore()
    return new QuotaFake(
      this.#real,
      (engine) => (this.#engine = engine),
      () => this.restore()
    )
  }

  /** Ends `fake()`. */
  restore(): void {
    if (this.#engine !== this.#real) this.#engine.discard()
    this.#engine = this.#real
  }

  #admittedUsage = (ruling: Ruling): number | Promise<number> => {
    if (!ruling.allowed) throw refusalOf(ruling, this.#engine.settings)
    const { delay } = ruling
    return delay ? sleep(delay, usageOf(ruling)) : usageOf(ruling)
  }

  /** Not async, which spares the busiest calls a frame. */
  #decideOne(
    operation: string,
    mode: Call['mode'],
    tenant: Who,
    quota: unknown,
    amount: unknown,
    options: WriteOptions | undefined
  ): Promise<Ruling> {
    const { admission, plans } = this.#engine
    try {
      return admission.decide(
        new Call(operation, mode, tenant, [wantOf(plans, quota, amount)], options)
      )
    } catch (error) {
      return Promise.reject(error)
    }
  }

  #decide(
    operation: string,
    mode: Call['mode'],
    tenant: Who,
    charges: unknown,
    options: WriteOptions | undefined,
    more?: Partial<Call>
  ): Promise<Ruling> {
    const { admission, plans } = this.#engine
    const call = new Call(operation, mode, tenant, wantsOf(plans, charges), options)
    return admission.decide(more ? Object.assign(call, more) : call)
  }

  /** Nothing for an id of release 0.1 that is too old to settle. */
  async #ticket(kind: TicketKind, id: unknown): Promise<Ticket | undefined> {
    const { upgrade, tickets } = this.#engine
    return upgrade.isOldId(kind, id) ? upgrade.readOldId(kind, id) : tickets.decode(kind, id)
  }
}
