import type { Engine } from '../engine.js'
import type { Allowance } from '../plans/allowance.js'
import { MODES } from '../plans/modes.js'
import type { Quota } from '../plans/quota.js'
import type { PlanLimit, PlanTable, QuotaDescription } from './replies.js'

function describe({ name, mode, span, subject, shared }: Quota): QuotaDescription {
  const { window, credits } = MODES[mode]
  const length = span && (span.count === 1 ? span.unit : `${span.count} ${span.unit}s`)
  return {
    name,
    mode,
    window: window && length ? length : null,
    per: subject ?? (shared ? 'global' : 'tenant'),
    shared,
    takesCredits: !!credits && !subject && !shared,
  }
}

function limitOf({ quota, terms: { limit, grace, rate } }: Allowance): PlanLimit {
  return MODES[quota.mode].code === 'b' ? { limit, grace, rate } : { limit, grace }
}

export function planTable({ plans, ledger }: Engine): PlanTable {
  return {
    defaultPlan: plans.defaultPlan.name,
    ledger: !!ledger,
    quotas: [...plans.quotas.values()].map(describe),
    plans: [...plans.plans.values()].map(({ name, features, allowances }) => ({
      name,
      features: [...features],
      limits: Object.fromEntries([...allowances].map(([quota, one]) => [quota, limitOf(one)])),
    })),
  }
}
