import { describe, expect, test, type TestContext } from 'vitest'
import { eventually, has } from '../helpers/servers.js'
import { startProxiedCluster } from './cluster.js'
import { QUOTAS, startService, stopping } from './scene.js'

const key = { idempotencyKey: 'job-1' }
const charges = { api: 3, all: 3 }
const quotas = { ...QUOTAS, visits: { ...QUOTAS.perUser, tenantless: true } }
const patient = { quotas, resilience: { timeout: 20_000 } }

/** `first` is behind the proxies, and `other` is not. The dumps have 10 units on each counter. */
async function startScene(t: TestContext) {
  const cluster = await stopping(t, startProxiedCluster())
  const { nodes, proxies, owners } = cluster
  const at = { shared: owners[0], home: (owners[0] + 1) % 3 }
  const tenant = cluster.tenantOn(at.home)
  const first = await startService(t, cluster.config, { quotas })
  const other = await startService(t, { clusters: nodes.map(({ config }) => config) }, patient)
  await other.quotas.attempt(tenant, { api: 10, all: 10 })
  await first.state(tenant, 'api')
  await Promise.all(nodes.map((node) => node.call('save')))

  return {
    ...{ first, other, tenant },
    home: proxies[at.home],

    /** Restarts these nodes from their dumps, and has `retry` run before `first` finds out. */
    async lose(legs: readonly (keyof typeof at)[], retry: () => Promise<unknown>) {
      proxies.forEach((proxy) => proxy.cut())
      await Promise.all(legs.map((leg) => nodes[at[leg]].kill()))
      await Promise.all(legs.map((leg) => nodes[at[leg]].start()))
      for (const node of nodes)
        await eventually(async () => /state:ok/.test(await node.call('cluster', 'info')))
      await retry()
      proxies.forEach((proxy) => proxy.heal())
    },

    /** Used and held, on the tenant's counter and on the shared one. */
    async both() {
      await other.settled()
      return [await first.state(tenant, 'api'), await first.state(null, 'all')]
    },
  }
}

const onBoth = (used: number, held: number) => [
  [used, held],
  [used, held],
]

describe.skipIf(!has('redis-server'))('a keyed call in two steps that a cluster loses', () => {
  test.for([{ legs: ['home'] }, { legs: ['shared'] }, { legs: ['home', 'shared'] }] as const)(
    'counts once if it is retried before it is sent again: $legs',
    async ({ legs }, t) => {
      const { first, other, tenant, lose, both } = await startScene(t)
      await first.quotas.attempt(tenant, charges, key)
      await first.quotas.attempt(tenant, { api: 20, all: 20 }, { idempotencyKey: 'not retried' })
      await lose(legs, () => other.quotas.attempt(tenant, charges, key))
      expect(await both()).toEqual(onBoth(33, 0))
    }
  )

  test('counts once if it was pending, and is lost after it was charged', async (t) => {
    const { first, other, tenant, home, lose, both } = await startScene(t)
    home.cut()
    expect(await first.quotas.attempt(tenant, charges, key)).toMatchObject({ degraded: true })
    home.heal()
    await first.settled()
    await lose(['home'], () => other.quotas.attempt(tenant, charges, key))
    expect(await both()).toEqual(onBoth(13, 0))
  })

  test.for(['#ann', 'ann'.repeat(50)])('counts once for the tenantless %s', async (user, t) => {
    const { first, other, tenant, lose } = await startScene(t)
    const call = [tenant, { api: 3, visits: 3 }, { ...key, subjects: { user } }] as const
    await first.quotas.attempt(...call)
    await lose(['home'], () => other.quotas.attempt(...call))
    expect(await first.state(tenant, 'api')).toEqual([13, 0])
    expect(await first.state(null, 'visits', { subjects: { user } })).toEqual([3, 0])
  })

  test('is held once if it is a reservation', async (t) => {
    const { first, other, tenant, lose, both } = await startScene(t)
    await eventually(async () => !(await first.quotas.check(tenant, charges)).degraded)
    await first.quotas.reserve(tenant, charges, key)
    await lose(['home'], () => other.quotas.reserve(tenant, charges, key))
    expect(await both()).toEqual(onBoth(10, 3))
  })
})
