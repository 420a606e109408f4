import { deepEqual, equal } from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { Charge } from '../../accounting/charge.js'
import { Owner } from '../../accounting/owner.js'
import type { Batch, Operation } from '../../stores/contract.js'
import type { Case, Scene } from './scene.js'

function batchesOf({ engine, tenant }: Scene): (sequence: number) => Batch {
  const lane = randomUUID()
  const now = engine.gateway.clock.now()
  const owner = Owner.of(tenant)
  const allowance = engine.plans.defaultPlan.allowances.get('api')!
  const entries = [new Charge(allowance, owner, undefined, 1, 0, now)]
  const operation: Operation = { type: 'charge', mode: 'enforce', shard: owner.shard, entries }
  return (sequence) => ({
    lane,
    sequence,
    now,
    partition: engine.gateway.partitionOf(owner.shard),
    operations: [operation, operation],
  })
}

export const BATCHES: Case[] = [
  {
    name: 'a batch that is sent again, or cancelled after it ran, gives its first result',
    quotas: { api: { limit: 10 } },
    async run(scene) {
      const { store, quotas, tenant } = scene
      const batch = batchesOf(scene)
      const first = await store.apply(batch(1))
      deepEqual(await store.apply(batch(1)), first)
      deepEqual(await store.cancel(batch(1)), first)
      equal(await quotas.getUsage(tenant, 'api'), 2)
    },
  },
  {
    name: 'a batch that was cancelled, or overtaken on its lane, never runs',
    quotas: { api: { limit: 10 } },
    async run(scene) {
      const { store, quotas, tenant } = scene
      const batch = batchesOf(scene)
      equal(await store.cancel(batch(1)), null)
      await store.apply(batch(1)).catch(() => {})
      await store.apply(batch(3))
      await store.apply(batch(2)).catch(() => {})
      equal(await quotas.getUsage(tenant, 'api'), 2)
    },
  },
]
