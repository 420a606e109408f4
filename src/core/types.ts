import type { Unit, UnitName } from './windows/duration.js'

/** `config/multitenancy.ts` extends this with `InferQuotas`, which narrows the names below. */
export interface QuotaTypes {}

type Declared<Key extends string, Otherwise> =
  QuotaTypes extends Record<Key, infer T> ? T : Otherwise

export type QuotaName = Declared<'quota', string>
export type PlanName = Declared<'plan', string>
export type FeatureName = Declared<'feature', string>
export type SubjectName = Declared<'subject', string> | 'ip'

export type TenantId = string | number | bigint

/** Any object with an `id`. Other keys are allowed, so that `getPlan` can read the app's fields. */
export type AnyTenant = { id: TenantId; [key: string]: any }

/** What `tenants.find` loads, and `request.tenant()` gives. */
export type Tenant = Declared<'tenant', AnyTenant>

/** What service methods take: the tenant, or any object with its id that `getPlan` can read. */
export type TenantLike = Tenant | AnyTenant

export type MaybePromise<T> = T | Promise<T>
export type Nothing = null | undefined

/** A whole number, as any of the types that it may arrive in. */
export type Amount = number | bigint | string

export type Charges = { [Name in QuotaName]?: Amount }
export type Subjects = { [Name in SubjectName]?: TenantId | Nothing }

type Length = `${number}${'' | ' '}${UnitName}`

/** `'minute'`, `'15 minutes'`, `'2h'` or `'1h 30m'`. */
export type WindowName = Unit | Length | `${Length} ${number}${string}`

/** Milliseconds, or words such as `'15 minutes'`. */
export type Duration = number | WindowName

export type Limit = Amount | { limit: Amount; grace?: number } | { rate: Amount; burst?: Amount }

export type OutagePolicy = 'fail-open' | 'fail-closed'

export type Mode =
  | 'rolling-day'
  | 'snapshot'
  | 'fixed-window'
  | 'billing-period'
  | 'sliding-window'
  | 'sliding-log'
  | 'token-bucket'
  | 'leaky-bucket'
  | 'concurrency'

export type QuotaDefinition = {
  /** Left out: `rolling-day`. */
  mode?: Mode
  window?: Duration
  timeZone?: string
  /** `'tenant'` (default), `'ip'`, `'global'`, or a key of `subjects`. */
  per?: string
  /** Skips the quota when the call has no such subject. */
  optional?: boolean
  /** Counts across tenants, and needs none. */
  tenantless?: boolean
  /** The limit where a plan gives none. */
  limit?: Limit
  /** `0.2` admits up to 120% of the limit. */
  grace?: number
  /** Fractions of the limit at which `QuotaThresholdReached` is emitted. */
  thresholds?: readonly number[]
  /** After a refusal, keeps refusing for this long. */
  blockFor?: Duration
  onOutage?: OutagePolicy
  /** What it counts, such as `'tokens'` or `'bytes'`, for the IETF headers. Left out: requests. */
  unit?: string
}

export type PlanDefinition = {
  limits: Record<string, Limit>
  features?: readonly string[]
}

/** A `Date`, a Luxon `DateTime` or an ISO 8601 string. */
export type Moment = Date | { toMillis(): number } | string

type Cycle = 'day' | 'week' | 'month' | 'year'

export type BillingPeriod =
  | {
      anchor: Moment
      every: Cycle | `${number} ${Cycle}` | `${number} ${Cycle}s`
      timeZone?: string
    }
  | { start: Moment; end: Moment; timeZone?: string }

export type HeaderStyle = 'x-ratelimit' | 'ietf' | 'both' | false

export type ReadOptions = { subjects?: Subjects }
export type WriteOptions = ReadOptions & { idempotencyKey?: string | number | Nothing }
export type ReserveOptions = WriteOptions & {
  /** 60 s unless set. */
  lease?: Duration
}
export type ActorOptions = {
  /** Who made the change, for `QuotaAdjusted` and the ledger. */
  actor?: string
}
export type GrantOptions = ActorOptions & { id: string | number; expiresAt?: Moment | Nothing }

export type QuotaStatus = {
  quota: QuotaName
  limit: number
  /** Everything counted, whether the plan, credits or grace paid for it. */
  used: number
  held: number
  /** What the plan and credits still pay for. Grace is not included. */
  remaining: number
  resetAt: Date | null
  credits: number
  /**
   * The running period's overage, as the export will show it. With no period, usage past the limit.
   */
  overage: number
  /** In a snapshot, while `blockFor` is in force. */
  blockedUntil?: Date
}

export type Decision = {
  /** Can be stored or queued, for a later refund. */
  id: string
  allowed: boolean
  /** The store was unreachable. Only a refusal then has statuses, from this process's own count. */
  degraded: boolean
  /** Answered from an idempotency key. */
  replayed: boolean
  violated: QuotaName[]
  /**
   * Whole seconds until it would be admitted, or 1 if only slots or holds are in the way. Absent if
   * waiting cannot help.
   */
  retryAfter?: number
  /** With a leaky bucket, the ms to wait before going ahead. */
  delay?: number
  statuses: QuotaStatus[]
}

export type Reservation = {
  id: string
  expiresAt: Date
  /**
   * Records the real cost: what was held, unless given. `false` if it was settled already.
   *
   * @example
   * await reservation.commit({ tokens: 1250 })
   */
  commit(actual?: Charges): Promise<boolean>
  /**
   * Ends it with nothing charged. `false` if it was settled already.
   *
   * @example
   * await reservation.release()
   */
  release(): Promise<boolean>
  /**
   * Ends the lease this long from now. `false` if it has ended already.
   *
   * @example
   * await reservation.extend('5 minutes')
   */
  extend(lease: Duration): Promise<boolean>
}

export type Snapshot = {
  plan: PlanName
  limits: Record<QuotaName, number>
  usage: Record<QuotaName, number>
  statuses: QuotaStatus[]
}

export type HistoryOptions = { from: Moment; to: Moment; step: 'hour' | 'day' | 'month' }
export type HistoryPoint = { start: Date; amount: number }

/** The message on the `adonisjs-tenant-quotas:decision` diagnostics channel. */
export type DecisionMessage = {
  operation: string
  tenantId: TenantId | null
  charges: Record<string, number>
  decision: Decision
}
