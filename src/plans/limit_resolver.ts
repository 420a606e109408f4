import { parseSubscription } from '../core/parsers/billing_period.js'
import type { Reporter } from '../core/reporter.js'
import type { AnyTenant, MaybePromise } from '../core/types.js'
import type { Subscription } from '../core/windows/billing.js'
import { Allowance } from './allowance.js'
import { AppLimits, invalidLimits } from './app_limits.js'
import { HookMemo } from './hook_memo.js'
import type { Plan, Plans } from './plans.js'
import type { Quota } from './quota.js'

/** The app's functions under `plans` in the config. What they return is checked here. */
export type PlanHooks = {
  getPlan?(tenant: AnyTenant): unknown
  getLimits?(tenant: AnyTenant, subjects: object): unknown
  getBillingPeriod?(tenant: AnyTenant): unknown
}

/** Lays a call's stored overrides over an allowance. */
export type Overlay = (base: Allowance) => Allowance

/** The overrides in the store, as this process knows them. */
export interface StoredLimits {
  /** A promise only if they have to be read first. */
  ready(): Promise<void> | undefined
  /** Nothing if no override can apply. */
  overlay(tenant: unknown, subjects: object | undefined): Overlay | undefined
}

type OwnLimits = Map<string, Allowance> | undefined

/** A plan that was found for one request also keeps what the other hooks answer. */
type RequestPlan = Plan & { memo?: HookMemo }

/** What applies to one tenant now: its plan, its own limits, its overrides and its subscription. */
export type Entitlement = Plan & { own?: OwnLimits; overlay?: Overlay; subscription?: Subscription }

function followsSubscription({ traits, shared }: Quota): boolean {
  return !!traits.followsSubscription && !shared
}

/** Names each field, because a spread is several times slower. */
function withOverlay(entitlement: Entitlement, overlay: Overlay): Entitlement {
  const { name, features, allowances, isWhole, own, subscription } = entitlement
  return { name, features, allowances, isWhole, own, subscription, overlay }
}

/** From a tenant to its limits. A result is a promise only if something has to be waited for. */
export class LimitResolver {
  #plans: Plans
  #hooks: PlanHooks
  #stored: StoredLimits
  #appLimits: AppLimits

  constructor(plans: Plans, hooks: PlanHooks, stored: StoredLimits, logger: Reporter['logger']) {
    this.#plans = plans
    this.#hooks = hooks
    this.#stored = stored
    this.#appLimits = new AppLimits(plans, logger)
  }

  plan(tenant: unknown): MaybePromise<Plan> {
    const given = tenant && this.#hooks.getPlan?.(tenant as AnyTenant)
    return given && typeof given === 'object' && 'then' in given
      ? Promise.resolve(given).then(this.#toPlan)
      : this.#toPlan(given)
  }

  /** Pass the result to `resolve`, and each hook is asked only once. */
  async planForRequest(tenant: unknown): Promise<Plan> {
    const plan = await this.plan(tenant)
    const { getLimits, getBillingPeriod } = this.#hooks
    return getLimits || getBillingPeriod ? ({ ...plan, memo: new HookMemo() } as Plan) : plan
  }

  /** Asks the app only for what these quotas need. `plan` is given if it is known already. */
  resolve(
    tenant: unknown,
    items: { quota: Quota }[],
    subjects?: object,
    plan: MaybePromise<Plan> = this.plan(tenant)
  ): MaybePromise<Entitlement> {
    if (items.length === 0) return plan
    const { getLimits, getBillingPeriod } = this.#hooks
    const needsPeriod = !!getBillingPeriod && items.some(({ quota }) => followsSubscription(quota))
    const needsLimits = !!getLimits && items.some(({ quota }) => !quota.shared)
    const found =
      tenant && (needsLimits || needsPeriod)
        ? this.#customize(plan, tenant as AnyTenant, subjects ?? {}, needsPeriod)
        : plan

    const loading = this.#stored.ready()
    if (!loading) return this.#withOverrides(found, tenant, subjects)
    return Promise.all([found, loading]).then(([one]) => this.#withOverrides(one, tenant, subjects))
  }

  /** The stored overrides alone, which need only the tenant's id. */
  async overlay(tenant: { id: unknown }, subjects: object): Promise<Overlay | undefined> {
    await this.#stored.ready()
    return this.#stored.overlay(tenant, subjects)
  }

  allowance(entitlement: Entitlement, quota: Quota): Allowance {
    const { allowances, own, overlay, subscription } = entitlement
    const base = own?.get(quota.name) ?? allowances.get(quota.name)
    // Only this quota fails, since a deploy can add one before the app's tables have it.
    if (!base) {
      const fix = `give it one (0 or Infinity will do), or set "quotas.${quota.name}.limit"`
      const lack = `the plan "${entitlement.name}" has no limit for "${quota.name}"`
      throw invalidLimits('getPlan', `${lack}: ${fix}`)
    }
    const allowance = overlay ? overlay(base) : base
    if (!subscription || !followsSubscription(quota)) return allowance
    return new Allowance(quota, { ...allowance.terms, schedule: subscription })
  }

  #toPlan = (given: unknown): Plan =>
    given && typeof given === 'object'
      ? this.#appLimits.wholePlan(given)
      : this.#plans.planNamed(given)

  #withOverrides(
    found: MaybePromise<Entitlement>,
    tenant: unknown,
    subjects: object | undefined
  ): MaybePromise<Entitlement> {
    const overlay = this.#stored.overlay(tenant, subjects)
    if (!overlay) return found
    if (!(found instanceof Promise)) return withOverlay(found, overlay)
    return found.then((entitlement) => withOverlay(entitlement, overlay))
  }

  async #customize(
    pending: MaybePromise<RequestPlan>,
    tenant: AnyTenant,
    subjects: object,
    needsPeriod: boolean
  ): Promise<Entitlement> {
    const { getLimits, getBillingPeriod } = this.#hooks
    const plan = await pending
    const { name, features, allowances, isWhole, memo } = plan
    let own: OwnLimits
    let subscription: Subscription | undefined
    if (getLimits) {
      const limits = await (memo
        ? memo.limits(tenant, subjects, getLimits)
        : getLimits(tenant, subjects))
      if (limits !== null && limits !== undefined)
        own = this.#appLimits.limits('getLimits', limits, plan)
    }
    if (needsPeriod) {
      const period = memo ? memo.period(tenant, getBillingPeriod!) : getBillingPeriod!(tenant)
      subscription = parseSubscription(await period)
    }
    return { name, features, allowances, isWhole, own, subscription }
  }
}
