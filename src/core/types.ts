import type { Unit, UnitName } from './windows/duration.js'

/** `config/multitenancy.ts` extends this with `InferQuotas`, which narrows the names below. */
export interface QuotaTypes {}

type Declared<Key extends string, Otherwise> =
  QuotaTypes extends Record<Key, infer T> ? T : Otherwise

export type QuotaName = Declared<'quota', string>
export type PlanName = Declared<'plan', string>
export type FeatureName = Declared<'feature', string>
export type SubjectName = Declared<'subject', string> | 'ip'
export type DimensionName = Declared<'dimension', string>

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
export type Dimensions = { [Name in DimensionName]?: TenantId | boolean | Nothing }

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

/** What a price can depend on. A missing dimension is `null`. */
export type PriceContext<T = AnyTenant> = { tenant: T; dimensions: Record<string, any> }

export type QuotaDefinition<T = any> = {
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
  /** What it counts, such as `'tokens'` or `'bytes'`, for operators and the IETF headers. */
  unit?: string
  /** What operators see in place of the quota's name, such as "API requests". */
  label?: string
  /** Up to 5 names by which the ledger breaks usage down, such as `['model', 'apiKey']`. */
  dimensions?: readonly string[]
  /** Counts each of this subject once in a period, as for monthly active users. */
  distinct?: string
  /** The pool that pays once the quota's own allowance is spent: `cost` of its units for `per`. */
  draws?: { from: string; per?: number; cost: number | ((context: PriceContext<T>) => Amount) }
  /** Unused allowance can be spent in the next `periods` periods. `max` caps the sum. */
  rollover?: { periods: number; max?: number }
  /** Levels of `remaining` at which `QuotaBalanceLow` is emitted. */
  lowBalance?: readonly number[]
}

export type PlanDefinition = {
  limits: Record<string, Limit>
  features?: readonly string[]
}

/** What `getPlan` may return in place of a name, for plans that the app keeps in its own tables. */
export type WholePlan = {
  name: string
  limits: Record<string, Limit | undefined>
  features?: readonly string[] | Nothing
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
export type CommitOptions = { dimensions?: Dimensions }
export type WriteOptions = ReadOptions &
  CommitOptions & { idempotencyKey?: string | number | Nothing }
export type TrackOptions = WriteOptions & {
  /** When the usage happened, up to 35 days ago. */
  at?: Moment | Nothing
}
export type ConsumeOptions = WriteOptions & {
  /** How long to wait for room before throwing. */
  wait?: Duration
  /** Ends the wait early. */
  signal?: AbortSignal
}
export type ReserveOptions = ConsumeOptions & {
  /** 60 s unless set. */
  lease?: Duration
}
export type ActorOptions = {
  /** Who made the change, for `QuotaAdjusted` and the ledger. */
  actor?: string
}
export type ForgetOptions = ActorOptions & {
  /** Erases these subjects alone. Their usage stays in the tenant's totals. */
  subjects?: Subjects
  /** Goes ahead even if usage has not been billed. */
  force?: boolean
}
export type GrantOptions = ActorOptions & {
  id: string | number
  expiresAt?: Moment | Nothing
  /** Pays off the running period's overage first. */
  coversOverage?: boolean
}

export type OverrideOptions = ReadOptions &
  ActorOptions & {
    /** When it ends by itself. */
    until?: Moment | Nothing
    reason?: string | Nothing
  }

/** A stored limit that is in force. */
export type Override = {
  quota: QuotaName
  limit: number | { limit: number; grace: number } | { rate: number; burst: number }
  /** `null` if it is for the whole tenant. */
  subjects: Subjects | null
  until: Date | null
  actor: string | null
  reason: string | null
  setAt: Date
}

/** Credits that can still be spent. */
export type Grant = {
  /** For rolled-over allowance, `rollover:` and the time at which it ends. */
  id: string
  amount: number
  remaining: number
  expiresAt: Date | null
}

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
  commit(actual?: Charges, options?: CommitOptions): Promise<boolean>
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

export type HistoryOptions = {
  from: Moment
  to: Moment
  step: 'hour' | 'day' | 'month'
  /** Gives a point for each combination of these dimensions. */
  groupBy?: readonly DimensionName[]
  /** Counts only the usage with these values. */
  where?: Dimensions
}
export type DimensionGroup = {
  dimensions: Record<DimensionName, string | null>
  /** Marks the sum of the combinations past a period's first 1,000, whose values are `(other)`. */
  other?: true
}
/** It has `dimensions` if `groupBy` was given. */
export type HistoryPoint = { start: Date; amount: number } & Partial<DimensionGroup>

/** The message on the `adonisjs-tenant-quotas:decision` diagnostics channel. */
export type DecisionMessage = {
  operation: string
  tenantId: TenantId | null
  charges: Record<string, number>
  decision: Decision
}

/** What `tenants.search` gets besides the text. */
export type SearchHelp = {
  /** Matches anything that contains the text, in `like ? escape '!'`. */
  pattern: string
  /** More tenants than this are not used. */
  limit: number
}
