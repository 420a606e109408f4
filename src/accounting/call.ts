import { invalidArgument, show } from '../errors.js'
import type { Entitlement, Plan, Plans } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'
import { amountOf } from '../plans/values.js'
import type { AnyTenant, OutagePolicy, WriteOptions } from '../types.js'
import { Charge, subjectFor } from './charge.js'
import type { Owner } from './owner.js'

// These are classes, not literals, for the collector's sake: see docs/architecture.md.

export class Want {
  readonly quota: Quota
  amount: number

  constructor(quota: Quota, amount: number) {
    this.quota = quota
    this.amount = amount
  }
}

/** What a service method or a middleware asks for. */
export class Call {
  /** The name in events and errors. */
  readonly operation: string
  readonly mode: 'enforce' | 'force' | 'check'
  readonly tenant: unknown
  readonly wants: Want[]
  options: WriteOptions | undefined
  /** Left out, the app is asked. */
  plan?: Plan
  /** In ms. Concurrency is held under it and, if `reserves`, everything else too. */
  lease?: number
  reserves?: boolean
  /** Lowers a snapshot. */
  frees?: boolean
  /** In place of the quotas' own. */
  policy?: OutagePolicy
  /** What else a replay has to match, and how many are free. */
  replay?: { match: string; free: number }

  constructor(
    operation: string,
    mode: Call['mode'],
    tenant: unknown,
    wants: Want[],
    options?: WriteOptions
  ) {
    this.operation = operation
    this.mode = mode
    this.tenant = tenant
    this.wants = wants
    this.options = options
  }
}

export function wantOf(plans: Plans, name: unknown, amount: unknown): Want {
  const quota = plans.quota(name)
  return new Want(quota, amountOf(amount, quota.name))
}

export function wantsOf(plans: Plans, charges: unknown, ignored?: string[]): Want[] {
  if (
    typeof charges !== 'object' ||
    charges === null ||
    Symbol.iterator in charges ||
    'then' in charges
  ) {
    throw invalidArgument(`Charges must be an object such as { tokens: 5 }, not ${show(charges)}`)
  }
  const names = Object.keys(charges)
  return (ignored ? names.filter((name) => !ignored.includes(name)) : names).map((name) =>
    wantOf(plans, name, (charges as Record<string, unknown>)[name])
  )
}

/** A promise only if the app has more to say than the plan. */
export function entitlementFor(
  plans: Plans,
  plan: Plan,
  { tenant, wants, options }: Pick<Call, 'tenant' | 'wants' | 'options'>
): Entitlement | Promise<Entitlement> {
  if (!tenant || !wants.some(({ quota }) => plans.isTailored(quota))) return plan
  const billed = wants.some(({ quota }) => quota.mode === 'billing-period' && !quota.shared)
  return plans.tailor(plan, tenant as AnyTenant, options?.subjects ?? {}, billed)
}

export function chargesFor(
  plans: Plans,
  entitlement: Entitlement,
  owner: Owner,
  call: Call,
  now: number
): Charge[] {
  const charges = call.wants.map(({ quota, amount }) => {
    const subject = subjectFor(quota, call.options?.subjects)
    if (subject === null) return null
    const allowance = plans.allowance(entitlement, quota)

    if (call.frees) return new Charge(allowance.level, owner, subject, 0 - amount, 0, now)
    if (call.reserves || (call.lease && quota.mode === 'concurrency')) {
      return new Charge(allowance, owner, subject, 0, amount, now)
    }
    if (quota.mode === 'concurrency' && call.mode !== 'check') {
      throw invalidArgument(
        `"${quota.name}" counts operations in flight: use reserve, withReservation or enforceQuota`
      )
    }
    return new Charge(allowance, owner, subject, amount, 0, now)
  })
  return charges.every((charge) => charge !== null)
    ? charges
    : charges.filter((charge) => charge !== null)
}
