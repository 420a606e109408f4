import type { Mode, OutagePolicy, QuotaStatus } from '../core/types.js'
import type { FailedDelivery } from '../delivery/types.js'
import type { Health } from './health.js'

export type TenantLabel = { id: string; name: string | null }

/** How a quota is named to people. `label` is its name, unless the config gives one. */
export type QuotaWords = { label: string; unit: string | null }

/** A quota's status, with whether it admits calls and when it will again. */
export type Meter = QuotaStatus &
  QuotaWords & {
    /** `spent`: nothing remains, yet calls are admitted, as under grace. */
    state: 'ok' | 'spent' | 'refusing' | 'blocked'
    /** When one more unit will be admitted. `null` if it is now, or if waiting cannot help. */
    freesAt: Date | null
  }

export type UsageRow = { tenant: TenantLabel; plan: string; meter: Meter }

export type Refusal = {
  tenant: TenantLabel | null
  quota: string
  /** Who was refused, where the quota counts per a subject. */
  subject: string | null
  since: Date
  last: Date
  count: number
  /** As it stands now. `null` if it cannot be read, as when the tenant is gone. */
  meter: Meter | null
}

export type Page<T> = { data: T[]; meta: { page: number; perPage: number; total: number } }

export type UsagePage = Page<UsageRow>

export type RefusalPage = Page<Refusal> & {
  meta: {
    stillRefused: number
    /** The list has no more room, so `total` may fall short. */
    isFull: boolean
    /** When the lists began, if that was under 24 hours ago: the store was new or had lost them. */
    startedAt: Date | null
  }
}

export type DeliveryPage = Page<FailedDelivery & { tenantName: string | null }>

/** `ignored` has the ids that were not set aside, as when someone else got to them first. */
export type Resolution = { applied: string[]; ignored: string[] }

/** `exact`: the first has the text as its id. */
export type SearchResult = { data: TenantLabel[]; meta: { exact: boolean; hasMore: boolean } }

export type Overview = {
  health: Health
  nearest: UsagePage
  refused: Refusal[]
  refusedMeta: RefusalPage['meta']
  /** `partial`: some rows could not be read. `unread`: none could, so the lists are empty. */
  lists: 'read' | 'partial' | 'unread'
  /** Quotas with one counter for everyone. */
  global: Meter[]
}

export type TenantReport = {
  tenant: TenantLabel
  plan: string
  meters: Meter[]
  refused: Refusal[]
}

export type NearMatch = { tenant: TenantLabel | null; per: string; subject: string }

export type SubjectReport = {
  tenant: TenantLabel | null
  per: string
  subject: string
  meters: Meter[]
  /** Whether it had usage or a block when the request came. */
  counted: boolean
  matches: NearMatch[]
}

export type QuotaDescription = QuotaWords & {
  name: string
  mode: Mode
  window: string | null
  per: string
  /** How it counts, in a few words. */
  counts: string
  /** Its usage drops to zero at the end of each window. */
  resets: boolean
  /** Counted across tenants. */
  shared: boolean
  takesCredits: boolean
  /** Its usage above the limit is overage in the export. */
  billed: boolean
  /** The pool that pays once its own allowance is spent. */
  drawsOn: string | null
  dimensions: string[]
  onOutage: OutagePolicy
}

export type PlanLimit = { limit: number; grace: number; rate?: number; text: string }

export type PlanTable = {
  defaultPlan: string
  ledger: boolean
  /** Whether the config has a destination, and `tenants.search`. */
  delivers: boolean
  searches: boolean
  quotas: QuotaDescription[]
  plans: { name: string; features: string[]; limits: Record<string, PlanLimit> }[]
}
