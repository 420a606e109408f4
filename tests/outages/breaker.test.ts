import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { startProxy } from '../helpers/proxy.js'
import { freePort, has, HOST, startRedis } from '../helpers/servers.js'
import { acme, startScene, startService, stopping, timeOf, UNAVAILABLE } from './scene.js'

describe.skipIf(!has('redis-server')).concurrent('the breaker', () => {
  test('enforcement resumes within 2 s after 30 s without Redis', async (t) => {
    const { quotas, redis, settled, logs } = await startScene(t)
    await redis.kill()
    for (let second = 0; second < 30; second++) {
      expect(await quotas.track(acme, 'api', 4)).toBe(0)
      await sleep(1000)
    }
    await redis.start()
    expect(await timeOf(settled)).toBeLessThan(2000)
    await expect(quotas.consume(acme, 'api')).rejects.toMatchObject({ status: 429, used: 120 })
    expect(logs.map(({ message }) => message)).toEqual([
      'The quota store is unavailable',
      'The quota store is back',
    ])
  })

  test('a silent server costs one deadline, and is found again within 2 s', async (t) => {
    const { quotas, proxy, settled, state, degraded } = await startScene(t)
    proxy.blackHole()
    const queued = () =>
      Promise.all(Array.from({ length: 1000 }, () => quotas.consume(acme, 'bulk')))
    expect(await timeOf(queued)).toBeLessThanOrEqual(600)

    let answered = false
    void quotas.consume(acme, 'bulk').then(() => (answered = true))
    await nextTurn().then(nextTurn)
    expect(answered).toBe(true)

    await sleep(3000)
    proxy.heal()
    expect(await timeOf(settled)).toBeLessThan(2000)
    expect(await state(acme, 'bulk')).toEqual([1001, 0])
    expect(degraded()[0].errorCode).toBe('ETIMEDOUT')
  })

  test('a caller that retries in a tight loop does not hold up the recovery', async (t) => {
    const { quotas, proxy } = await startScene(t, { policy: 'fail-closed' })
    proxy.cut()
    await expect(quotas.consume(acme, 'api')).rejects.toMatchObject(UNAVAILABLE)
    proxy.heal()
    let used = 0
    for (let tries = 0; used === 0 && tries < 1_000_000; tries++) {
      used = await quotas.consume(acme, 'api').catch(() => 0)
    }
    expect(used).toBe(1)
  })

  test('events tell of each degraded call, and of what was replayed', async (t) => {
    const { quotas, proxy, settled, degraded, recovered } = await startScene(t)
    const reservation = await quotas.reserve(acme, { api: 1 })
    proxy.stall('replies')
    await Promise.allSettled([quotas.consume(acme, 'api', 2), quotas.consume(acme, 'login')])
    await quotas.refund(await quotas.attempt(acme, { api: 3, bulk: 3 }))
    await reservation.commit({ api: 5 })
    await quotas.check(acme, { api: 1 })
    proxy.heal()
    await settled()

    expect(degraded().map(({ operation, policy }) => `${operation} ${policy}`)).toEqual([
      'consume fail-open',
      'consume fail-closed',
      ...['attempt', 'refund', 'commit', 'check'].map((name) => `${name} fail-open`),
    ])
    expect(degraded()[0]).toMatchObject({ dependency: 'redis', tenantId: 'acme' })
    expect(recovered()).toMatchObject([{ dependency: 'redis', replayed: 4, amount: 7, dropped: 0 }])
    expect(recovered()[0].downFor).toBeGreaterThan(0)
  })

  test('each quota has its own policy, and the strictest of a call wins', async (t) => {
    const { quotas, proxy, state } = await startScene(t)
    proxy.cut()
    expect(await quotas.attempt(acme, { api: 1 })).toMatchObject({ allowed: true, degraded: true })
    for (const charges of [{ login: 1 }, { api: 1, login: 1 }, { seats: 1 }]) {
      await expect(quotas.attempt(acme, charges)).rejects.toMatchObject(UNAVAILABLE)
    }
    proxy.heal()
    expect(await state(acme, 'api')).toEqual([1, 0])
    expect(await state(acme, 'login')).toEqual([0, 0])
  })

  test('reads and direct writes never make up an answer', async (t) => {
    const { quotas, proxy } = await startScene(t)
    proxy.cut()
    for (const call of [
      () => quotas.getUsage(acme, 'api'),
      () => quotas.snapshot(acme),
      () => quotas.setUsage(acme, 'seats', 1),
      () => quotas.free(acme, 'seats'),
      () => quotas.reset(acme),
      () => quotas.grant(acme, 'api', 1, { id: 'pack' }),
    ]) {
      await expect(call()).rejects.toMatchObject(UNAVAILABLE)
    }
  })

  test('a wrong amount is an error in an outage too', async (t) => {
    const { quotas, proxy, degraded } = await startScene(t)
    proxy.cut()
    await quotas.consume(acme, 'api')
    for (const amount of [-1, 1.5, Number.NaN]) {
      await expect(quotas.consume(acme, 'api', amount)).rejects.toThrow(String(amount))
    }
    expect(degraded()).toHaveLength(1)
  })

  test.for([
    ['READONLY', async () => `replicaof ${HOST} ${await freePort()}`, 'replicaof no one'],
    ['OOM', async () => 'config set maxmemory 1', 'config set maxmemory 0'],
    [
      'NOREPLICAS',
      async () => 'config set min-replicas-to-write 1',
      'config set min-replicas-to-write 0',
    ],
  ] as const)('a server that answers %s is an outage', async ([errorCode, harm, fix], t) => {
    const { quotas, redis, state, degraded, logs } = await startScene(t)
    await redis.call(...((await harm()).split(' ') as [string]))
    expect(await quotas.consume(acme, 'api', 2)).toBe(0)
    await expect(quotas.consume(acme, 'login')).rejects.toMatchObject(UNAVAILABLE)
    expect(degraded()[0].errorCode).toBe(errorCode)
    await sleep(1000)
    await redis.call(...(fix.split(' ') as [string]))
    expect(await state(acme, 'api')).toEqual([2, 0])
    expect(logs).toHaveLength(2)
  })

  test('a server that is loading is an outage', async (t) => {
    const slow = ['--key-load-delay', '10000', '--loading-process-events-interval-bytes', '1024']
    const redis = await stopping(t, startRedis([...slow, '--rdbcompression', 'no']))
    const { quotas, state } = await startService(t, redis.config)
    await quotas.consume(acme, 'api', 5)
    await redis.call('eval', "for i = 1, 300 do redis.call('set', i, ('x'):rep(1024)) end", 0)
    await redis.call('save')
    await redis.kill()

    const starting = redis.start()
    expect(await quotas.attempt(acme, { api: 2 })).toMatchObject({ degraded: true })
    await starting
    expect(await state(acme, 'api')).toEqual([7, 0])
  })

  test('a wrong password is logged by name', async (t) => {
    const redis = await stopping(t, startRedis())
    await redis.call('acl', 'setuser', 'app', 'on', '>right', '~*', '+@all')
    const { quotas, logs } = await startService(t, {
      ...redis.config,
      username: 'app',
      password: 'wrong',
    })
    await expect(quotas.consume(acme, 'login')).rejects.toMatchObject(UNAVAILABLE)
    expect(logs[0].fields.err.message).toContain('WRONGPASS')
  })

  test('a key of the wrong type does not switch enforcement off', async (t) => {
    const { quotas, redis, degraded } = await startScene(t)
    await quotas.reserve(acme, { jobs: 1 })
    await quotas.reserve(acme, { jobs: 1 })
    const [holds] = await redis.call('keys', '*/holds')
    await redis.call('set', holds, 'text')
    await expect(quotas.reserve(acme, { jobs: 1 })).rejects.toMatchObject({ status: 500 })
    expect(degraded()).toEqual([])
  })

  test('the first connect may take longer than a deadline', async (t) => {
    const redis = await stopping(t, startRedis())
    const proxy = await stopping(t, startProxy(redis.port))
    const { quotas } = await startService(t, proxy.config)
    proxy.delay(100)
    expect(await quotas.consume(acme, 'login')).toBe(1)
  })
})
