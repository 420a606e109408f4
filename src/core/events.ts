import { BaseEvent } from '@adonisjs/core/events'
import type { Decision, OutagePolicy, TenantId } from './types.js'

type Fields<Event> = Omit<Event, keyof BaseEvent>

/** A call could not reach the store. One per call, under every policy. */
export class DependencyDegraded extends BaseEvent {
  declare dependency: string
  declare operation: string
  declare tenantId: TenantId | null
  declare policy: OutagePolicy
  declare errorCode: string

  constructor(fields: Fields<DependencyDegraded>) {
    super()
    Object.assign(this, fields)
  }
}

/** The store is back, and what was admitted without it has been charged. */
export class DependencyRecovered extends BaseEvent {
  declare dependency: string
  /** In ms. */
  declare downFor: number
  /** The calls that were buffered during the outage, and the units that they charged. */
  declare replayed: number
  declare amount: number
  /** Units that could be neither saved nor kept in memory, and are in the log instead. */
  declare dropped: number

  constructor(fields: Fields<DependencyRecovered>) {
    super()
    Object.assign(this, fields)
  }
}

/** The store had lost data, which has been put back. */
export class QuotaStoreRestored extends BaseEvent {
  declare dependency: string
  /**
   * `empty` and `stale`: it was rebuilt from the ledger. `evicted`: it had lost some of its keys.
   * `lost`: it had lost its latest writes, which this process has made again.
   */
  declare cause: 'empty' | 'stale' | 'evicted' | 'lost'
  /** How many keys were restored, and how many calls were charged again. */
  declare keys: number
  declare calls: number

  constructor(fields: Fields<QuotaStoreRestored>) {
    super()
    Object.assign(this, fields)
  }
}

/** A call was refused. `check` does not emit it. */
export class QuotaExceeded extends BaseEvent {
  declare tenantId: TenantId | null
  declare quota: string
  declare subject: string | undefined
  declare limit: number
  declare used: number
  declare attempted: number
  declare decision: Decision

  constructor(fields: Fields<QuotaExceeded>) {
    super()
    Object.assign(this, fields)
  }
}

/** Usage reached a fraction of the limit. Once a period, across all processes. */
export class QuotaThresholdReached extends BaseEvent {
  declare tenantId: TenantId | null
  declare quota: string
  declare subject: string | undefined
  declare threshold: number
  declare used: number
  declare limit: number

  constructor(fields: Fields<QuotaThresholdReached>) {
    super()
    Object.assign(this, fields)
  }
}

/** Usage took what remains to a level or below. Once across all processes, until it has been above. */
export class QuotaBalanceLow extends BaseEvent {
  declare tenantId: TenantId
  declare quota: string
  declare level: number
  declare remaining: number

  constructor(fields: Fields<QuotaBalanceLow>) {
    super()
    Object.assign(this, fields)
  }
}

/** Someone set or reset usage, granted or revoked credits, changed an override, or erased data. */
export class QuotaAdjusted extends BaseEvent {
  declare action: 'set' | 'reset' | 'grant' | 'revoke' | 'override' | 'removeOverride' | 'forget'
  declare tenantId: TenantId | null
  /** `null` for a reset of all quotas, and for an erasure. */
  declare quota: string | null
  declare subjects: Record<string, unknown> | undefined
  /** The new usage, the credits granted or withdrawn, or an override's limit. */
  declare value: number
  declare actor: string | null

  constructor(fields: Fields<QuotaAdjusted>) {
    super()
    Object.assign(this, fields)
  }
}

/** A change could not be delivered to a billing system, and was set aside for an operator. */
export class DeliveryFailed extends BaseEvent {
  declare id: string
  declare destination: string
  declare tenantId: string
  declare quota: string
  declare periodStart: Date
  declare periodEnd: Date
  declare usage: number
  declare overage: number
  /** `late` and `refused` changes were not billed. An `unknown` one may have been. */
  declare cause: 'late' | 'refused' | 'unknown'
  declare reason: string

  constructor(fields: Fields<DeliveryFailed>) {
    super()
    Object.assign(this, fields)
  }
}
