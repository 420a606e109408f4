import type { Allowance } from '../plans/allowance.js'
import { takesCredits, type Quota } from '../plans/quota.js'
import type { AdminParts } from './admin.js'
import { quotaWords } from './meters.js'
import type { PlanLimit, PlanTable, QuotaDescription } from './replies.js'

export function describe(quota: Quota): QuotaDescription {
  const { name, mode, traits, span, subject, shared } = quota
  const length = span && (span.count === 1 ? span.unit : `${span.count} ${span.unit}s`)
  const window = traits.window && length ? length : null
  const per = subject ?? (shared ? 'global' : 'tenant')
  const scope = per === 'tenant' ? '' : per === 'global' ? ', all tenants' : `, per ${per}`
  const resets = !!traits.followsCalendar
  const counts = traits.describe(window ?? '') + scope
  return {
    name,
    ...quotaWords(quota),
    mode,
    window,
    per,
    counts,
    resets,
    shared,
    takesCredits: takesCredits(quota),
    billed: quota.billed,
    drawsOn: quota.draws?.pool.name ?? null,
    dimensions: quota.dimensions,
  }
}

function describeLimit({ quota, terms: { limit, grace, rate } }: Allowance): PlanLimit {
  return quota.traits.refills ? { limit, grace, rate } : { limit, grace }
}

export function planTable({ plans, ledger }: Pick<AdminParts, 'plans' | 'ledger'>): PlanTable {
  return {
    defaultPlan: plans.defaultPlan.name,
    ledger: !!ledger,
    quotas: [...plans.quotas.values()].map(describe),
    plans: [...plans.plans.values()].map(({ name, features, allowances }) => ({
      name,
      features: [...features],
      limits: Object.fromEntries(
        [...allowances].map(([quota, one]) => [quota, describeLimit(one)])
      ),
    })),
  }
}
