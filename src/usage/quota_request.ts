import { invalidArgument, show } from '../core/errors.js'
import { parseAmount } from '../core/input.js'
import type { ChargeOperation, Entry, Idempotency, Lease } from '../core/operations.js'
import type { ConsumeOptions, OutagePolicy, TrackOptions } from '../core/types.js'
import type { Plan, Plans } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'
import type { Trial } from './waiting/trial.js'

// These three are classes for speed. V8 sees that the objects of a literal outlive a round trip,
// and from then on allocates them in its old generation, which is slow to collect.

export class RequestedAmount {
  constructor(
    readonly quota: Quota,
    public amount: number
  ) {}
}

export class NewCharge implements ChargeOperation {
  readonly type = 'charge'
  lease?: Lease
  idempotency?: Idempotency
  declare at?: number
  declare limitsAt?: number

  constructor(
    public enforcement: ChargeOperation['enforcement'],
    readonly shard: number,
    readonly entries: Entry[]
  ) {}
}

/** What a service method or a middleware asks for. `method` is its name, for events and errors. */
export class QuotaRequest {
  /** Left out, the app is asked. */
  plan?: Plan
  /** In ms. Concurrency slots are held under it and, with `reserves`, all other amounts too. */
  lease?: number
  reserves?: boolean
  /** For `free`: lowers a snapshot. */
  lowers?: boolean
  /** Replaces the quotas' own outage policy. */
  policy?: OutagePolicy
  /** What else a replay has to match, and how many replays are free. */
  replay?: { match: string; free: number }
  /** Set while the call can go on waiting, so that a refusal has no effect. */
  declare trial?: Trial

  constructor(
    readonly method: string,
    readonly enforcement: ChargeOperation['enforcement'],
    readonly tenant: unknown,
    readonly amounts: RequestedAmount[],
    public options?: TrackOptions & ConsumeOptions
  ) {}
}

export function requestedAmount(plans: Plans, name: unknown, amount: unknown): RequestedAmount {
  const quota = plans.quota(name)
  return new RequestedAmount(quota, parseAmount(amount, quota.name))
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
