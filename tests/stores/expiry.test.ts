import { expect, onTestFinished, test } from 'vitest'
import { createHarness } from '../../src/testing/harness.js'
import { eventually } from '../helpers/servers.js'
import { PATIENT, onStores, type Backend } from '../helpers/stores.js'

const HOUR = 3_600_000
const tenant = { id: 'acme' }

async function setUp(backend: Backend, now?: () => number) {
  await backend.server?.call('flushall')
  const store = await backend.create(now)
  const harness = createHarness(store, {
    plans: { defaultPlan: 'only', definitions: { only: { limits: { daily: 10 } } } },
    quotas: {
      visit: { mode: 'fixed-window', window: 'second', per: 'user', limit: 5 },
      minute: { mode: 'fixed-window', window: 'minute', limit: 5 },
      log: { mode: 'sliding-log', window: 'hour', limit: 5 },
      seats: { mode: 'snapshot', limit: 5 },
      jobs: { mode: 'concurrency', limit: 5000 },
    },
    subjects: { user: () => null },
    resilience: PATIENT,
    clock: now && { now },
  })
  onTestFinished(() => harness.components.close())
  return { ...harness, store }
}

onStores(['memory', 'redis'], (backend) => {
  test('the memory of 100,000 one-off subjects is given back', async () => {
    const { quotas, store } = await setUp(backend, backend.server ? undefined : Date.now)
    const size = () => (backend.server ? backend.server.call('dbsize') : (store as any).size)
    const visits = Array.from({ length: 100_000 }, (_, user) =>
      quotas.consume(tenant, 'visit', 1, { subjects: { user } })
    )
    expect(new Set(await Promise.all(visits))).toEqual(new Set([1]))
    // Besides its lanes, Redis keeps the mark of its format and the stamp of the poll for overrides.
    await eventually(async () => (await size()) <= store.producers + (backend.server ? 2 : 0))
  })

  test('thousands of leases that lapse together give their capacity back at once', async () => {
    let now = Date.now()
    const { quotas } = await setUp(backend, () => now)
    await quotas.reserve(tenant, { jobs: 1 }, { lease: HOUR })
    await Promise.all(Array.from({ length: 4999 }, () => quotas.reserve(tenant, { jobs: 1 })))
    expect((await quotas.check(tenant, { jobs: 1 })).allowed).toBe(false)
    now += 60_000
    expect((await quotas.check(tenant, { jobs: 4999 })).allowed).toBe(true)
  })

  test('a log that is tracked far past its limit still counts it all, and lets it go', async () => {
    let now = Date.now()
    const { quotas } = await setUp(backend, () => now)
    for (let count = 1; count <= 3000; count++, now += 10)
      expect(await quotas.track(tenant, 'log')).toBe(count)
    now += HOUR + 3600
    expect(await quotas.getUsage(tenant, 'log')).toBe(0)
  })
})

onStores(['memory', 'redis'], (backend) => {
  test.each([0, 1, 2])('hold %i of three equal ones ends alone, and once', async (first) => {
    const now = Date.now()
    const { quotas } = await setUp(backend, () => now)
    const held = () => quotas.getUsage(tenant, 'jobs')
    const ids: string[] = []
    while (ids.length < 3) ids.push((await quotas.reserve(tenant, { jobs: 2 })).id)
    for (const turn of [0, 1, 2]) {
      const id = ids[(first + turn) % 3]
      expect([await quotas.release(id), await quotas.release(id)]).toEqual([true, false])
      expect(await held()).toBe(4 - 2 * turn)
    }
  })

  test("a late commit leaves another lease's hold in place", async () => {
    let now = Date.now()
    const { quotas } = await setUp(backend, () => now)
    const late = await quotas.reserve(tenant, { daily: 3 })
    now += 60_000
    await quotas.reserve(tenant, { daily: 3 })
    await late.commit()
    expect((await quotas.check(tenant, { daily: 0 })).statuses).toMatchObject([
      { used: 3, held: 3 },
    ])
  })
})

