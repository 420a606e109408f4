import { QuotaError, listOf, show } from '../errors.js'
import type { AnyTenant, QuotasConfig } from '../types.js'
import { parseSchedule, type Schedule } from '../windows/billing.js'
import { Allowance } from './allowance.js'
import type { Terms } from './modes.js'
import { parseLimit, type Quota } from './quota.js'
import { matchName } from './values.js'

export type Plan = { name: string; features: Set<string>; allowances: Map<string, Allowance> }

/** What applies to one tenant at one moment: its plan, and what the app lays over it. */
export type Entitlement = Plan & { overrides?: Map<string, Terms>; schedule?: Schedule }

type Hooks = Pick<QuotasConfig['plans'], 'getPlan' | 'getLimits' | 'getBillingPeriod'>

const MOST_VARIANTS = 10_000

/** From a tenant to its plan, and from there to each quota's limit. */
export class Plans {
  readonly quotas: Map<string, Quota>
  readonly plans: Map<string, Plan>
  readonly defaultPlan: Plan
  /** Hears, once, of each name that `getLimits` gives and the config lacks. */
  onUnknownLimit: (name: string) => void = () => {}
  #unknown = new Set<string>()
  #hooks: Hooks
  #variants = new Map<string, Allowance>()

  constructor(quotas: Map<string, Quota>, plans: Map<string, Plan>, initial: string, hooks: Hooks) {
    this.quotas = quotas
    this.plans = plans
    this.defaultPlan = plans.get(initial)!
    this.#hooks = hooks
  }

  quota(name: unknown): Quota {
    const quota = this.quotas.get(name as string)
    if (quota) return quota
    const message = `Unknown quota ${show(name)}. The config has ${listOf(this.quotas.keys())}`
    throw new QuotaError('E_UNKNOWN_QUOTA', message)
  }

  /** Asks the app. The answer may be a promise, and goes to `planNamed`. */
  askPlan(tenant: AnyTenant | null): unknown {
    return tenant && this.#hooks.getPlan?.(tenant)
  }

  planNamed(name: unknown): Plan {
    if (name === null || name === undefined) return this.defaultPlan
    const plan =
      this.plans.get(name as string) ?? this.plans.get(matchName(name, this.plans.keys())!)
    if (plan) return plan
    throw new QuotaError(
      'E_UNKNOWN_PLAN',
      `"plans.getPlan" returned ${show(name)}. The config has ${listOf(this.plans.keys())}`
    )
  }

  hasFeature(plan: Plan, feature: string): boolean {
    if (plan.features.has(feature)) return true
    const known = new Set([...this.plans.values()].flatMap(({ features }) => [...features]))
    if (known.has(feature)) return false
    const message = `Unknown feature ${show(feature)}. The plans have ${listOf(known)}`
    throw new QuotaError('E_UNKNOWN_FEATURE', message)
  }

  /** Whether the plan alone does not settle this quota's limit and window. */
  isTailored(quota: Quota): boolean {
    if (quota.shared) return false
    const { getLimits, getBillingPeriod } = this.#hooks
    return !!getLimits || (!!getBillingPeriod && quota.mode === 'billing-period')
  }

  async tailor(
    plan: Plan,
    tenant: AnyTenant,
    subjects: object,
    billed: boolean
  ): Promise<Entitlement> {
    const { getLimits } = this.#hooks
    return {
      name: plan.name,
      features: plan.features,
      allowances: plan.allowances,
      overrides: getLimits && this.#parseOverrides(plan, await getLimits(tenant, subjects)),
      schedule: billed ? await this.scheduleOf(tenant) : undefined,
    }
  }

  async scheduleOf(tenant: AnyTenant): Promise<Schedule | undefined> {
    return parseSchedule(await this.#hooks.getBillingPeriod?.(tenant))
  }

  allowance({ allowances, overrides, schedule }: Entitlement, quota: Quota): Allowance {
    const standard = allowances.get(quota.name)!
    const terms = overrides?.get(quota.name)
    if (schedule && quota.mode === 'billing-period' && !quota.shared) {
      return new Allowance(quota, { ...(terms ?? standard.terms), schedule })
    }
    return terms ? this.variant(quota, terms) : standard
  }

  /** Equal terms give the same allowance, whose rule a batch then carries once. */
  variant(quota: Quota, terms: Terms): Allowance {
    if (terms.schedule || quota !== this.quotas.get(quota.name)) return new Allowance(quota, terms)
    const key = `${terms.limit} ${terms.grace} ${terms.rate} ${quota.name}`
    let allowance = this.#variants.get(key)
    if (!allowance) {
      if (this.#variants.size >= MOST_VARIANTS) this.#variants.clear()
      this.#variants.set(key, (allowance = new Allowance(quota, terms)))
    }
    return allowance
  }

  #parseOverrides(plan: Plan, limits: unknown): Map<string, Terms> | undefined {
    if (limits === null || limits === undefined) return
    const invalid = (mend: string): Error =>
      new QuotaError('E_INVALID_LIMIT', `"plans.getLimits" returned a wrong value: ${mend}`)
    if (typeof limits !== 'object' || Symbol.iterator in limits) {
      throw invalid(`give an object of limits by quota name, not ${show(limits)}`)
    }

    const overrides = new Map<string, Terms>()
    for (const [name, value] of Object.entries(limits)) {
      const standard = plan.allowances.get(name)
      // The app's tables may still name a quota that a deploy has removed.
      if (!standard) this.#reportUnknown(name)
      if (!standard || value === undefined) continue
      const { quota, terms } = standard
      if (quota.shared) throw invalid(`"${name}" counts across tenants, and has its own limit`)
      overrides.set(
        name,
        parseLimit(value, quota, (mend) => invalid(`for "${name}", ${mend}`), terms.grace)
      )
    }
    return overrides
  }

  #reportUnknown(name: string): void {
    if (this.#unknown.has(name) || this.#unknown.size >= MOST_VARIANTS) return
    this.#unknown.add(name)
    this.onUnknownLimit(name)
  }
}
