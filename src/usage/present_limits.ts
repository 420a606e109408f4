import { isDeepStrictEqual } from 'node:util'
import type { Reporter } from '../core/reporter.js'
import type { AnyTenant, MaybePromise, Nothing } from '../core/types.js'
import type { Allowance } from '../plans/allowance.js'
import type { LimitResolver } from '../plans/limit_resolver.js'
import type { Plan, Plans } from '../plans/plans.js'
import type { QuotaEntry } from './quota_entry.js'
import type { Receipt } from './receipts.js'

export type FindTenant = (id: string) => MaybePromise<AnyTenant | Nothing>

/** `confirmed` is false where the allowances may be no newer than the reservation. */
type Found = { allowances: Map<QuotaEntry, Allowance>; confirmed: boolean; tenant: unknown }

/**
 * Finds the limits and the period that a commit is judged by. A plan can change while a job runs,
 * and the tenant object that the job holds may not show it, so the tenant is loaded again.
 */
export class PresentLimits {
  #plans: Plans
  #resolver: LimitResolver
  #findTenant: FindTenant | undefined
  #reporter: Reporter

  constructor(
    plans: Plans,
    resolver: LimitResolver,
    findTenant: FindTenant | undefined,
    reporter: Reporter
  ) {
    this.#plans = plans
    this.#resolver = resolver
    this.#findTenant = findTenant
    this.#reporter = reporter
  }

  /** `known` and `plan` are what the caller holds, if any. Nothing if the limits cannot be found. */
  async find(
    receipt: Receipt,
    known: unknown,
    reloads: boolean,
    plan?: Plan
  ): Promise<Found | undefined> {
    const loaded = reloads && this.#findTenant ? await this.#load(receipt) : undefined
    const tenant = loaded ?? known

    const entries: QuotaEntry[] = []
    for (const { entry } of receipt.items) {
      entries.push(entry)
      if (entry.draw) entries.push(entry.draw.pool)
    }
    const present = entries.map(({ quota }) => ({ quota: this.#plans.quota(quota.name) }))
    const subjects: Record<string, string | undefined> = {}
    for (const { quota, subject } of entries) if (quota.subject) subjects[quota.subject] = subject
    try {
      if (!tenant) return await this.#overridden(receipt, entries, subjects)
      const entitlement = await this.#resolver.resolve(
        tenant,
        present,
        subjects,
        reloads ? undefined : plan
      )
      const allowances = new Map<QuotaEntry, Allowance>()
      let confirmed = !!loaded
      for (let index = 0; index < entries.length; index++) {
        const before = entries[index].allowance
        const allowance = this.#resolver.allowance(entitlement, present[index].quota)
        allowances.set(entries[index], allowance)
        confirmed ||= allowance !== before && !isDeepStrictEqual(allowance.terms, before.terms)
      }
      return { allowances, tenant, confirmed }
    } catch (error) {
      this.#reporter.failure("A commit could not find its tenant's present limits", error)
    }
  }

  /** The plan is unknown without the tenant, but its id is enough to find its overrides. */
  async #overridden(
    { tenant }: Receipt,
    entries: QuotaEntry[],
    subjects: object
  ): Promise<Found | undefined> {
    const overlay = await this.#resolver.overlay(tenant, subjects)
    if (!overlay) return
    const allowances = new Map(entries.map((entry) => [entry, overlay(entry.allowance)]))
    return { allowances, tenant: undefined, confirmed: false }
  }

  async #load({ tenant }: Receipt): Promise<unknown> {
    try {
      return await this.#findTenant!(String(tenant.id))
    } catch (error) {
      this.#reporter.failureOnce(
        '"tenants.find" failed, so a commit could not load its tenant',
        error
      )
    }
  }
}
