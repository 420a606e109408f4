import { describe, expect, test, type TestContext } from 'vitest'
import { DependencyDegraded, QuotaExceeded } from '../../src/core/events.js'
import { SUBJECT_COUNTERS } from '../../src/usage/local/local_counts.js'
import { eventually, has } from '../helpers/servers.js'
import { startProxiedCluster } from './cluster.js'
import { QUOTAS, acme, startScene, startService, stopping } from './scene.js'

const MINUTE = 60_000
const DAY = 1440 * MINUTE
const EXCEEDED = { status: 429, decision: { allowed: false, degraded: true } }

/** A scene with a quota named `calls`, of 100 unless it says otherwise, and a clock to move. */
async function start(t: TestContext, calls: object = { mode: 'billing-period' }) {
  let now = Date.parse('2031-01-15T12:00:00Z')
  const scene = await startScene(t, {
    clock: { now: () => now },
    quotas: { ...QUOTAS, calls: { limit: 100, ...calls } },
    plans: {
      defaultPlan: 'free',
      definitions: { free: { limits: {} } },
      getLimits: (tenant: any) => tenant.limits,
    },
  })
  const attempt = (amount = 1, options?: object, tenant: object = acme) =>
    scene.quotas.attempt(tenant, { calls: amount }, options)
  return {
    ...scene,
    attempt,
    admits: async (...args: Parameters<typeof attempt>) => (await attempt(...args)).allowed,
    wait: (ms: number) => void (now += ms),
    /** How many of that many calls of one unit are admitted. */
    async flood(count: number, tenant: object = acme) {
      const burst = Array.from({ length: count }, () => attempt(1, undefined, tenant))
      return (await Promise.all(burst)).filter(({ allowed }) => allowed).length
    },
  }
}

