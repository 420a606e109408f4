import { invalidArgument, show } from '../core/errors.js'
import { parseAmount } from '../core/input.js'
import type { ChargeOperation } from '../core/operations.js'
import type { OutagePolicy, WriteOptions } from '../core/types.js'
import type { Plan, Plans } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'

export type RequestedAmount = { quota: Quota; amount: number }

/** What a service method or a middleware asks for. */
export type QuotaRequest = {
  /** The method's or the middleware's name, for events and errors. */
  method: string
  enforcement: ChargeOperation['enforcement']
  tenant: unknown
  amounts: RequestedAmount[]
  options?: WriteOptions
  /** Left out, the app is asked. */
  plan?: Plan
  /** In ms. Concurrency slots are held under it and, with `reserves`, all other amounts too. */
  lease?: number
  reserves?: boolean
  /** Lowers a snapshot. */
  frees?: boolean
  /** Replaces the quotas' own outage policy. */
  policy?: OutagePolicy
  /** What else a replay has to match, and how many replays are free. */
  replay?: { match: string; free: number }
}

export function requestedAmount(plans: Plans, name: unknown, amount: unknown): RequestedAmount {
  const quota = plans.quota(name)
  return { quota, amount: parseAmount(amount, quota.name) }
}

/** Reads what the app gave as `{ tokens: 5 }`. */
export function requestedAmounts(
  plans: Plans,
  charges: unknown,
  ignored?: string[]
): RequestedAmount[] {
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
    requestedAmount(plans, name, (charges as Record<string, unknown>)[name])
  )
}
