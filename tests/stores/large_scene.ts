import { randomUUID } from 'node:crypto'
import { TenantKey } from '../../src/core/tenant_key.js'
import type { QuotaStore } from '../../src/stores/contract.js'
import { createHarness } from '../../src/testing/harness.js'
import { QuotaEntry } from '../../src/usage/quota_entry.js'

export type Tenant = { id: string; period?: { start: Date; end: Date } }

export const range = (count: number) => [...Array(count).keys()]

export const newTenants = (count: number): Tenant[] =>
  range(count).map(() => ({ id: randomUUID() }))

/** A service on `store` whose clock moves only when told, so that days of usage take moments. */
export function openScene(store: QuotaStore, quotas: Record<string, object>) {
  const clock = { time: Date.parse('2031-01-02T12:00Z'), now: () => clock.time }
  const harness = createHarness(store, {
    clock,
    quotas,
    resilience: { timeout: 60_000 },
    subjects: { user: () => null },
    plans: {
      defaultPlan: 'only',
      definitions: { only: { limits: {} } },
      getBillingPeriod: (tenant: any) => tenant.period,
    },
  } as never)
  const { plans } = harness.components.settings

  /** Charges a unit at each of these past times, as a process does after an outage. */
  async function chargeAt(tenant: Tenant, quota: string, times: number[]) {
    const allowance = plans.defaultPlan.allowances.get(quota)!
    const key = TenantKey.of(tenant)
    const charge = (at: number) =>
      harness.components.client.send(
        {
          ...{ type: 'charge', enforcement: 'force', shard: key.shard, at },
          entries: [new QuotaEntry(allowance, key, undefined, 1, 0, at)],
        },
        clock.time
      )
    for (let from = 0; from < times.length; from += 128) {
      await Promise.all(times.slice(from, from + 128).map(charge))
    }
  }
  return { ...harness, clock, chargeAt }
}

export type Scene = ReturnType<typeof openScene>
