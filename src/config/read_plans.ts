import { invalidConfig, quoteAll } from '../core/errors.js'
import type { Options } from '../core/options.js'
import { Allowance } from '../plans/allowance.js'
import type { PlanHooks } from '../plans/limit_resolver.js'
import { Plans, type Plan } from '../plans/plans.js'
import { parseLimit, type Quota } from '../plans/quota.js'
import type { Settings } from '../service/settings.js'
import { linkPools } from './read_pricing.js'
import { readQuota } from './read_quota.js'

/** A snapshot or a reset sends all of a tenant's quotas in one script call, which limits them. */
const MOST_QUOTAS = 500

/** The limits that hold where a plan gives none. */
function readDefaults(declared: Options, quotas: Map<string, Quota>): Map<string, Allowance> {
  const defaults = new Map<string, Allowance>()
  for (const quota of quotas.values()) {
    const own = declared.section(quota.name)
    const fail = (fix: string): Error => invalidConfig(own.path('limit'), fix)
    const limit = own.get('limit') === undefined && quota.draws ? 0 : own.get('limit')
    if (limit !== undefined)
      defaults.set(quota.name, new Allowance(quota, parseLimit(limit, quota, fail)))
  }
  return defaults
}

function readAllowance(limits: Options, quota: Quota, fallback: Allowance | undefined): Allowance {
  const { name } = quota
  const inPlan = limits.get(name)
  if (inPlan === undefined) {
    if (fallback) return fallback
    throw invalidConfig(
      limits.path(name),
      `give this plan a limit (0 or Infinity will do), or set "quotas.${name}.limit"`
    )
  }
  if (quota.shared) {
    throw invalidConfig(
      limits.path(name),
      `it counts across tenants, so only "quotas.${name}.limit" can set it`
    )
  }
  return new Allowance(
    quota,
    parseLimit(inPlan, quota, (fix) => invalidConfig(limits.path(name), fix))
  )
}

export function readPlans(
  root: Options,
  context: Parameters<typeof readQuota>[2]
): Pick<Settings, 'plans' | 'planHooks'> {
  if (root.get('plans') === undefined) {
    throw invalidConfig(root.path('plans'), 'add it, with "defaultPlan" and "definitions"')
  }
  const keys = ['defaultPlan', 'definitions', 'getPlan', 'getLimits', 'getBillingPeriod']
  const section = root.section('plans', keys)
  const definitions = section.section('definitions')
  if (definitions.keys.length === 0)
    throw invalidConfig(section.path('definitions'), 'define at least one plan')

  const defaultPlan = section.choice('defaultPlan', definitions.keys)
  if (!defaultPlan)
    throw invalidConfig(section.path('defaultPlan'), `give one of ${quoteAll(definitions.keys)}`)

  const declared = root.section('quotas')
  const planSections = definitions.keys.map((name) => {
    const plan = definitions.section(name, ['limits', 'features'])
    return { name, plan, limits: plan.section('limits') }
  })
  const names = new Set([...planSections.flatMap(({ limits }) => limits.keys), ...declared.keys])
  if (names.size > MOST_QUOTAS)
    throw invalidConfig(root.path('quotas'), `define at most ${MOST_QUOTAS} quotas`)
  const quotas = new Map([...names].map((name) => [name, readQuota(declared, name, context)]))
  linkPools(declared, quotas)
  const defaults = readDefaults(declared, quotas)

  const plans = new Map<string, Plan>()
  for (const { name, plan, limits } of planSections) {
    const features = plan.list('features', 'a list of names', (item) => typeof item === 'string')
    const allowances = new Map<string, Allowance>()
    for (const quota of quotas.values()) {
      allowances.set(quota.name, readAllowance(limits, quota, defaults.get(quota.name)))
    }
    plans.set(name, { name, features: new Set(features), allowances })
  }

  const planHooks: PlanHooks = {
    getPlan: section.callback('getPlan'),
    getLimits: section.callback('getLimits'),
    getBillingPeriod: section.callback('getBillingPeriod'),
  }
  return { plans: new Plans(quotas, plans, defaultPlan, defaults), planHooks }
}
