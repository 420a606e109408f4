import { DependencyUnavailableException } from '../core/exceptions.js'
import type { AnyTenant } from '../core/types.js'
import type { Lists, RefusalStreak, UsageSample } from '../monitoring/watchlist.js'
import type { Admin, AdminParts } from './admin.js'
import { inspect } from './health.js'
import { findTenant, quotaNamed, requireTenant, tenantLabel } from './lookups.js'
import { readMeters } from './meters.js'
import type { Overview, Refusal, TenantReport, UsagePage, UsageRow } from './replies.js'
import { usedShare } from './share.js'
import { validate } from './validators.js'

const PER_PAGE = 10
const MOST_REFUSALS = 20

type Watched = Pick<RefusalStreak, 'tenantId' | 'quota'> & Partial<RefusalStreak>
type LiveRow = Omit<UsageRow, 'tenant'> & Pick<Refusal, 'tenant'>

/** One request's view of the watchlist. Only the rows that it shows are loaded and read afresh. */
export class Reports {
  #admin: Admin
  #parts: AdminParts
  #tenants = new Map<string, Promise<AnyTenant | null>>()

  constructor(admin: Admin) {
    this.#admin = admin
    this.#parts = admin.parts
  }

  /** Also answers during an outage, which is when an operator needs it most. */
  async overview(): Promise<Overview> {
    const { health, lists } = await inspect(this.#parts)
    const empty = { health, nearest: await this.#page([]), refused: [], global: [] }
    if (health.store.state !== 'up') return empty
    try {
      const [nearest, refused, { meters }] = await Promise.all([
        this.#page(lists.nearest),
        this.#refusals(lists.refused),
        readMeters(this.#admin, null, this.#parts.reader.quotasFor(null)),
      ])
      // Those that are still being refused come first.
      refused.sort((a, b) => Number(a.meter?.state === 'ok') - Number(b.meter?.state === 'ok'))
      return { health, nearest, refused, global: meters }
    } catch (error) {
      if (!(error instanceof DependencyUnavailableException)) throw error
      health.store.state = 'down'
      return empty
    }
  }

  async usage(input: unknown): Promise<UsagePage> {
    const { page, perPage, quota } = validate.page(input)
    const name = quota && quotaNamed(this.#parts.plans, quota).name
    const { nearest } = await this.#lists()
    return this.#page(
      nearest.filter((one) => !name || one.quota === name),
      page,
      perPage
    )
  }

  async tenant(id: string): Promise<TenantReport> {
    const tenant = await requireTenant(this.#parts.settings, id)
    const label = tenantLabel(tenant)
    this.#tenants.set(label.id, Promise.resolve(tenant))
    const [usage, lists] = await Promise.all([
      readMeters(this.#admin, tenant, this.#parts.reader.quotasFor(tenant)),
      this.#lists(),
    ])
    const streaks = lists.refused.filter(({ tenantId }) => tenantId === label.id)
    return { tenant: label, ...usage, refused: await this.#refusals(streaks) }
  }

  async #lists(): Promise<Lists> {
    const { observer, client } = this.#parts
    const lists = await observer.watchlist.read()
    if (lists) return lists
    throw new DependencyUnavailableException(client.store.dependency, 'watchlist', undefined)
  }

  async #page(
    samples: UsageSample[],
    page: number = 1,
    perPage: number = PER_PAGE
  ): Promise<UsagePage> {
    const shown = samples.slice((page - 1) * perPage, page * perPage)
    const rows = await Promise.all(shown.map((one) => this.#live(one)))
    const data = rows.filter((row): row is UsageRow => !!row?.tenant)
    data.sort((a, b) => usedShare(b.meter) - usedShare(a.meter))
    return { data, meta: { page, perPage, total: samples.length } }
  }

  #refusals(streaks: RefusalStreak[]): Promise<Refusal[]> {
    const refusals = streaks.slice(0, MOST_REFUSALS).map(async (streak): Promise<Refusal> => {
      const { tenantId, quota, subject = null, since, last, count } = streak
      const live = await this.#live(streak)
      return {
        tenant: tenantId === null ? null : (live?.tenant ?? { id: tenantId, name: null }),
        quota,
        subject,
        since: new Date(since),
        last: new Date(last),
        count,
        meter: live?.meter ?? null,
      }
    })
    return Promise.all(refusals)
  }

  /**
   * Reads current usage. Returns nothing if the tenant or quota is gone or cannot be read, so that
   * one bad row does not fail the list.
   */
  async #live(watched: Watched): Promise<LiveRow | undefined> {
    const { tenantId, quota: name, subject, attempted: amount } = watched
    const quota = this.#parts.plans.quotas.get(name)
    if (!quota) return
    try {
      const tenant = tenantId === null ? null : await this.#tenant(tenantId)
      if (!tenant && !quota.shared) return
      const subjects = quota.subject ? { [quota.subject]: subject } : undefined
      const { plan, meters } = await readMeters(this.#admin, tenant, [quota], {
        subjects,
        amount,
      })
      return meters[0] && { tenant: tenant && tenantLabel(tenant), plan, meter: meters[0] }
    } catch (error) {
      if (error instanceof DependencyUnavailableException) throw error
      this.#parts.reporter.failure("A tenant's usage could not be listed", error)
    }
  }

  #tenant(id: string): Promise<AnyTenant | null> {
    if (!this.#tenants.has(id)) this.#tenants.set(id, findTenant(this.#parts.settings, id))
    return this.#tenants.get(id)!
  }
}
