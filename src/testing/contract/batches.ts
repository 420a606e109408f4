import { deepEqual, equal } from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import type { Operation } from '../../core/operations.js'
import { TenantKey } from '../../core/tenant_key.js'
import type { Batch } from '../../stores/contract.js'
import { QuotaEntry } from '../../usage/quota_entry.js'
import type { Case, Scene } from './scene.js'

function batchFactory({ components, tenant }: Scene): (sequence: number) => Batch {
  const producer = randomUUID()
  const now = components.clock.now()
  const tenantKey = TenantKey.of(tenant)
  const allowance = components.plans.defaultPlan.allowances.get('api')!
  const entries = [new QuotaEntry(allowance, tenantKey, undefined, 1, 0, now)]
  const operation: Operation = {
    type: 'charge',
    enforcement: 'enforce',
    shard: tenantKey.shard,
    entries,
  }
  return (sequence) => ({
    producer,
    sequence,
    now,
    partition: components.client.partitionOf(tenantKey.shard),
    operations: [operation, operation],
  })
}

export const BATCHES: Case[] = [
  {
    name: 'a batch that is sent again, or cancelled after it ran, gives its first result',
    quotas: { api: { limit: 10 } },
    async run(scene) {
      const { store, quotas, tenant } = scene
      const batch = batchFactory(scene)
      const first = await store.apply(batch(1))
      deepEqual(await store.apply(batch(1)), first)
      deepEqual(await store.cancel(batch(1)), first)
      equal(await quotas.getUsage(tenant, 'api'), 2)
    },
  },
  {
    name: 'a batch that was cancelled, or overtaken by a later one of its producer, never runs',
    quotas: { api: { limit: 10 } },
    async run(scene) {
      const { store, quotas, tenant } = scene
      const batch = batchFactory(scene)
      equal(await store.cancel(batch(1)), null)
      await store.apply(batch(1)).catch(() => {})
      await store.apply(batch(3))
      await store.apply(batch(2)).catch(() => {})
      equal(await quotas.getUsage(tenant, 'api'), 2)
    },
  },
]
