// An imitation of a host with a cluster behind one address: one cluster node that has every slot.
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { shardFor } from '../../src/core/keys.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { storeContract } from '../../src/testing/main.js'
import { startProxy } from '../helpers/proxy.js'
import { eventually, has, startClusterAtOneAddress, type RedisServer } from '../helpers/servers.js'
import { PATIENT } from '../helpers/stores.js'
import { TENANTS, startLedger, startProcess, until } from './scene.js'

const tenant = TENANTS.find(({ id }) => shardFor(id) > 0)!
const BOTH = { calls: 3, everyone: 3 }

describe.skipIf(!has('redis-server'))('a cluster behind one address', () => {
  let redis: RedisServer
  beforeAll(async () => void (redis = await startClusterAtOneAddress()))
  afterAll(() => redis.stop())

  const start = (prefix: string, more = {}) =>
    startProcess({ store: redis.config, prefix, ...more })
  const usage = ({ quotas }: { quotas: any }) =>
    Promise.all(['calls', 'everyone'].map((quota) => quotas.getUsage(tenant, quota)))

  storeContract(test, async () => {
    const store = await RedisStore.create(redis.config, PATIENT)
    await store.connection.findLayout()
    return store
  })

  test("a process's first calls each reach their shard, in order", async () => {
    const { quotas } = await start('first')
    const calls = TENANTS.flatMap((one) => [1, 2].map(() => quotas.consume(one, 'calls')))
    expect(await Promise.all(calls)).toEqual(TENANTS.flatMap(() => [1, 2]))
  })

  test('it has the same keys as under "clusters"', async () => {
    await (
      await start('same', { store: { clusters: [redis.config] } })
    ).quotas.attempt(tenant, BOTH)
    const app = await start('same')
    expect(await app.quotas.check(tenant, BOTH)).toMatchObject({ allowed: true, degraded: false })
    expect(await usage(app)).toEqual([3, 3])
  })

  test('a first call that is on two shards counts once on each', async () => {
    const next = () => start('two')
    const first = await next()
    expect(await first.quotas.attempt(tenant, BOTH)).toMatchObject({ degraded: false })
    expect(await usage(first)).toEqual([3, 3])

    const { id } = await first.quotas.attempt(tenant, BOTH)
    expect(await (await next()).quotas.refund(id)).toBe(true)
    expect(await usage(first)).toEqual([3, 3])

    const reservation = await first.quotas.reserve(tenant, BOTH)
    const commit = async () =>
      (await next()).quotas.commit(reservation.id, { calls: 2, everyone: 2 })
    expect([await commit(), await commit()]).toEqual([true, false])
    expect(await usage(first)).toEqual([5, 5])

    const refused = await (await next()).quotas.attempt(tenant, { calls: 1, everyone: 1000 })
    expect(refused).toMatchObject({ allowed: false, degraded: false })
    expect(await usage(first)).toEqual([5, 5])
  })

  test('the ledger has every shard, and rebuilds them', async () => {
    const sql = await startLedger()
    const next = () => start('ledger', { sql })
    const app = await next()
    await Promise.all(TENANTS.map((one) => app.quotas.consume(one, 'calls', 2)))

    expect(await (await next()).quotas.closePeriod(tenant)).toHaveLength(1)
    await (await next()).ledger.flush()
    for (const one of TENANTS) expect(await app.recorded(one)).toBe(2)

    await app.stop()
    await redis.call('flushall')
    const { quotas } = await next()
    for (const one of TENANTS) expect(await quotas.getUsage(one, 'calls')).toBe(2)
  })

  test('a process that starts in an outage counts its calls once', async () => {
    const proxy = await until(startProxy(redis.port))
    const other = await start('outage')
    await usage(other)
    await other.quotas.attempt(tenant, BOTH, { idempotencyKey: 'before' })

    proxy.cut()
    const app = await start('outage', { store: proxy.config, resilience: { timeout: 1000 } })
    const { quotas } = app
    for (const idempotencyKey of [undefined, 'before', 'new', 'new'])
      expect((await quotas.attempt(tenant, BOTH, { idempotencyKey })).degraded).toBe(true)
    await (await quotas.reserve(tenant, BOTH)).commit({ calls: 1, everyone: 1 })
    await quotas.refund((await quotas.attempt(tenant, BOTH, { idempotencyKey: 'undone' })).id)
    for (const one of TENANTS) await quotas.consume(one, 'plain', 2)

    proxy.heal()
    await eventually(() => app.components.outageLog.size === 0)
    expect(await usage(other)).toEqual([10, 10])
    for (const one of TENANTS) expect(await other.quotas.getUsage(one, 'plain')).toBe(2)
    const retry = await other.quotas.attempt(tenant, BOTH, { idempotencyKey: 'new' })
    expect(retry.replayed).toBe(true)
    expect(await eventually(() => usage(app))).toEqual([10, 10])
  })
})
