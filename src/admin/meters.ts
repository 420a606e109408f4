import { DependencyUnavailableException } from '../core/exceptions.js'
import type { AnyTenant, Decision, QuotaStatus, ReadOptions } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import type { Admin } from './admin.js'
import type { Meter, QuotaWords } from './replies.js'

/** `amount` is the size of the call in question, 1 unless given. */
type ProbeOptions = ReadOptions & { amount?: number }

export function quotaWords({ name, shown }: Quota): QuotaWords {
  return { label: shown?.label ?? name, unit: shown?.unit ?? null }
}

/** Whether the amount would be admitted. Unlike `check`, it throws during an outage. */
export async function probe(
  admin: Admin,
  tenant: AnyTenant | null,
  quota: string,
  { amount, subjects }: ProbeOptions = {}
): Promise<Decision> {
  const decision = await admin.service
    .check(tenant, { [quota]: amount || 1 }, { subjects })
    .catch((error) => {
      if (error?.code !== 'E_INVALID_PRICE') throw error
      // A price may need dimensions that only a real call has. Then the pool's own room decides.
      return admin.service.check(tenant, { [admin.parts.plans.quota(quota).draws!.pool.name]: 1 })
    })
  if (!decision.degraded) return decision
  const { dependency } = admin.parts.client.store
  throw new DependencyUnavailableException(dependency, 'check', undefined)
}

export async function toMeter(
  admin: Admin,
  tenant: AnyTenant | null,
  plain: QuotaStatus,
  options?: ProbeOptions
): Promise<Meter> {
  const { clock, plans } = admin.parts
  const status = { ...plain, ...quotaWords(plans.quota(plain.quota)) }
  if (status.remaining >= (options?.amount || 1) && !status.blockedUntil) {
    return { ...status, state: 'ok', freesAt: null }
  }
  const { allowed, retryAfter } = await probe(admin, tenant, status.quota, options)
  if (allowed) return { ...status, state: 'spent', freesAt: null }
  // `retryAfter` is rounded up, so a window's end would otherwise show up to a second late.
  const second = Math.floor(clock.now() / 1000)
  const freesAt = retryAfter === undefined ? null : new Date((second + retryAfter) * 1000)
  return { ...status, state: status.blockedUntil ? 'blocked' : 'refusing', freesAt }
}

export async function readMeters(
  admin: Admin,
  tenant: AnyTenant | null,
  quotas: Quota[],
  options?: ProbeOptions
): Promise<{ plan: string; meters: Meter[] }> {
  const { plan, statuses } = await admin.parts.reader.read('snapshot', tenant, quotas, {
    subjects: options?.subjects,
  })
  const meters = statuses.map((status) => toMeter(admin, tenant, status, options))
  return { plan, meters: await Promise.all(meters) }
}
