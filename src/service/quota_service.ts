import { checkOptions } from '../core/method_options.js'
import type {
  ActorOptions,
  Amount,
  CommitOptions,
  FeatureName,
  ForgetOptions,
  Grant,
  GrantOptions,
  HistoryOptions,
  HistoryPoint,
  Limit,
  Override,
  OverrideOptions,
  QuotaName,
  ReadOptions,
  Snapshot,
  TenantLike,
} from '../core/types.js'
import { requireDeliveries } from '../delivery/deliveries.js'
import type { DeliverySummary } from '../delivery/types.js'
import type { BillingRow, ExportOptions } from '../ledger/billing_export.js'
import { requireLedger } from '../ledger/require_ledger.js'
import { listGrants } from '../usage/grant_list.js'
import { ChargingService, type Who } from './charging_service.js'
import type { Components } from './compose.js'
import { QuotaFake } from './quota_fake.js'
import type { Runtime } from './runtime.js'

/** Plan quotas, rate limits and usage. Pass `null` as the tenant for a quota that needs none. */
export class QuotaService extends ChargingService {
  #runtime: Runtime

  constructor(runtime: Runtime) {
    super(runtime)
    this.#runtime = runtime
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
   * Erases a tenant, or some of its subjects, from the store and the ledger. Unbilled usage stops it.
   *
   * @example
   * await quotas.forget(tenant, { subjects: { user: user.id } })
   */
  forget(tenant: Who, options?: ForgetOptions): Promise<void> {
    return this.#parts.erasure.forget(tenant, options)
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
   * for await (const row of quotas.exportUsage({ since: lastRun })) await saveIfNew(row)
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
   * Sends what is due to the ledger's destinations now, as each process does every minute.
   *
   * @example
   * const { sent, retrying, setAside } = await quotas.deliver()
   */
  async deliver(): Promise<DeliverySummary> {
    requireLedger(this.#parts.ledger)
    return requireDeliveries(this.#parts.deliveries).deliver()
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
}
