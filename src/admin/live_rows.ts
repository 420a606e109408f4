import { DependencyUnavailableException } from '../core/exceptions.js'
import type { AnyTenant, QuotaStatus } from '../core/types.js'
import { listKey, type Listed } from '../monitoring/lists.js'
import type { Admin } from './admin.js'
import { findTenant, tenantLabel } from './lookups.js'
import { toMeter } from './meters.js'
import type { Meter, TenantLabel } from './replies.js'

/** The app's own calls share the store and its database pool, and must not queue behind a list. */
const AT_ONCE = 25

export type LiveRow = { tenant: AnyTenant | null; plan: string; status: QuotaStatus }

/** Like `Promise.all` over `map`, with a few under way at a time. */
export async function inTurns<T, R>(items: T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = []
  for (let from = 0; from < items.length; from += AT_ONCE)
    results.push(...(await Promise.all(items.slice(from, from + AT_ONCE).map(work))))
  return results
}

function subjectsOf(admin: Admin, { quota, subject }: Listed): Record<string, string | undefined> {
  const per = admin.parts.plans.quota(quota).subject
  return per ? { [per]: subject } : {}
}

/**
 * The present state of listed rows, for one request. Each tenant and counter is loaded once. A row
 * that is gone or cannot be read gives nothing, so that it does not fail the list.
 */
export class LiveRows {
  /** The store did not answer for some row, as when a node of a cluster is down. */
  missedAny = false
  /** One of the app's callbacks failed for some row. */
  failedAny = false

  #admin: Admin
  #tenants = new Map<string, Promise<AnyTenant | undefined>>()
  #rows = new Map<string, Promise<LiveRow | undefined>>()

  constructor(admin: Admin) {
    this.#admin = admin
  }

  know(tenant: AnyTenant): void {
    this.#tenants.set(String(tenant.id), Promise.resolve(tenant))
  }

  /** A tenant that is gone keeps its id. */
  async label(id: string): Promise<TenantLabel> {
    const { settings } = this.#admin.parts
    const found = this.#tenant(id).then((tenant) => tenant && tenantLabel(settings, tenant))
    return (await this.#attempt(found)) ?? { id, name: null }
  }

  read(listed: Listed): Promise<LiveRow | undefined> {
    const key = listKey(listed)
    if (!this.#rows.has(key)) this.#rows.set(key, this.#attempt(this.#read(listed)))
    return this.#rows.get(key)!
  }

  /** `amount` is the size of the call that the meter's state is for. */
  async meter(listed: Listed, amount?: number): Promise<Meter | undefined> {
    const row = await this.read(listed)
    if (!row) return
    const subjects = subjectsOf(this.#admin, listed)
    return this.#attempt(toMeter(this.#admin, row.tenant, row.status, { subjects, amount }))
  }

  async #read(listed: Listed): Promise<LiveRow | undefined> {
    const { plans, reader } = this.#admin.parts
    const quota = plans.quotas.get(listed.quota)
    if (!quota || !quota.subject !== !listed.subject) return
    const tenant = (listed.tenantId !== null && (await this.#tenant(listed.tenantId))) || null
    if (!tenant && !quota.shared) return
    const subjects = subjectsOf(this.#admin, listed)
    const { plan, statuses } = await reader.read('snapshot', tenant, [quota], { subjects })
    return statuses[0] && { tenant, plan, status: statuses[0] }
  }

  #tenant(id: string): Promise<AnyTenant | undefined> {
    if (!this.#tenants.has(id)) {
      const found = findTenant(this.#admin.parts.settings, id).then((one) => one ?? undefined)
      this.#tenants.set(id, this.#attempt(found))
    }
    return this.#tenants.get(id)!
  }

  async #attempt<T>(work: Promise<T>): Promise<T | undefined> {
    try {
      return await work
    } catch (error) {
      if (error instanceof DependencyUnavailableException) this.missedAny = true
      else {
        if (!this.failedAny)
          this.#admin.parts.reporter.failure("A tenant's usage could not be listed", error)
        this.failedAny = true
      }
    }
  }
}
