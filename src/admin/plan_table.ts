import string from '@adonisjs/core/helpers/string'
import type { Allowance } from '../plans/allowance.js'
import { takesCredits, type Quota } from '../plans/quota.js'
import type { AdminParts } from './admin.js'
import { quotaWords } from './meters.js'
import type { PlanLimit, PlanTable, QuotaDescription } from './replies.js'
import { limitText } from './wording.js'

function windowText({ traits, span }: Quota): string | null {
  if (!traits.window || !span) return null
  return span.count === 1 ? span.unit : `${span.count} ${span.unit}s`
}

export function describe(quota: Quota): QuotaDescription {
  const { name, mode, traits, subject, shared } = quota
  const window = windowText(quota)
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
    onOutage: quota.policy,
  }
}

/** As a price list would put it: "1,000 requests per 24 hours", or "up to 5 seats". */
function limitPhrase({ quota, terms }: Allowance): string {
  const { traits, draws } = quota
  const pool = draws && quotaWords(draws.pool).label
  if (terms.limit === Infinity) return 'Unlimited'
  if (terms.limit === 0) return pool ? `Paid from ${pool}` : 'None'

  const { unit } = quotaWords(quota)
  const number = (value: number): string => value.toLocaleString('en-US')
  const amount = [number(terms.rate), terms.rate === 1 && unit ? string.singular(unit) : unit]
    .join(' ')
    .trim()
  const span = windowText(quota) ?? (traits.followsSubscription ? 'billing period' : '24 hours')
  const level = `up to ${amount}${traits.countsLeases ? ' at once' : ''}`
  const phrase = limitText(terms, number, traits.family === 'l' ? level : `${amount} per ${span}`)
  return pool ? `${phrase}, then paid from ${pool}` : phrase
}

function describeLimit(allowance: Allowance): PlanLimit {
  const { limit, grace, rate } = allowance.terms
  const text = limitPhrase(allowance)
  return allowance.quota.traits.refills ? { limit, grace, rate, text } : { limit, grace, text }
}

export function planTable({ plans, ledger, deliveries, settings }: AdminParts): PlanTable {
  return {
    defaultPlan: plans.defaultPlan.name,
    ledger: !!ledger,
    delivers: !!deliveries,
    searches: !!settings.searchTenants,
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
