import { DependencyUnavailableException } from '../core/exceptions.js'
import { DAY } from '../core/windows/duration.js'
import {
  isFull,
  isRanked,
  listKey,
  type Listed,
  type Lists,
  type RefusalStreak,
} from '../monitoring/lists.js'
import type { Admin, AdminParts } from './admin.js'
import { inspect, markDown } from './health.js'
import { LiveRows, inTurns } from './live_rows.js'
import { quotaNamed, requireTenant, tenantLabel } from './lookups.js'
import { readMeters } from './meters.js'
import type {
  Meter,
  Overview,
  Page,
  Refusal,
  RefusalPage,
  TenantReport,
  UsagePage,
  UsageRow,
} from './replies.js'
import { isRefusing, usedShare } from './share.js'
import { validate } from './validators.js'

const USAGE_PER_PAGE = 10
const REFUSALS_PER_PAGE = 20
const LEAST_SHARE = 0.01

function pageOf<T>(all: T[], page: number = 1, perPage: number): Page<T> {
  const data = all.slice((page - 1) * perPage, page * perPage)
  return { data, meta: { page, perPage, total: all.length } }
}

/**
 * One request's view of the watchlist. Every listed row is read afresh before the list is sorted
 * and cut, because a plan or a grant can change its place with no call.
 */
export class Reports {
  #admin: Admin
  #parts: AdminParts
  #live: LiveRows

  constructor(admin: Admin) {
    this.#admin = admin
    this.#parts = admin.parts
    this.#live = new LiveRows(admin)
  }

  /** Also answers during an outage, which is when an operator needs it most. */
  async overview(input: unknown = {}): Promise<Overview> {
    const { page, refusedPage } = validate.overview(input)
    const { health, lists: read } = await inspect(this.#parts, true)
    const lists = read ?? { nearest: [], refused: [], startedAt: 0 }
    const { data: refused, meta } = await this.#refusalPage(lists, refusedPage)
    const nearest = await this.#usagePage(lists, page)
    const global = await inTurns(read ? this.#parts.reader.quotasFor(null) : [], ({ name }) =>
      this.#live.meter({ tenantId: null, quota: name })
    )
    if (this.#live.missedAny && health.store.state === 'up') await markDown(this.#parts, health)
    return {
      health,
      nearest,
      refused,
      refusedMeta: meta,
      global: global.filter((meter): meter is Meter => !!meter),
      lists: !read ? 'unread' : this.#live.missedAny || this.#live.failedAny ? 'partial' : 'read',
    }
  }

  async usage(input: unknown): Promise<UsagePage> {
    const { page, perPage, quota } = validate.page(input)
    const usage = await this.#usagePage(await this.#lists(quota), page, perPage)
    if (this.#live.missedAny) throw this.#unavailable()
    return usage
  }

  async refusals(input: unknown): Promise<RefusalPage> {
    const { page, perPage, quota } = validate.page(input)
    return this.#refusalPage(await this.#lists(quota), page, perPage)
  }

  async tenant(id: string): Promise<TenantReport> {
    const tenant = await requireTenant(this.#parts.settings, id)
    const label = tenantLabel(this.#parts.settings, tenant)
    this.#live.know(tenant)
    const [usage, lists] = await Promise.all([
      readMeters(this.#admin, tenant, this.#parts.reader.quotasFor(tenant)),
      // On a cluster, the node that has the lists may be down while the tenant's is up.
      this.#parts.observer.watchlist.read(),
    ])
    const streaks = lists?.refused.filter(({ tenantId }) => tenantId === label.id) ?? []
    return { tenant: label, ...usage, refused: await this.#refusals(streaks) }
  }

  async #lists(quota: string | undefined): Promise<Lists> {
    const name = quota && quotaNamed(this.#parts.plans, quota).name
    const lists = await this.#parts.observer.watchlist.read(true)
    if (!lists) throw this.#unavailable()
    const isWanted = (one: Listed): boolean => !name || one.quota === name
    return {
      ...lists,
      nearest: lists.nearest.filter(isWanted),
      refused: lists.refused.filter(isWanted),
    }
  }

  async #usagePage(
    lists: Lists,
    page?: number,
    perPage: number = USAGE_PER_PAGE
  ): Promise<UsagePage> {
    // A tenant that was moved to a smaller plan may have been refused with no charge since.
    const ranked = [...lists.nearest, ...lists.refused].filter(({ quota: name }) => {
      const quota = this.#parts.plans.quotas.get(name)
      return quota && isRanked(quota)
    })
    const candidates = new Map(ranked.map((one) => [listKey(one), one]))
    const shares = await inTurns([...candidates.values()], async (listed) => {
      const row = await this.#live.read(listed)
      return { listed, row, share: row?.tenant ? usedShare(row.status) : 0 }
    })
    const fullest = shares
      .filter(({ share }) => share >= LEAST_SHARE)
      .sort((a, b) => b.share - a.share)
    const { data, meta } = pageOf(fullest, page, perPage)
    const rows = await inTurns(data, async ({ listed, row }) => {
      const meter = await this.#live.meter(listed)
      return meter && { tenant: await this.#live.label(listed.tenantId!), plan: row!.plan, meter }
    })
    return { data: rows.filter((row): row is UsageRow => !!row), meta }
  }

  async #refusalPage(
    lists: Lists,
    page?: number,
    perPage: number = REFUSALS_PER_PAGE
  ): Promise<RefusalPage> {
    const all = await this.#refusals(lists.refused)
    const { data, meta } = pageOf(all, page, perPage)
    const isYoung = lists.startedAt > 0 && this.#parts.clock.now() - lists.startedAt < DAY
    return {
      data,
      meta: {
        ...meta,
        stillRefused: all.filter(({ meter }) => isRefusing(meter)).length,
        isFull: isFull(lists.refused),
        startedAt: isYoung ? new Date(lists.startedAt) : null,
      },
    }
  }

  /** Those still refused come first, then those that cannot be read, each by its last refusal. */
  async #refusals(streaks: RefusalStreak[]): Promise<Refusal[]> {
    const rows = await inTurns(streaks, async (streak): Promise<Refusal> => {
      const { tenantId, quota, subject = null, since, last, count } = streak
      return {
        tenant: tenantId === null ? null : await this.#live.label(tenantId),
        quota,
        subject,
        since: new Date(since),
        last: new Date(last),
        count,
        meter: (await this.#live.meter(streak, streak.attempted)) ?? null,
      }
    })
    const rank = ({ meter }: Refusal): number => (isRefusing(meter) ? 0 : meter ? 2 : 1)
    return rows.sort((a, b) => rank(a) - rank(b) || b.last.getTime() - a.last.getTime())
  }

  #unavailable(): Error {
    const { dependency } = this.#parts.client.store
    return new DependencyUnavailableException(dependency, 'watchlist', undefined)
  }
}
