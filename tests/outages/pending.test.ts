import { describe, expect, test, vi } from 'vitest'
import { correctSkew } from '../../src/client/pending_operation.js'
import { StoreFault } from '../../src/core/errors.js'
import { eventually, has } from '../helpers/servers.js'
import { startProxiedCluster } from './cluster.js'
import { acme, startScene, startService, stopping, UNAVAILABLE } from './scene.js'

const key = { idempotencyKey: 'job-1' }

describe.skipIf(!has('redis-server')).concurrent('pending operations', () => {
  test("a request's own refund takes its charge back", async (t) => {
    const { quotas, components, proxy, enforce, state, recovered } = await startScene(t)
    proxy.cut()
    await quotas.consume(acme, 'api', 2)
    const { receipt } = await enforce(acme, { api: 5 })
    await components.refunds.refund(receipt, 'exclusive')
    proxy.heal()
    expect(await state(acme, 'api')).toEqual([2, 0])
    expect(recovered()).toMatchObject([{ amount: 2 }])
  })

  test('a key that was used for something else meanwhile does not drop the usage', async (t) => {
    const { quotas, proxy, redis, state } = await startScene(t)
    proxy.cut()
    await quotas.track(acme, 'api', 3, key)
    await (await startService(t, redis.config)).quotas.track(acme, 'api', 4, key)
    proxy.heal()
    expect(await state(acme, 'api')).toEqual([7, 0])
  })

  test('what the store cannot count, or has a fault for, is logged', async (t) => {
    const { quotas, components, proxy, settled, lost } = await startScene(t)
    await quotas.track(acme, 'api', Number.MAX_SAFE_INTEGER - 1)
    proxy.cut()
    await quotas.track(acme, 'api', 5)
    proxy.heal()
    await settled()
    expect(lost()).toMatchObject([{ tenantId: 'acme', quota: 'api', amount: 5 }])

    proxy.cut()
    await quotas.track(null, 'all', 6)
    vi.spyOn(components.client.store, 'apply').mockRejectedValueOnce(new StoreFault('Broken'))
    proxy.heal()
    await settled()
    expect(lost()[1]).toMatchObject({ tenantId: null, quota: 'all', amount: 6 })
  })

  test("a refund waits for another process's charge, though its own store is down too", async (t) => {
    const { quotas, proxy, state } = await startScene(t)
    const other = await startService(t, proxy.config)
    await other.quotas.consume(acme, 'api', 1)
    proxy.cut()
    const { id } = await quotas.attempt(acme, { api: 5 })
    expect(await other.quotas.refund(id)).toBe(true)
    expect(other.degraded().at(-1)).toMatchObject({ operation: 'refund' })
    proxy.heal()
    await other.settled()
    await eventually(async () => expect(await state(acme, 'api')).toEqual([1, 0]))
  })

  test('a shutdown sends a refund that was still waiting for its charge', async (t) => {
    const { quotas, proxy, redis } = await startScene(t)
    const other = await startService(t, redis.config)
    proxy.cut()
    await other.quotas.refund(await quotas.attempt(acme, { api: 5 }))
    expect(other.components.outageLog.size).toBe(1)
    await other.components.close()
    expect([other.components.outageLog.size, other.lost()]).toEqual([0, []])
    expect(await redis.call('keys', '*}o:????????????????.1')).toHaveLength(1)
  })

  test("extending a lease in an outage follows the quota's policy", async (t) => {
    const { quotas, proxy, degraded } = await startScene(t)
    const [open, closed] = [
      await quotas.reserve(acme, { api: 1 }),
      await quotas.reserve(acme, { login: 1 }),
    ]
    proxy.cut()
    expect(await open.extend('5 minutes')).toBe(true)
    await expect(closed.extend('5 minutes')).rejects.toMatchObject(UNAVAILABLE)
    expect(degraded().map(({ policy }) => policy)).toEqual(['fail-open', 'fail-closed'])
  })
})

