import type { AnyTenant, Duration, MaybePromise } from '../core/types.js'

/** How a tenant's usage in a period has changed since the last change. Figures can be negative. */
export type UsageChange = {
  /** The same each time that this change is sent. */
  id: string
  tenantId: string
  /** What the destination's `customer` gave, or `null` if it has no such function. */
  customer: string | null
  quota: string
  periodStart: Date
  periodEnd: Date
  /** Inside the period, unless an operator has retried the change after its invoice closed. */
  timestamp: Date
  /** `included + credits + overage` */
  usage: number
  included: number
  credits: number
  overage: number
}

/** A change that `send` could not deliver: `refused` for good, or to `retry` later. */
export type SendFailure = {
  id: string
  outcome: 'refused' | 'retry'
  /** For operators. It is stored and logged, so it must hold no secret. */
  reason?: string
}

/** Which figure of a quota is billed. */
export type Measure = 'usage' | 'overage'

/** A billing system. Only `send` is required. */
export type Destination<T = AnyTenant> = {
  /**
   * Gets changes of one tenant, and must ignore an id that it has had before. Those that it does
   * not return as failures are delivered. If it throws, all of them are sent again later.
   */
  send(changes: UsageChange[], options: { signal: AbortSignal }): MaybePromise<SendFailure[] | void>
  /** The quotas that it bills, each sent only when that figure moves. Left out: every change. */
  meters?: Record<string, { send: Measure }>
  /** The tenant's id in the billing system, or `null` if it is not billed. Needs `tenants.find`. */
  customer?(tenant: T): MaybePromise<string | null>
  /** How long it recognises an id. Left out: for ever. */
  remembersFor?: Duration
  /** How long after a period's end its invoice still takes usage. Left out: for ever. */
  lateAfter?: Duration
  /** The sum that it has for the change's customer and quota in `[from, to)`, if it can tell. */
  total?(change: UsageChange, from: Date, to: Date): MaybePromise<number | undefined>
  /** How many calls a process makes at once: 10 unless set. */
  concurrency?: number
}

/** A destination of the config, checked and with its defaults filled in. */
export type Target = Pick<Destination, 'send' | 'customer' | 'total'> & {
  name: string
  /** By the quota's key part. `isBillingPeriod`: its periods end when the invoices do. */
  quotas: Map<string, { measure: Measure | undefined; isBillingPeriod: boolean }>
  remembersFor: number
  lateAfter: number
  concurrency: number
}

export type DeliverySettings = { every: number; targets: Target[] }

/** `late` and `refused` changes were not billed. An `unknown` one may have been. */
export type FailureCause = 'late' | 'refused' | 'unknown'

/** A change that was set aside for an operator. */
export type FailedDelivery = UsageChange & {
  destination: string
  state: 'failed' | 'dismissed'
  cause: FailureCause
  reason: string
  attempts: number
  failedAt: Date
  /** Who last retried or dismissed it. */
  actor: string | null
}

/** How many changes a run has delivered, has left to try again, and has set aside. */
export type DeliverySummary = { sent: number; retrying: number; setAside: number }
