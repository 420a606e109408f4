import type { HttpContext } from '@adonisjs/core/http'
import type { ConfigProvider } from '@adonisjs/core/types'
import type { RenderRefusal } from '../core/exceptions.js'
import type {
  AnyTenant,
  BillingPeriod,
  Duration,
  HeaderStyle,
  Limit,
  MaybePromise,
  Nothing,
  OutagePolicy,
  PlanDefinition,
  QuotaDefinition,
  SearchHelp,
  TenantId,
  WholePlan,
} from '../core/types.js'
import type { Destination } from '../delivery/types.js'
import type { QuotaStore } from '../stores/contract.js'

/** What the providers of `stores.redis()` and its siblings resolve to. */
export type StoreFactory = {
  dependency: string
  create(settings: { timeout: number; now: () => number }): QuotaStore | Promise<QuotaStore>
}

export type QuotasConfig<
  T = AnyTenant,
  Plans = Record<string, PlanDefinition>,
  Quotas = Record<string, QuotaDefinition>,
  Subject extends string = string,
> = {
  /** Left out: the app's default Redis connection. */
  store?: ConfigProvider<StoreFactory> | QuotaStore
  tenants?: {
    /** The request's tenant, from authenticated state. */
    resolve?: (ctx: HttpContext) => MaybePromise<{ id: TenantId } | AnyTenant | Nothing>
    /** Loads a tenant for admin routes and commands, and for a commit to find its present limits. */
    find?: (id: string) => MaybePromise<T | Nothing>
    /** Finds tenants by name or part of an id, for operators. Left out: only a whole id finds one. */
    search?: (text: string, help: SearchHelp) => MaybePromise<readonly NoInfer<T>[]>
    /** What operators see beside the id. Left out: the tenant's `name`. */
    name?: (tenant: NoInfer<T>) => string | Nothing
  }
  plans: {
    defaultPlan: NoInfer<keyof Plans & string>
    definitions: Plans
    /** A plan's name, or a whole plan. `null` or `undefined` means `defaultPlan`. */
    getPlan?: (tenant: NoInfer<T>) => MaybePromise<string | WholePlan | Nothing>
    /** Limits that override the plan's. */
    getLimits?: (
      tenant: NoInfer<T>,
      subjects: Record<string, any>
    ) => MaybePromise<Record<string, Limit | undefined> | Nothing>
    /** `null` means the calendar month. */
    getBillingPeriod?: (tenant: NoInfer<T>) => MaybePromise<BillingPeriod | Nothing>
  }
  quotas?: Quotas & Record<string, QuotaDefinition<NoInfer<T>>>
  /** What else a quota can count per, such as a user or an API key. */
  subjects?: Record<Subject, (ctx: HttpContext) => MaybePromise<TenantId | Nothing>>
  resilience?: {
    redis?: { quota?: OutagePolicy }
    database?: { quota?: OutagePolicy }
    /** The deadline: 500 ms for Redis and 2 s for SQL unless set. */
    timeout?: Duration
  }
  /** How long an idempotency key lasts: 24 hours unless set. */
  idempotency?: { ttl?: Duration }
  ledger?: {
    connection?: string
    flushEvery?: Duration
    keepFor?: Duration
    /** The billing systems that usage is delivered to. A destination is known by its name here. */
    destinations?: Record<string, Destination<NoInfer<T>> | undefined>
    /** How often each process delivers: every minute unless set. */
    deliverEvery?: Duration
  }
  headers?: HeaderStyle
  /** Returns, or sends, the app's own 429 body. */
  renderRefusal?: RenderRefusal
  /** For tests. Windows follow this clock. Deadlines and Redis's key expiry do not. */
  clock?: { now(): number }
}

type ValuesOf<T> = T[keyof T]
type LimitNames<Plan> = Plan extends { limits: infer Limits } ? keyof Limits & string : never
type DimensionNames<Quota> = Quota extends { dimensions: readonly (infer Name)[] } ? Name : never
type Features<Plan> = Plan extends { features: readonly (infer Name)[] } ? Name : never

export type InferQuotas<Config> =
  Config extends QuotasConfig<infer T, infer Plans, infer Quotas, infer Subject>
    ? {
        tenant: T
        plan: keyof Plans & string
        quota: LimitNames<ValuesOf<Plans>> | (keyof Quotas & string)
        feature: Features<ValuesOf<Plans>>
        subject: Subject
        dimension: DimensionNames<ValuesOf<Quotas>>
      }
    : never
