import type { TenantLabel } from '../src/admin/replies.js'
import type { PlanTable } from './api.js'
import type { Ask } from './confirm.js'

/** What each part of a tenant's page is given. */
export type Account = { tenant: TenantLabel; table: PlanTable; ask: Ask }

export type Described = PlanTable['quotas'][number]

export function nameOf({ id, name }: TenantLabel): string {
  return name ?? id
}

export function accountOf(tenant: TenantLabel, table: PlanTable, ask: Ask): Account {
  return { tenant, table, ask: (question) => ask({ ...question, about: nameOf(tenant) }) }
}

export function described(table: PlanTable, quota: string): Described | undefined {
  return table.quotas.find(({ name }) => name === quota)
}

/** A quota that has left the config keeps its name. */
export function labelOf(table: PlanTable, quota: string): string {
  return described(table, quota)?.label ?? quota
}
