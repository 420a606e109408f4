import { afterAll, beforeAll, expect, test } from 'vitest'
import { QuotaAdjusted } from '../../src/core/events.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { migrate } from '../helpers/migrate.js'
import { eventually, startSqlite } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { START, newTenant } from '../ledger/setup.js'
import { startApp } from './scene.js'

onStores(['memory', 'redis', 'cluster', 'postgres', 'mysql', 'sqlite'], (backend) => {
  const memory = new MemoryStore(() => START)
  let ledger: Awaited<ReturnType<typeof startSqlite>>
  beforeAll(async () => migrate((ledger = await startSqlite()).config))
  afterAll(() => ledger.stop())
  const scene = (more = {}) => {
    const store = backend.server?.config ?? memory
    return startApp({ store, sql: store.client ? store : ledger.config, ...more })
  }

  test("a subject's beats the tenant's, which beats getLimits and the plan", async () => {
    const { quotas, limit, admits } = await scene()
    const tenant = newTenant({ limits: { perUser: 50 } })
    const limits = () => Promise.all([7, 8].map((user) => limit(tenant, 'perUser', { user })))
    await quotas.override(tenant, 'perUser', 2, { subjects: { user: '7' } })
    expect(await limits()).toEqual([2, 50])
    await quotas.override(tenant, 'perUser', 20)
    expect(await limits()).toEqual([2, 20])
    expect(await admits(tenant, { perUser: 3 }, { user: 7 })).toBe(false)
    expect(await admits(tenant, { perUser: 3 }, { user: 8 })).toBe(true)
    expect(await limit(newTenant(), 'perUser', { user: 7 })).toBe(100)

    expect(await quotas.removeOverride(tenant, 'perUser', { subjects: { user: 7 } })).toBe(true)
    expect(await limits()).toEqual([20, 20])
    expect(await quotas.removeOverride(tenant, 'perUser')).toBe(true)
    expect(await quotas.removeOverride(tenant, 'perUser')).toBe(false)
    expect(await limits()).toEqual([50, 50])
  })

  test('every form of limit is enforced and listed as it was given', async () => {
    const { quotas, admits } = await scene()
    const tenant = newTenant({ id: `é:${'x'.repeat(200)}` })
    await quotas.override(tenant, 'calls', '200')
    await quotas.override(tenant, 'tokens', { limit: 10, grace: 0.1 })
    await quotas.override(tenant, 'bucket', { rate: 2, burst: 5 })
    await quotas.override(tenant, 'seats', Infinity)
    await quotas.override(tenant, 'jobs', 0)
    await quotas.override(tenant, 'plain', 3n)

    // The plan's grace of a half stays.
    for (const [quota, most] of Object.entries({ calls: 300, tokens: 11, bucket: 5, plain: 3 })) {
      expect(await admits(tenant, { [quota]: most }), quota).toBe(true)
      expect(await admits(tenant, { [quota]: 1 }), quota).toBe(false)
    }
    expect(await admits(tenant, { seats: 1e9 })).toBe(true)
    await expect(quotas.reserve(tenant, { jobs: 1 })).rejects.toMatchObject({ status: 429 })
    const listed = await (await scene()).quotas.overrides(tenant)
    expect(listed.map(({ quota, limit }) => [quota, limit])).toEqual([
      ['bucket', { rate: 2, burst: 5 }],
      ['calls', 200],
      ['jobs', 0],
      ['plain', 3],
      ['seats', Infinity],
      ['tokens', { limit: 10, grace: 0.1 }],
    ])
  })

  test('it forgives overage as a refresh does, and its end makes none', async () => {
    const { quotas, setTime, limit, rows } = await scene()
    const [boosted, idle] = [newTenant(), newTenant()]
    for (const tenant of [boosted, idle]) {
      await quotas.track(tenant, 'tokens', 120)
      await quotas.override(tenant, 'tokens', 500, { until: '2031-01-20' })
    }
    await quotas.track(boosted, 'tokens', 280)
    setTime('2031-01-19T23:59:59.999Z')
    expect(await limit(boosted, 'tokens')).toBe(500)
    setTime('2031-01-20T00:00:00Z')
    expect(await quotas.overrides(boosted)).toEqual([])
    await quotas.track(boosted, 'tokens', 1)

    setTime('2031-02-02')
    const billed = async (tenant: object) => (await rows(tenant)).find((row) => row.usage > 0)
    expect(await billed(boosted)).toMatchObject({ usage: 401, overage: 1 })
    expect(await billed(idle)).toMatchObject({ usage: 120, overage: 0 })
  })

  test('each change is announced, and is in the ledger when it returns', async () => {
    const { quotas, events, ledger: books } = await scene()
    const tenant = newTenant()
    const [subjects, reason] = [{ user: 'a\tb' }, 'Line\n"two" \0 \ud800']
    const until = new Date('2031-02-01')
    await quotas.override(tenant, 'perUser', 5, { subjects, actor: 'ann', reason, until })
    expect(await quotas.overrides(tenant)).toEqual([
      { quota: 'perUser', limit: 5, subjects, until, actor: 'ann', reason, setAt: new Date(START) },
    ])
    await quotas.removeOverride(tenant, 'perUser', { subjects, actor: 'bob' })
    await quotas.removeOverride(tenant, 'perUser', { subjects, actor: 'nobody' })

    expect(await books.changes(tenant)).toMatchObject([
      { action: 'removeOverride', quota: 'perUser', subject: 'a\tb', actor: 'bob' },
      { action: 'override', limit: 5, actor: 'ann', reason, expiresAt: until },
    ])
    expect(events.filter((event) => event instanceof QuotaAdjusted)).toMatchObject([
      { action: 'override', tenantId: tenant.id, subjects, value: 5, actor: 'ann' },
      { action: 'removeOverride', quota: 'perUser', actor: 'bob' },
    ])
  })

  test('running processes follow, and a new one knows at its first call', async () => {
    const [first, second] = [await scene(), await scene()]
    const tenant = newTenant()
    expect(await second.limit(tenant)).toBe(100)
    await first.quotas.override(tenant, 'calls', 0)
    expect(await (await scene()).admits(tenant, { calls: 1 })).toBe(false)
    await eventually(async () => (await second.limit(tenant)) === 0)
    await first.quotas.removeOverride(tenant, 'calls')
    await eventually(async () => (await second.limit(tenant)) === 100)
  })

  test('processes that write at the same time lose nothing', async () => {
    const apps = [await scene(), await scene(), await scene()]
    const tenant = newTenant()
    const set = (user: number) =>
      apps[user % 3].quotas.override(tenant, 'perUser', user, { subjects: { user } })
    await Promise.all(Array.from({ length: 150 }, (_, user) => set(user)))
    const listed = await (await scene()).quotas.overrides(tenant)
    expect(listed.filter(({ limit, subjects }) => `${limit}` === subjects!.user)).toHaveLength(150)
    expect(await apps[0].ledger.changes(tenant, 1000)).toHaveLength(150)
  })

  test.each([true, false])('a commit by id is judged by it. Finds tenants: %s', async (finds) => {
    const tenant = newTenant({ period: { anchor: '2030-12-20', every: 'month' } })
    const { quotas, rows, setTime } = await scene()
    const { id } = await quotas.reserve(tenant, { tokens: 10 })
    await quotas.override(tenant, 'tokens', 40)
    await (await scene(finds ? { find: () => tenant } : {})).quotas.commit(id, { tokens: 70 })
    setTime('2031-02-02')
    expect((await rows(tenant)).filter((row) => row.usage > 0)).toMatchObject([
      { overage: 30, periodEnd: new Date('2031-01-20') },
    ])
  })

  test("a pool's override holds for the quotas that draw on it", async () => {
    const images = { mode: 'billing-period', draws: { from: 'tokens', cost: 10 } }
    const { quotas, admits } = await scene({ quotas: { images } })
    const tenant = newTenant()
    await quotas.override(tenant, 'tokens', 20)
    expect(await admits(tenant, { images: 3 })).toBe(false)
    await quotas.override(tenant, 'images', 1)
    expect(await admits(tenant, { images: 3 })).toBe(true)
  })
})
