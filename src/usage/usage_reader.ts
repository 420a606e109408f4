import { Unanswered } from '../client/unanswered.js'
import { checkOptions } from '../core/method_options.js'
import type { Reading } from '../core/operations.js'
import { TenantKey } from '../core/tenant_key.js'
import type { ReadOptions, Snapshot } from '../core/types.js'
import type { Entitlement } from '../plans/limit_resolver.js'
import type { Quota } from '../plans/quota.js'
import type { UsageParts } from './parts.js'
import { QuotaEntry } from './quota_entry.js'
import { toStatus } from './status.js'
import { subjectFor } from './subjects.js'

type Parts = Pick<
  UsageParts,
  'plans' | 'resolver' | 'coordinator' | 'clock' | 'observer' | 'localCounts'
>

/** An undeclared quota has a counter and a snapshot. This tells whether the snapshot is in use. */
function showsGauge({ used, held, credits }: Reading, gauge: Reading): boolean {
  return used + held + credits === 0 || (used === 0 && gauge.used > 0)
}

/** Reads limits and usage, and writes nothing. */
export class UsageReader {
  #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  async entitlement(tenant: unknown, quotas: Quota[], options?: ReadOptions): Promise<Entitlement> {
    TenantKey.of(tenant)
    const items = quotas.map((quota) => ({ quota }))
    return this.#parts.resolver.resolve(tenant, items, options?.subjects)
  }

  /** The tenant's own quotas, and those that count per one of the subjects given. */
  quotasFor(tenant: unknown, options?: ReadOptions): Quota[] {
    const subjects = (options?.subjects ?? {}) as Record<string, unknown>
    return [...this.#parts.plans.quotas.values()].filter(({ subject, shared }) => {
      if (tenant === null && !shared) return false
      return subject ? (subjects[subject] ?? '') !== '' : shared === (tenant === null)
    })
  }

  async read(
    method: 'getUsage' | 'snapshot',
    tenant: unknown,
    quotas: Quota[],
    options?: ReadOptions
  ): Promise<Snapshot> {
    checkOptions(method, options)
    const { resolver, coordinator, clock, observer, localCounts } = this.#parts
    const tenantKey = TenantKey.of(tenant)
    const items = quotas.map((quota) => ({ quota }))
    const entitlement = await resolver.resolve(tenant, items, options?.subjects)
    const now = clock.now()

    const entries: QuotaEntry[] = []
    for (const quota of quotas) {
      const subject = subjectFor(quota, options?.subjects)
      if (subject === null) continue
      const allowance = resolver.allowance(entitlement, quota)
      entries.push(new QuotaEntry(allowance, tenantKey, subject, 0, 0, now))
      if (!quota.declared)
        entries.push(new QuotaEntry(allowance.gauge, tenantKey, subject, 0, 0, now))
    }
    const read = await coordinator.read(tenantKey.shard, entries, now)
    if (read instanceof Unanswered) throw observer.failedClosed(method, tenantKey.id, read.error)
    const { readings } = read
    localCounts?.learn(entries, read)

    const snapshot: Snapshot = { plan: entitlement.name, limits: {}, usage: {}, statuses: [] }
    for (let index = 0; index < entries.length; index += entries[index].quota.declared ? 1 : 2) {
      const isGauge =
        !entries[index].quota.declared && showsGauge(readings[index], readings[index + 1])
      const shown = isGauge ? index + 1 : index
      const [entry, reading] = [entries[shown], readings[shown]]
      const status = toStatus(entry, reading)
      if (reading.retryAt > 0) status.blockedUntil = new Date(reading.retryAt)
      snapshot.statuses.push(status)
      snapshot.limits[status.quota] = status.limit
      snapshot.usage[status.quota] = entry.quota.traits.countsLeases ? status.held : status.used
    }
    return snapshot
  }
}