onStores(['redis'], (backend) => {
  test('of a tenant’s keys, only a snapshot is left without an expiry, and a rolling day has 48 hours', async () => {
    let now = Date.now()
    const { quotas } = await setUp(backend, () => now)
    const decision = await quotas.attempt(tenant, { minute: 1 }, { idempotencyKey: 'k' })
    await quotas.reset(tenant, 'visit')
    now += 60_000
    await quotas.refund(decision)
    await quotas.reserve(tenant, { jobs: 1 })
    await quotas.attempt(tenant, { daily: 1, seats: 1 })

    const lives = new Map<string, number>()
    for (const key of await backend.server.call('keys', '*'))
      lives.set(key, await backend.server.call('pttl', key))
    expect(
      [...lives]
        .filter(([, ttl]) => ttl === -1)
        .map(([key]) => key)
        .sort()
    ).toEqual([
      expect.stringContaining(':seats:'),
      expect.stringMatching(/balances$/),
      expect.stringMatching(/format$/),
    ])
    const [, daily] = [...lives].find(([key]) => key.includes(':daily:'))!
    expect(daily / HOUR).toBeCloseTo(48, 1)
  })

  test('revoked grants do not count as open', async () => {
    const { quotas } = await setUp(backend)
    for (let id = 0; id < 1000; id++) await quotas.grant(tenant, 'daily', 1, { id })
    await expect(quotas.grant(tenant, 'daily', 1, { id: 'more' })).rejects.toThrow(
      '1000 open grants'
    )
    await quotas.revoke(tenant, 'daily', 0)
    expect(await quotas.grant(tenant, 'daily', 1, { id: 'more' })).toBe(true)
  })

  test("a quota that becomes a rolling day does not keep its old window's expiry", async () => {
    const now = () => Date.parse('2031-01-15T12:30:00Z')
    const { quotas } = await setUp(backend, now)
    const before = createHarness(await backend.create(now), {
      plans: { defaultPlan: 'only', definitions: { only: { limits: { daily: 10 } } } },
      quotas: { daily: { mode: 'fixed-window', window: 'hour' } },
      clock: { now },
    })
    await before.quotas.consume(tenant, 'daily')
    await before.components.close()
    await quotas.consume(tenant, 'daily')
    const [key] = await backend.server.call('keys', '*cr:daily:*')
    expect((await backend.server.call('pttl', key)) / HOUR).toBeCloseTo(48, 1)
  })

  test('a counter outlasts a billing period whose end has moved', async () => {
    const now = Date.parse('2031-01-15T12:30:00Z')
    const period = { start: '2031-01-10', end: '2031-01-24' }
    await backend.server.call('flushall')
    const { quotas, components } = createHarness(await backend.create(), {
      plans: {
        defaultPlan: 'only',
        definitions: { only: { limits: { calls: 10 } } },
        getBillingPeriod: () => period,
      },
      quotas: { calls: { mode: 'billing-period' } },
      resilience: PATIENT,
      clock: { now: () => now },
    })
    onTestFinished(() => components.close())
    await quotas.consume(tenant, 'calls')
    period.end = '2031-12-24'
    expect(await quotas.consume(tenant, 'calls')).toBe(2)
    const [key] = await backend.server.call('keys', '*:calls:*')
    expect(await backend.server.call('pttl', key)).toBeGreaterThan(Date.parse(period.end) - now)
  })

  test('under a clock that stands still, each charge renews a short expiry', async () => {
    const now = Date.now()
    const { quotas } = await setUp(backend, () => now)
    await quotas.consume(tenant, 'minute')
    const [key] = await backend.server.call('keys', '*:minute:*')
    await backend.server.call('pexpire', key, 30_000)
    await quotas.consume(tenant, 'minute')
    expect(await backend.server.call('pttl', key)).toBeGreaterThan(30_000)
  })

  test('a batch is one script call', async () => {
    const { quotas } = await setUp(backend)
    await quotas.getUsage(tenant, 'daily')
    await backend.server.call('config', 'resetstat')
    await Promise.all(
      Array.from({ length: 20 }, (_, id) => quotas.attempt({ id }, { daily: 1, log: 1 }))
    )
    expect(await backend.server.call('info', 'commandstats')).toMatch(/cmdstat_evalsha:calls=1,/)
  })
})
