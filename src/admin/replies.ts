import type { Mode, QuotaStatus } from '../core/types.js'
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
  /** Who was refused last, where the quota counts per a subject. */
  subject: string | null
  since: Date
  last: Date
  count: number
  /** As it stands now. `null` if it cannot be read, as when the tenant is gone. */
  meter: Meter | null
}

export type UsagePage = { data: UsageRow[]; meta: { page: number; perPage: number; total: number } }

export type Overview = {
  health: Health
  nearest: UsagePage
  refused: Refusal[]
  /** Quotas with one counter for everyone. */
  global: Meter[]
}

export type TenantReport = {
  tenant: TenantLabel
  plan: string
  meters: Meter[]
  refused: Refusal[]
}

export type SubjectReport = {
  tenant: TenantLabel | null
  per: string
  subject: string
  meters: Meter[]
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
}

export type PlanLimit = { limit: number; grace: number; rate?: number }

export type PlanTable = {
  defaultPlan: string
  ledger: boolean
  quotas: QuotaDescription[]
  plans: { name: string; features: string[]; limits: Record<string, PlanLimit> }[]
}