describe.skipIf(!has('redis-server')).concurrent('two steps on a cluster', () => {
  async function start(t: any, config?: object) {
    const cluster = await stopping(t, startProxiedCluster())
    const node = (cluster.owners[0] + 1) % 3
    const service = await startService(t, cluster.config, config)
    const tenant = cluster.tenantOn(node)
    await service.quotas.check(tenant, { api: 1, all: 1 })
    return { ...service, tenant, home: cluster.proxies[node] }
  }

  test("a snapshot reads the tenant's shard and the shared one", async (t) => {
    const perIp = { per: 'ip', tenantless: true, limit: 9 }
    const { quotas, tenant } = await start(t, {
      quotas: { perIp, api: { limit: 9 }, all: { per: 'global', limit: 9 } },
    })
    const subjects = { ip: '203.0.113.9' }
    await quotas.attempt(tenant, { perIp: 2, api: 3 }, { subjects })
    expect((await quotas.snapshot(tenant, { subjects })).usage).toEqual({ perIp: 2, api: 3 })
    expect(await quotas.getUsage(tenant, 'perIp', { subjects })).toBe(2)
  })

  test("a fault on the tenant's shard takes the shared step back", async (t) => {
    const { quotas, components, tenant, state } = await start(t)
    const { store } = components.client
    const apply = store.apply.bind(store)
    vi.spyOn(store, 'apply')
      .mockImplementationOnce(apply)
      .mockRejectedValueOnce(new StoreFault('Broken'))
    await expect(quotas.attempt(tenant, { api: 3, all: 3 })).rejects.toThrow('Broken')
    await eventually(async () => expect(await state(null, 'all')).toEqual([0, 0]))
  })

  test('a call and its retry that both got 503 are undone, in whatever order they name quotas', async (t) => {
    const { quotas, tenant, home, state } = await start(t, { policy: 'fail-closed' })
    await quotas.track(tenant, 'api', 100)
    await quotas.grant(tenant, 'api', 10, { id: 'pack' })
    await quotas.track(tenant, 'bulk', 50)
    home.stall('replies')
    const calls = await Promise.allSettled([
      quotas.attempt(tenant, { api: 3, bulk: 4, all: 5 }, key),
      quotas.attempt(tenant, { all: 5, bulk: 4, api: 3 }, key),
    ])
    expect(calls).toMatchObject([{ reason: UNAVAILABLE }, { reason: UNAVAILABLE }])
    home.heal()
    expect([
      await state(tenant, 'api'),
      await state(tenant, 'bulk'),
      await state(null, 'all'),
    ]).toEqual([
      [100, 0],
      [50, 0],
      [0, 0],
    ])
    expect((await quotas.check(tenant, { api: 0 })).statuses[0].credits).toBe(10)
  })
})

test.each([
  ['a late charge', { type: 'charge', at: 100 }, { at: 130 }],
  [
    'a refund of a charge that the store timed',
    { type: 'settle', at: 100, origins: [{ generation: 0 }] },
    { at: 100 },
  ],
  [
    'a refund of a buffered charge',
    { type: 'settle', at: 100, origins: [{ generation: -1 }] },
    { at: 130 },
  ],
  [
    'a commit of a stored hold',
    { type: 'settle', at: 100, reservedAt: 50 },
    { at: 130, reservedAt: 50 },
  ],
  [
    'a commit of a hold from the outage',
    {
      type: 'settle',
      at: 100,
      reservedAt: 50,
      limitsAt: 50,
      entries: [{ unchecked: 1, rule: { end: 0 } }],
    },
    { at: 130, reservedAt: 80, limitsAt: 80 },
  ],
])("clock skew moves only this process's own times: %s", (_, fields, expected) => {
  const operation: any = { entries: [], ...fields }
  correctSkew({ operation }, 30)
  expect(operation).toMatchObject(expected)
})
