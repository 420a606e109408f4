import { QuotaError, quoteAll, show } from '../core/errors.js'
import { matchName } from '../core/input.js'
import { Allowance } from './allowance.js'
import type { Terms } from './modes.js'
import type { Quota } from './quota.js'

export type Plan = {
  name: string
  features: Set<string>
  allowances: Map<string, Allowance>
  /** It comes from the app's tables, so the config need not know its features. */
  isWhole?: true
}

const MOST_CACHED = 10_000

/** The quotas and plans of the config, by name. */
export class Plans {
  readonly quotas: Map<string, Quota>
  readonly plans: Map<string, Plan>
  readonly defaultPlan: Plan
  /** For a plan that gives a quota no limit. */
  readonly defaults: Map<string, Allowance>
  #allowances = new Map<string, Allowance>()

  constructor(
    quotas: Map<string, Quota>,
    plans: Map<string, Plan>,
    defaultPlan: string,
    defaults: Map<string, Allowance>
  ) {
    this.defaults = defaults
    this.quotas = quotas
    this.plans = plans
    this.defaultPlan = plans.get(defaultPlan)!
  }

  quota(name: unknown): Quota {
    const quota = this.quotas.get(name as string)
    if (quota) return quota
    const message = `Unknown quota ${show(name)}. The config has ${quoteAll(this.quotas.keys())}`
    throw new QuotaError('E_UNKNOWN_QUOTA', message)
  }

  /** Takes a name that `plans.getPlan` returned. */
  planNamed(name: unknown): Plan {
    if (name === null || name === undefined) return this.defaultPlan
    const plan =
      this.plans.get(name as string) ?? this.plans.get(matchName(name, this.plans.keys())!)
    if (plan) return plan
    throw new QuotaError(
      'E_UNKNOWN_PLAN',
      `"plans.getPlan" returned ${show(name)}. The config has ${quoteAll(this.plans.keys())}`
    )
  }

  hasFeature(plan: Plan, feature: string): boolean {
    if (plan.features.has(feature)) return true
    if (plan.isWhole) return false
    const known = new Set([...this.plans.values()].flatMap(({ features }) => [...features]))
    if (known.has(feature)) return false
    const message = `Unknown feature ${show(feature)}. The plans have ${quoteAll(known)}`
    throw new QuotaError('E_UNKNOWN_FEATURE', message)
  }

  /** Equal terms give the same allowance, so that a batch carries their rule once. */
  allowanceWith(quota: Quota, terms: Terms): Allowance {
    if (terms.schedule || quota !== this.quotas.get(quota.name)) return new Allowance(quota, terms)
    const key = `${terms.limit} ${terms.grace} ${terms.rate} ${quota.name}`
    let allowance = this.#allowances.get(key)
    if (!allowance) {
      if (this.#allowances.size >= MOST_CACHED) this.#allowances.clear()
      this.#allowances.set(key, (allowance = new Allowance(quota, terms)))
    }
    return allowance
  }
}
