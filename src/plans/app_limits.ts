// Reads the limits and the whole plans that the app's hooks return.
import { QuotaError, show } from '../core/errors.js'
import { Options } from '../core/options.js'
import type { Reporter } from '../core/reporter.js'
import type { Allowance } from './allowance.js'
import type { Plan, Plans } from './plans.js'
import { parseLimit } from './quota.js'

type Hook = 'getPlan' | 'getLimits'

const MOST_WARNINGS = 10_000
const MOST_CACHED = 10_000
const END = Symbol('end')

export function invalidLimits(hook: Hook, fix: string): Error {
  return new QuotaError('E_INVALID_LIMIT', `"plans.${hook}" returned a wrong value: ${fix}`)
}

/** Every key and value, in order. A plan's object may be new with each call, or changed in place. */
function flatten(value: unknown, depth: number, into: unknown[]): unknown[] {
  if (typeof value !== 'object' || value === null || depth === 0) into.push(value)
  else {
    into.push(Object.getPrototypeOf(value))
    for (const key of Object.keys(value)) {
      into.push(key)
      flatten(Reflect.get(value, key), depth - 1, into)
    }
    into.push(END)
  }
  return into
}

export class AppLimits {
  #plans: Plans
  #logger: Reporter['logger']
  #warned = new Set<string>()
  #cached = new Map<unknown, { content: unknown[]; plan: Plan }>()

  constructor(plans: Plans, logger: Reporter['logger']) {
    this.#plans = plans
    this.#logger = logger
  }

  /** `base` has the grace for a limit that gives none. */
  limits(hook: Hook, limits: unknown, base?: Plan): Map<string, Allowance> {
    if (typeof limits !== 'object' || limits === null || Symbol.iterator in limits) {
      throw invalidLimits(hook, `give an object of limits by quota name, not ${show(limits)}`)
    }

    const allowances = new Map<string, Allowance>()
    for (const [name, value] of Object.entries(limits)) {
      const quota = this.#plans.quotas.get(name)
      // The app's tables may still name a quota that a deploy has removed.
      if (!quota) this.#warnOnce(hook, name)
      if (!quota || value === undefined) continue
      if (quota.shared)
        throw invalidLimits(hook, `"${name}" counts across tenants, and has its own limit`)
      const fail = (fix: string): Error => invalidLimits(hook, `for "${name}", ${fix}`)
      const terms = parseLimit(value, quota, fail, base?.allowances.get(name)?.terms.grace)
      allowances.set(name, this.#plans.allowanceWith(quota, terms))
    }
    return allowances
  }

  /** Takes `{ name, limits, features }`, which may be a model with other fields too. */
  wholePlan(given: object): Plan {
    const { name, limits, features } = given as Record<string, unknown>
    const content = flatten(features, 1, flatten(limits, 2, []))
    const known = this.#cached.get(name)
    const isSame = known?.content.length === content.length
    if (isSame && content.every((item, index) => item === known.content[index])) return known.plan

    const plan = this.#readPlan({ name, limits, features: features ?? undefined })
    if (this.#cached.size >= MOST_CACHED) this.#cached.clear()
    this.#cached.set(name, { content, plan })
    return plan
  }

  #readPlan(fields: Record<string, unknown>): Plan {
    const wrongValue = (key: string, expected: string, value: unknown): Error =>
      invalidLimits('getPlan', `a plan needs ${expected} as "${key}", not ${show(value)}`)
    const plan = new Options(fields, undefined, { wrongValue, unknownKey: Error })
    const isName = (item: unknown): item is string => typeof item === 'string' && item !== ''
    return {
      name: plan.require('name', 'a string', (value) => (isName(value) ? value : undefined)),
      features: new Set(plan.list('features', 'a list of names', isName)),
      allowances: new Map([...this.#plans.defaults, ...this.limits('getPlan', fields.limits)]),
      isWhole: true,
    }
  }

  #warnOnce(hook: Hook, name: string): void {
    if (this.#warned.has(name) || this.#warned.size >= MOST_WARNINGS) return
    this.#warned.add(name)
    this.#logger.warn(`"plans.${hook}" names ${show(name)}, which is not a quota. It is ignored`)
  }
}
