import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { SHARD_TAGS, shardFor } from '../../src/core/keys.js'
import { eventually, freePort, has, HOST, startCluster, startRedis } from '../helpers/servers.js'
import { startProxiedCluster } from './cluster.js'
import { acme, startService, stopping, timeOf, UNAVAILABLE } from './scene.js'

const key = { idempotencyKey: 'job-1' }

/** `shared` leads to the node with the global counters, and `home` to the tenant's. */
async function startScene(t: any, config?: object) {
  const cluster = await stopping(t, startProxiedCluster())
  const service = await startService(t, cluster.config, config)
  const node = (cluster.owners[0] + 1) % 3
  const tenant = cluster.tenantOn(node)
  await service.quotas.check(tenant, { api: 1, all: 1 })
  const direct = { clusters: cluster.nodes.map((one) => one.config) }
  const [shared, home] = [cluster.proxies[cluster.owners[0]], cluster.proxies[node]]
  const both = async () => [await service.state(tenant, 'api'), await service.state(null, 'all')]
  return { ...service, cluster, direct, tenant, shared, home, both }
}

describe.skipIf(!has('redis-server')).concurrent('Redis Cluster', () => {
  test.for(['cut', 'blackHole'] as const)(
    'a %s node degrades only its own tenants',
    async (fault, t) => {
      const { quotas, cluster, state, settled, logs } = await startScene(t)
      const tenants = Array.from({ length: 60 }, (_, id) => ({ id }))
      const round = () => Promise.all(tenants.map((tenant) => quotas.attempt(tenant, { api: 1 })))
      await round()
      for (const node of cluster.nodes) expect(await node.call('keys', '*:api:*')).not.toEqual([])

      cluster.proxies[1][fault]()
      for (let turn = 0; turn < 10; turn++, await sleep(250)) {
        const decisions = await round()
        expect(decisions.map(({ degraded }) => degraded)).toEqual(
          tenants.map(({ id }) => cluster.owners[shardFor(`${id}`)] === 1)
        )
      }
      cluster.proxies[1].heal()
      expect(await timeOf(settled)).toBeLessThan(2000)
      for (const tenant of tenants) expect(await state(tenant, 'api')).toEqual([11, 0])
      expect(logs).toHaveLength(2)
    }
  )

  test('a process boots while the whole cluster is away', async (t) => {
    const { cluster, tenant } = await startScene(t)
    cluster.proxies.forEach((proxy) => proxy.cut())
    const { quotas, state } = await startService(t, cluster.config)
    expect(await quotas.attempt(tenant, { api: 2, all: 2 })).toMatchObject({ degraded: true })
    cluster.proxies.forEach((proxy) => proxy.heal())
    expect([await state(tenant, 'api'), await state(null, 'all')]).toEqual([
      [2, 0],
      [2, 0],
    ])
  })

  test('tenant, user and global limits hold across processes, with keys and reservations', async (t) => {
    const { direct, state } = await startScene(t)
    const patient = { resilience: { timeout: 20_000 } }
    const services = await Promise.all([1, 2, 3].map(() => startService(t, direct, patient)))
    const tenants = Array.from({ length: 8 }, (_, id) => ({ id }))
    const subjects = { user: 'ann' }
    await services[0].quotas.setUsage(tenants[1], 'api', 98)
    await services[0].quotas.setUsage(tenants[2], 'perUser', 100, { subjects })

    const admitted = new Set<string>()
    const charges = { api: 1, perUser: 1, all: 1 }
    const race = async ({ quotas }: any, tenant: { id: number }) => {
      for (let job = 0; job < 40; job++) {
        const options = { subjects, idempotencyKey: job }
        try {
          if (job % 2) await (await quotas.reserve(tenant, charges, options)).commit()
          else if (!(await quotas.attempt(tenant, charges, options)).allowed) continue
          admitted.add(`${tenant.id} ${job}`)
        } catch (error) {
          expect(error).toMatchObject({ status: 429 })
        }
      }
    }
    await Promise.all(services.flatMap((service) => tenants.map((one) => race(service, one))))

    expect(admitted.size).toBeGreaterThan(90)
    expect(admitted.size).toBeLessThanOrEqual(100)
    expect(await state(null, 'all')).toEqual([admitted.size, 0])
    for (const { id } of tenants) {
      const count = [...admitted].filter((name) => name.startsWith(`${id} `)).length
      expect(count).toBeLessThanOrEqual([100, 2, 0][id] ?? 100)
      expect(await state({ id }, 'api')).toEqual([count + (id === 1 ? 98 : 0), 0])
      expect(await state({ id }, 'perUser', { subjects })).toEqual([id === 2 ? 100 : count, 0])
    }
  })

  const faults = ['home', 'shared'].flatMap((leg) =>
    ['fail-open', 'fail-closed'].map((policy) => [leg as 'home', policy] as const)
  )
  test.for(faults)('a late reply on the %s leg counts once under %s', async ([leg, policy], t) => {
    const { quotas, tenant, both, degraded, recovered, ...scene } = await startScene(t, { policy })
    const charges = { api: 3, all: 3 }
    const used = { idempotencyKey: 'used' }
    await quotas.attempt(tenant, charges, used)

    scene[leg].stall('replies')
    await Promise.allSettled([
      quotas.attempt(tenant, charges),
      quotas.attempt(tenant, charges, key),
      quotas.attempt(tenant, charges, used),
      quotas.reserve(tenant, charges).then((reservation: any) => reservation.commit()),
    ])
    await Promise.allSettled([quotas.attempt(tenant, charges, key)])
    scene[leg].heal()
    const expected = [policy === 'fail-open' ? 12 : 3, 0]
    expect(await both()).toEqual([expected, expected])
    expect(degraded()).toHaveLength(policy === 'fail-open' ? 6 - Number(leg === 'shared') : 5)
    expect(recovered()).toHaveLength(1)
  })

  test('a retry that another process admits keeps both legs of a call that got 503', async (t) => {
    const { quotas, tenant, home, direct, both } = await startScene(t, { policy: 'fail-closed' })
    const other = await startService(t, direct)
    const charges = { api: 3, all: 3 }
    home.stall('replies')
    await expect(quotas.attempt(tenant, charges, key)).rejects.toMatchObject(UNAVAILABLE)
    expect(await other.quotas.attempt(tenant, charges, key)).toMatchObject({ replayed: true })
    home.heal()
    expect(await both()).toEqual([
      [3, 0],
      [3, 0],
    ])
  })

  test('the refund of a retry that was never charged takes nothing off either leg', async (t) => {
    const { quotas, tenant, home, both } = await startScene(t)
    const charges = { api: 3, all: 3 }
    await quotas.attempt(tenant, charges, key)
    home.cut()
    await quotas.refund(await quotas.attempt(tenant, charges, key))
    home.heal()
    expect(await both()).toEqual([
      [3, 0],
      [3, 0],
    ])
  })

  test('a call on two silent nodes waits for one deadline', async (t) => {
    const { quotas, tenant, cluster, both } = await startScene(t)
    const newcomer = cluster.tenantOn(cluster.owners[0])
    const reservation = await quotas.reserve(tenant, { api: 3, all: 3 })
    cluster.proxies.forEach((proxy) => proxy.blackHole())
    expect(await timeOf(() => reservation.commit())).toBeLessThanOrEqual(600)
    expect(await timeOf(() => quotas.consume(newcomer, 'api'))).toBeLessThanOrEqual(600)
    cluster.proxies.forEach((proxy) => proxy.heal())
    expect(await both()).toEqual([
      [3, 0],
      [3, 0],
    ])
  })

  test("a global quota alone does not need the tenant's node", async (t) => {
    const { quotas, tenant, home } = await startScene(t)
    home.cut()
    expect(await quotas.consume(tenant, 'all', 2)).toBe(2)
  })

  test('a slot that is being moved loses nothing', async (t) => {
    const { quotas, tenant, cluster, state } = await startScene(t)
    let [calls, moving] = [0, true]
    const caller = (async () => {
      for (; moving; await sleep(2))
        await quotas.consume(tenant, 'bulk', 1, { idempotencyKey: ++calls })
    })()
    for (const pause of [0, 1200]) {
      await sleep(100)
      await cluster.move(shardFor(`${tenant.id}`), () => sleep(pause))
    }
    moving = false
    await caller
    expect(await state(tenant, 'bulk')).toEqual([calls, 0])
  })

  test('a replica takes over from a dead master', async (t) => {
    const quick = ['--cluster-node-timeout', '1000', '--repl-diskless-sync-delay', '0']
    const cluster = await stopping(t, startCluster(quick))
    const bus = await freePort()
    const clustered = ['--cluster-enabled', 'yes', '--cluster-port', `${bus}`, ...quick]
    const replica = await stopping(t, startRedis(clustered))
    const slot = await replica.call('cluster', 'keyslot', SHARD_TAGS[shardFor(acme.id)])
    const master = cluster.nodes[Math.floor((3 * slot) / 16_384)]
    await master.call('cluster', 'meet', HOST, replica.port, bus)
    const id = await master.call('cluster', 'myid')
    await eventually(() => replica.call('cluster', 'replicate', id))
    for (const node of cluster.nodes) {
      await eventually(async () => /slave/.test(await node.call('cluster', 'nodes')))
    }

    const { quotas, state } = await startService(t, cluster.config)
    await quotas.consume(acme, 'api', 5)
    await eventually(async () => (await replica.call('keys', '*:api:*')).length === 1)
    await master.kill()
    expect(await quotas.attempt(acme, { api: 2 })).toMatchObject({ degraded: true })
    expect(await state(acme, 'api')).toEqual([7, 0])
  })

  test.for(['app:', '{app}:'])('keyPrefix %s is on every key', async (keyPrefix, t) => {
    const cluster = await stopping(t, startCluster())
    const single = await stopping(t, startRedis())
    for (const config of [
      { ...single.config, keyPrefix },
      { ...cluster.config, clusterOptions: { keyPrefix } },
      { ...cluster.config, clusterOptions: { redisOptions: { keyPrefix } } },
    ]) {
      const { quotas, state } = await startService(t, config)
      await quotas.reset(acme)
      await (await quotas.reserve(acme, { api: 2, all: 2 })).commit()
      expect(await state(acme, 'api')).toEqual([2, 0])
    }
    const keys = await Promise.all([single, ...cluster.nodes].map((node) => node.call('keys', '*')))
    expect(keys.flat().filter((name) => !name.startsWith(`${keyPrefix}quotas:`))).toEqual([])
  })
})