describe.skipIf(!has('redis-server')).concurrent('counting in an outage', () => {
  test('a tenant that was refused stays refused, and is charged nothing', async (t) => {
    const { quotas, proxy, attempt, flood, state, events } = await start(t)
    await quotas.consume(acme, 'calls', 100)
    const { statuses, retryAfter } = await attempt()
    proxy.cut()
    expect(await flood(5000)).toBe(0)

    events.length = 0
    const refusal = { allowed: false, degraded: true, violated: ['calls'], statuses, retryAfter }
    expect(await attempt()).toMatchObject(refusal)
    expect(events.map((event) => event.constructor)).toEqual([DependencyDegraded, QuotaExceeded])
    await expect(quotas.consume(acme, 'calls')).rejects.toMatchObject({ ...EXCEEDED, used: 100 })
    proxy.heal()
    expect(await state(acme, 'calls')).toEqual([100, 0])
  })

  test('one huge call is refused, and one that fits has no reading', async (t) => {
    const { quotas, proxy, attempt, state } = await start(t)
    proxy.cut()
    const huge = await attempt(1e12)
    expect([huge.allowed, huge.degraded, huge.retryAfter]).toEqual([false, true, undefined])
    expect(await attempt(5)).toMatchObject({ allowed: true, degraded: true, statuses: [] })
    expect(await quotas.consume(acme, 'calls', 5)).toBe(0)
    proxy.heal()
    expect(await state(acme, 'calls')).toEqual([10, 0])
  })

  test('a call that ran in the store, unanswered, and was then refused is taken back', async (t) => {
    const { quotas, redis, proxy, state } = await startScene(t)
    const other = await startService(t, redis.config)
    await quotas.consume(acme, 'api', 100)
    await other.quotas.reset(acme, 'api')
    proxy.stall('replies')
    expect(await quotas.attempt(acme, { api: 7 })).toMatchObject(EXCEEDED.decision)
    await eventually(async () => (await other.quotas.getUsage(acme, 'api')) === 7)
    proxy.heal()
    await eventually(async () => (await other.quotas.getUsage(acme, 'api')) === 0)
    expect(await state(acme, 'api')).toEqual([0, 0])
  })

  test.for([
    ['rolling-day', undefined, DAY + 60 * MINUTE],
    ['fixed-window', 'minute', MINUTE],
    ['fixed-window', 'month', 17 * DAY],
    ['billing-period', undefined, 17 * DAY],
    ['sliding-window', 'minute', MINUTE],
    ['sliding-log', 'minute', MINUTE],
    ['token-bucket', 'minute', MINUTE],
    ['leaky-bucket', 'minute', MINUTE],
  ] as const)('%s, window %s: goes on from its reading, and frees room in time', async (row, t) => {
    const [mode, window, length] = row
    const { quotas, proxy, flood, wait } = await start(t, { mode, window })
    await quotas.consume(acme, 'calls', 60)
    proxy.cut()
    expect(await flood(200)).toBe(40)
    wait(length)
    expect(await flood(200)).toBe(100)
  })

  test('a snapshot that fails open goes on from what was set', async (t) => {
    const { quotas, proxy, flood } = await start(t, { mode: 'snapshot', onOutage: 'fail-open' })
    await quotas.setUsage(acme, 'calls', 97)
    proxy.cut()
    expect(await flood(10)).toBe(3)
  })

  test('a refusal in a sliding log lasts as long as the store said', async (t) => {
    const { quotas, proxy, admits, wait } = await start(t, { mode: 'sliding-log', window: 'hour' })
    await quotas.consume(acme, 'calls', 10)
    wait(30 * MINUTE)
    await quotas.consume(acme, 'calls', 90)
    expect(await admits(50)).toBe(false)
    proxy.cut()
    wait(59 * MINUTE)
    expect(await admits(50)).toBe(false)
    wait(MINUTE)
    expect(await admits(100)).toBe(true)
  })

  test('a block goes on, and a refusal starts one', async (t) => {
    const calls = { mode: 'fixed-window', window: 'minute', blockFor: '10 minutes' }
    const { proxy, attempt, admits, wait } = await start(t, calls)
    expect([await admits(100), await admits()]).toEqual([true, false])
    proxy.cut()
    wait(9 * MINUTE)
    expect(await attempt()).toMatchObject({ allowed: false, retryAfter: 60 })
    wait(MINUTE)
    expect([await admits(100), await admits()]).toEqual([true, false])
    wait(MINUTE)
    expect(await attempt()).toMatchObject({ allowed: false, retryAfter: 540 })
  })

  test('a counter that was not seen starts from zero, unless it could have credits', async (t) => {
    const { quotas, proxy, flood } = await start(t)
    proxy.cut()
    const stranger = { id: 'stranger' }
    expect(await flood(300, stranger)).toBe(300)
    const both = () =>
      quotas.attempt(stranger, { calls: 1000, perUser: 60 }, { subjects: { user: 1 } })
    expect((await both()).allowed).toBe(true)
    expect(await both()).toMatchObject({ violated: ['perUser'], statuses: [{ used: 60 }] })
  })

  test('credits and an upgrade give room', async (t) => {
    const { quotas, proxy, flood, attempt } = await start(t)
    await quotas.grant(acme, 'calls', 50, { id: 'pack' })
    await quotas.consume(acme, 'calls', 120)
    proxy.cut()
    expect(await flood(100)).toBe(30)
    expect((await attempt()).statuses).toMatchObject([{ used: 150, credits: 0, overage: 0 }])
    expect(await flood(200, { ...acme, limits: { calls: 180 } })).toBe(80)
  })

  test('a grant that may have been made lets the tenant pass', async (t) => {
    const { quotas, proxy, admits } = await start(t)
    await quotas.consume(acme, 'calls', 100)
    proxy.stall('replies')
    await expect(quotas.grant(acme, 'calls', 5, { id: 1 })).rejects.toMatchObject({ status: 503 })
    expect(await admits(5)).toBe(true)
  })

  test("a reset of a tenant's users is not forgotten", async (t) => {
    const { quotas, proxy, admits } = await start(t, { per: 'user' })
    const user = { subjects: { user: 7 } }
    await quotas.consume(acme, 'calls', 100, user)
    await quotas.reset(acme, 'calls')
    proxy.cut()
    expect([await admits(100, user), await admits(1, user)]).toEqual([true, false])
  })

  test('track counts and is never refused, and check counts nothing', async (t) => {
    const { quotas, proxy, admits, state } = await start(t)
    proxy.cut()
    await quotas.track(acme, 'calls', 90)
    const check = (calls: number) => quotas.check(acme, { calls })
    expect(await check(10)).toMatchObject({ allowed: true, degraded: true })
    expect(await check(11)).toMatchObject(EXCEEDED.decision)
    expect(await admits(10)).toBe(true)
    await quotas.track(acme, 'calls', 50)
    proxy.heal()
    expect(await state(acme, 'calls')).toEqual([150, 0])
  })

  test('a retry is neither refused nor counted, whoever admitted its key', async (t) => {
    const { proxy, admits, state } = await start(t)
    const [before, during] = [{ idempotencyKey: 'before' }, { idempotencyKey: 'during' }]
    await admits(60, before)
    proxy.cut()
    for (let turn = 0; turn < 3; turn++) {
      expect([await admits(60, before), await admits(30, during)]).toEqual([true, true])
    }
    expect(await admits(1000, before)).toBe(false)
    expect([await admits(10), await admits(1, { idempotencyKey: 'new' })]).toEqual([true, false])
    proxy.heal()
    expect(await state(acme, 'calls')).toEqual([100, 0])
  })

  test('a refund gives its room back, once', async (t) => {
    const { quotas, components, proxy, attempt, enforce, flood, state } = await start(t)
    const earlier = await attempt(50)
    proxy.cut()
    const [later, request] = [await attempt(30), await enforce(acme, { calls: 20 })]
    for (const { id } of [earlier, earlier, later, later]) await quotas.refund(id)
    expect(await flood(200)).toBe(80)
    await components.refunds.refund(request.receipt, 'exclusive')
    expect(await flood(200)).toBe(20)
    proxy.heal()
    expect(await state(acme, 'calls')).toEqual([100, 0])
  })

  test('a reservation holds until it is settled, and its commit counts once', async (t) => {
    const { quotas, proxy, flood, state } = await start(t)
    const earlier = await quotas.reserve(acme, { calls: 50 })
    proxy.cut()
    const [one, other] = [
      await quotas.reserve(acme, { calls: 30 }),
      await quotas.reserve(acme, { calls: 20 }),
    ]
    await expect(quotas.reserve(acme, { calls: 1 })).rejects.toMatchObject(EXCEEDED)
    await earlier.commit({ calls: 45 })
    expect(await flood(100)).toBe(5)
    for (let turn = 0; turn < 2; turn++) await quotas.commit(one.id, { calls: 10 })
    await other.release()
    expect(await flood(100)).toBe(40)
    proxy.heal()
    expect(await state(acme, 'calls')).toEqual([100, 0])
  })

  test('a slot is taken until it is freed or its lease lapses', async (t) => {
    const { components, proxy, enforce, wait } = await start(t)
    const take = (jobs: number) => enforce(acme, { jobs })
    const earlier = await take(2)
    proxy.cut()
    const later = await take(3)
    for (const { receipt, entries } of [earlier, later]) {
      expect((await take(1)).allowed).toBe(false)
      await components.leases.release(receipt, 'exclusive')
      expect((await take(entries[0].held)).allowed).toBe(true)
    }
    wait(MINUTE)
    const last = await take(5)
    expect(last.allowed).toBe(true)
    components.localCounts!.extend(last.receipt, 5 * MINUTE, last.at)
    wait(4 * MINUTE)
    expect((await take(1)).decision).toMatchObject({ allowed: false, retryAfter: 1 })
  })

  test("the store's next answer replaces the local count", async (t) => {
    const { quotas, proxy, flood, settled } = await start(t)
    proxy.cut()
    expect(await flood(150)).toBe(100)
    proxy.heal()
    await settled()
    await quotas.setUsage(acme, 'calls', 70)
    proxy.cut()
    expect(await flood(150)).toBe(30)
  })

  test("a flood of addresses pushes out the oldest of those, and no tenant's counter", async (t) => {
    const { quotas, proxy, admits } = await start(t)
    const from = (user: unknown, perUser: number) =>
      quotas.check(acme, { perUser }, { subjects: { user } })
    await quotas.consume(acme, 'calls', 100)
    await quotas.consume(acme, 'perUser', 100, { subjects: { user: 'first' } })
    proxy.cut()
    expect((await from('first', 1)).allowed).toBe(false)
    for (let page = 0; page <= (2 * SUBJECT_COUNTERS) / 1000; page++) {
      await Promise.all(Array.from({ length: 1000 }, (_, index) => from(`${page}.${index}`, 1)))
    }
    expect((await from('first', 1)).allowed).toBe(true)
    expect(await admits()).toBe(false)
  })

  test.for([0, 10_000])(
    'with a burst of other calls %i ms later, a reading is kept',
    async (gap, t) => {
      const { quotas, proxy, flood, wait } = await start(t)
      // Only a reading that is far from the limit may be dropped, and only by a very busy process.
      const used = gap > 0 ? 1 : 50
      await quotas.consume(acme, 'calls', used)
      wait(gap)
      for (let page = 0; page < 40; page++) {
        await Promise.all(Array.from({ length: 1000 }, (_, id) => quotas.consume({ id }, 'bulk')))
      }
      proxy.cut()
      expect(await flood(200)).toBe(100 - used)
      expect((await quotas.attempt({ id: 7 }, { bulk: 60_000 })).statuses).toMatchObject([
        { used: 40 },
      ])
    }
  )

  test.for(['shared', 'own'])('on a cluster, with the %s node down', async (down, t) => {
    const cluster = await stopping(t, startProxiedCluster())
    const { quotas, state } = await startService(t, cluster.config)
    const node = (cluster.owners[0] + 1) % 3
    const tenant = cluster.tenantOn(node)
    const isShared = down === 'shared'
    const charges = isShared ? { api: 1, all: 40 } : { api: 40, all: 1 }
    await quotas.attempt(tenant, charges)

    const proxy = cluster.proxies[isShared ? cluster.owners[0] : node]
    proxy.cut()
    expect(await quotas.attempt(tenant, charges)).toMatchObject({ allowed: true, degraded: true })
    for (const idempotencyKey of [undefined, 'job']) {
      expect(await quotas.attempt(tenant, charges, { idempotencyKey })).toMatchObject({
        ...EXCEEDED.decision,
        violated: [isShared ? 'all' : 'api'],
      })
    }
    proxy.heal()
    await eventually(async () => (await state(null, 'all'))[0] === 2 * charges.all)
    expect(await state(tenant, 'api')).toEqual([2 * charges.api, 0])
  })
})
