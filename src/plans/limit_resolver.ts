import { QuotaError, show } from '../core/errors.js'
import { parseSubscription } from '../core/parsers/billing_period.js'
import type { Reporter } from '../core/reporter.js'
import type { AnyTenant, MaybePromise } from '../core/types.js'
import type { Subscription } from '../core/windows/billing.js'
import { Allowance } from './allowance.js'
import type { Terms } from './modes.js'
import type { Plan, Plans } from './plans.js'
import { parseLimit, type Quota } from './quota.js'

/** The app's functions under `plans` in the config. What they return is checked here. */
export type PlanHooks = {
  getPlan?(tenant: AnyTenant): unknown
  getLimits?(tenant: AnyTenant, subjects: object): unknown
  getBillingPeriod?(tenant: AnyTenant): unknown
}

/** What applies to one tenant now: its plan, its own limits and its subscription. */
export type Entitlement = Plan & { overrides?: Map<string, Terms>; subscription?: Subscription }

const MOST_WARNINGS = 10_000

function followsSubscription({ traits, shared }: Quota): boolean {
  return !!traits.followsSubscription && !shared
}

function invalidLimits(fix: string): Error {
  return new QuotaError('E_INVALID_LIMIT', `"plans.getLimits" returned a wrong value: ${fix}`)
}

/** From a tenant to its limits. A result is a promise only if the app has to be waited for. */
export class LimitResolver {
  #plans: Plans
  #hooks: PlanHooks
  #logger: Reporter['logger']
  #warned = new Set<string>()

  constructor(plans: Plans, hooks: PlanHooks, logger: Reporter['logger']) {
    this.#plans = plans
    this.#hooks = hooks
    this.#logger = logger
  }

  plan(tenant: unknown): MaybePromise<Plan> {
    const { planNamed } = this.#plans
    const name = tenant && this.#hooks.getPlan?.(tenant as AnyTenant)
    return name && typeof name === 'object'
      ? Promise.resolve(name).then(planNamed)
      : planNamed(name)
  }

  /** Asks the app only for what these quotas need. `plan` is given if it is known already. */
  resolve(
    tenant: unknown,
    items: { quota: Quota }[],
    subjects?: object,
    plan: MaybePromise<Plan> = this.plan(tenant)
  ): MaybePromise<Entitlement> {
    const { getLimits, getBillingPeriod } = this.#hooks
    const needsPeriod = !!getBillingPeriod && items.some(({ quota }) => followsSubscription(quota))
    const needsLimits = !!getLimits && items.some(({ quota }) => !quota.shared)
    if (!tenant || !(needsLimits || needsPeriod)) return plan
    return this.#customize(plan, tenant as AnyTenant, subjects ?? {}, needsPeriod)
  }

  allowance({ allowances, overrides, subscription }: Entitlement, quota: Quota): Allowance {
    const standard = allowances.get(quota.name)!
    const terms = overrides?.get(quota.name)
    if (subscription && followsSubscription(quota)) {
      return new Allowance(quota, { ...(terms ?? standard.terms), schedule: subscription })
    }
    return terms ? this.#plans.allowanceWith(quota, terms) : standard
  }

  async #customize(
    pending: MaybePromise<Plan>,
    tenant: AnyTenant,
    subjects: object,
    needsPeriod: boolean
  ): Promise<Entitlement> {
    const { getLimits, getBillingPeriod } = this.#hooks
    const plan = await pending
    return {
      name: plan.name,
      features: plan.features,
      allowances: plan.allowances,
      overrides: getLimits && this.#parseOverrides(plan, await getLimits(tenant, subjects)),
      subscription: needsPeriod ? parseSubscription(await getBillingPeriod!(tenant)) : undefined,
    }
  }

  #parseOverrides(plan: Plan, limits: unknown): Map<string, Terms> | undefined {
    if (limits === null || limits === undefined) return
    if (typeof limits !== 'object' || Symbol.iterator in limits) {
      throw invalidLimits(`give an object of limits by quota name, not ${show(limits)}`)
    }

    const overrides = new Map<string, Terms>()
    for (const [name, value] of Object.entries(limits)) {
      const standard = plan.allowances.get(name)
      // The app's tables may still name a quota that a deploy has removed.
      if (!standard) this.#warnOnce(name)
      if (!standard || value === undefined) continue
      const { quota, terms } = standard
      if (quota.shared)
        throw invalidLimits(`"${name}" counts across tenants, and has its own limit`)
      const fail = (fix: string): Error => invalidLimits(`for "${name}", ${fix}`)
      overrides.set(name, parseLimit(value, quota, fail, terms.grace))
    }
    return overrides
  }

  #warnOnce(name: string): void {
    if (this.#warned.has(name) || this.#warned.size >= MOST_WARNINGS) return
    this.#warned.add(name)
    this.#logger.warn(`"plans.getLimits" names ${show(name)}, which is not a quota. It is ignored`)
  }
}
