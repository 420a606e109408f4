import type { StoreClock } from '../client/store_clock.js'
import { idText } from '../core/input.js'
import { keyPart } from '../core/keys.js'
import type { AnyTenant } from '../core/types.js'
import type { Allowance } from '../plans/allowance.js'
import type { Overlay, StoredLimits } from '../plans/limit_resolver.js'
import type { Plans } from '../plans/plans.js'
import { subjectFor } from '../usage/subjects.js'
import type { Poller } from './poller.js'
import { isInForce, targetName, type StoredOverride } from './records.js'
import type { Replica } from './replica.js'
import { toTerms } from './stored_limit.js'

/** Finds the overrides that apply to a call, in this process's replica. */
export class OverrideLookup implements StoredLimits {
  #plans: Plans
  #replica: Replica
  #poller: Poller
  #clock: StoreClock
  #allowances = new WeakMap<StoredOverride, { base: Allowance; result: Allowance }>()

  constructor(plans: Plans, replica: Replica, poller: Poller, clock: StoreClock) {
    this.#plans = plans
    this.#replica = replica
    this.#poller = poller
    this.#clock = clock
  }

  ready(): Promise<void> | undefined {
    return this.#poller.ready()
  }

  overlay(tenant: unknown, subjects: object | undefined): Overlay | undefined {
    const { tenants } = this.#replica
    if (tenants.size === 0) return
    const id = idText((tenant as AnyTenant | null)?.id)
    const part = id === undefined ? '' : keyPart(id)
    if (!tenants.has(part) && !tenants.has('')) return

    return (base) => {
      const { quota } = base
      // Not looked up earlier, because a poll may have replaced the tenant's map since.
      const overrides = tenants.get(quota.shared ? '' : part)
      if (!overrides) return base
      const allowance = this.#lay(overrides.get(targetName(quota.name)), base)
      const given = quota.subject && idText(Reflect.get(subjects ?? {}, quota.subject))
      const subject = given && subjectFor(quota, subjects)
      if (!subject) return allowance
      return this.#lay(overrides.get(targetName(quota.name, quota.subject, subject)), allowance)
    }
  }

  #lay(override: StoredOverride | undefined, base: Allowance): Allowance {
    if (!override) return base
    if (override.until !== undefined && !isInForce(override, this.#clock.now())) return base
    const known = this.#allowances.get(override)
    if (known?.base === base) return known.result
    const terms = { ...base.terms, ...toTerms(override, base.terms.grace) }
    const result = this.#plans.allowanceWith(base.quota, terms)
    this.#allowances.set(override, { base, result })
    return result
  }
}
