import { randomUUID } from 'node:crypto'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { QuotaAdjusted } from '../../src/core/events.js'
import { keyPart } from '../../src/core/keys.js'
import { startSqlite } from '../helpers/servers.js'
import { migrate, onStores } from '../helpers/stores.js'
import { EVER, newTenant } from '../ledger/setup.js'
import { open, traces, use, type App } from './scene.js'

onStores(['memory', 'redis', 'cluster', 'postgres', 'mysql', 'sqlite'], (backend) => {
  let sql: any
  let own: any
  beforeAll(async () => {
    if (!backend.server?.config.client) await migrate((own = await startSqlite()).config)
    sql = (own ?? backend.server).config
  })
  afterAll(() => own?.stop())

  const start = (more = {}) => open({ store: backend.server?.config, sql, ...more })
  const find = (app: App, ...texts: string[]) => traces(app, backend.server, sql, ...texts)
  const stateOf = async ({ quotas, recorded }: App, tenant: any, user: string) => [
    await quotas.snapshot(tenant, { subjects: { user } }),
    await quotas.overrides(tenant),
    await quotas.history(tenant, 'tokens', { ...EVER, groupBy: ['model', 'user'] }),
    await recorded(tenant),
  ]

  test('nothing is left of a tenant, and its neighbours lose nothing', async () => {
    const before = await start({ quotas: { retired: { mode: 'rolling-day', limit: 9 } } })
    const store = backend.server?.config ?? before.store
    const [app, other] = [await start({ store }), await start({ store })]
    const [name, user] = [randomUUID(), `${randomUUID()}@example.com`]
    const erased = [name, `${name}*%_'?:é`, name.repeat(4)].map((id) => ({ id }))
    const stem = randomUUID()
    const neighbours = [`${stem}a1`, `${stem}A`].map((id) => ({ id }))
    erased.push({ id: `${stem}a` })

    for (const tenant of neighbours) await use(app, tenant, 'ann')
    await before.quotas.consume(erased[0], 'retired')
    for (const tenant of erased) {
      await use(app, tenant, user)
      await app.quotas.closePeriod(tenant)
      await other.quotas.attempt(tenant, { calls: 500 })
    }
    await app.quotas.override(erased[0], 'seats', 5, { until: new Date(app.clock.time + 1) })
    await use(before, erased[0], `2${user}`)
    app.clock.time += 2
    await app.ledger.flush()
    const states = () => Promise.all(neighbours.map((one) => stateOf(app, one, 'ann')))
    const expected = await states()
    const texts = [
      name,
      user,
      keyPart(erased[2].id),
      ...[':', ' ', '"'].map((end) => `${stem}a${end}`),
    ]
    expect((await find(app, ...texts)).length).toBeGreaterThan(100)

    for (const tenant of erased) await app.quotas.forget(tenant, { force: true, actor: 'dpo' })
    await other.components.observer.watchlist.publish()
    await app.ledger.flush()
    expect(await find(app, ...texts)).toEqual([])
    expect(await states()).toEqual(expected)
    const { refused } = (await app.components.observer.watchlist.read())!
    expect(refused.map(({ tenantId }) => tenantId)).toContain(neighbours[0].id)
    expect(app.events.findLast((one) => one instanceof QuotaAdjusted)).toMatchObject({
      action: 'forget',
      actor: 'dpo',
    })

    // The id can be used again, from nothing.
    expect(await app.quotas.consume(erased[0], 'calls')).toBe(1)
  })

  test("a subject's usage stays in the totals, under no name", async () => {
    const [app, tenant, next] = [await start(), newTenant(), newTenant()]
    const [user, { quotas }] = [`${randomUUID()}+x@example.com`, app]
    await use(app, tenant, 'ann')
    await quotas.consume(tenant, 'tokens', 7, { dimensions: { model: 'large' } })
    await use(app, tenant, user)
    await use(app, next, 'bob')
    await quotas.closePeriod(tenant)
    const { usage } = await quotas.snapshot(tenant, { subjects: { user: 'ann' } })
    expect((await find(app, user.slice(0, 36))).length).toBeGreaterThan(8)

    await quotas.forget(tenant, { subjects: { user } })
    await quotas.forget(tenant, { subjects: { user: 'bob' } })
    expect(await find(app, user.slice(0, 36))).toEqual([])
    expect((await quotas.snapshot(tenant, { subjects: { user: 'ann' } })).usage).toEqual(usage)
    expect(await quotas.getUsage(next, 'perUser', { subjects: { user: 'bob' } })).toBe(1)
    expect((await quotas.overrides(tenant)).map(({ subjects }) => subjects)).toEqual([
      null,
      { user: 'ann' },
    ])
    const retry = { subjects: { user: 'ann' }, idempotencyKey: 'job-3' }
    const replay = await quotas.attempt(tenant, { perUser: 1, active: 1, tokens: 1 }, retry)
    expect(replay.replayed).toBe(true)

    const groupBy = ['model', 'user'] as const
    const flat = (list: any[]) =>
      list.map((one) => `${Object.values(one.dimensions)} ${one.amount ?? one.usage}`).sort()
    const parts = [', 6', ',ann 6', 'large, 27', 'large,ann 20']
    expect(flat(await quotas.history(tenant, 'tokens', { ...EVER, groupBy }))).toEqual(parts)
    const exported = () =>
      Array.fromAsync(quotas.exportUsage({ tenantId: tenant.id, quota: 'tokens', groupBy }))
    expect(flat((await exported())[0].breakdown!)).toEqual(parts)
    await quotas.closePeriod(tenant)
    expect(await exported()).toHaveLength(1)
  })

  test('unbilled usage stops it, until its period is closed', async () => {
    const [app, tenant] = [await start(), newTenant()]
    await use(app, tenant, 'ann')
    await expect(app.quotas.forget(tenant)).rejects.toMatchObject({
      code: 'E_UNBILLED_USAGE',
      message: expect.stringContaining('closePeriod'),
    })
    expect(await app.quotas.getUsage(tenant, 'calls')).toBe(30)
    expect(await app.quotas.overrides(tenant)).toHaveLength(2)

    app.clock.time += 1000
    await app.quotas.closePeriod(tenant)
    await app.quotas.forget(tenant)
    expect(await find(app, tenant.id)).toEqual([])
  })
})

test('undelivered usage stops it, and its deliveries are erased', async () => {
  const file = await startSqlite()
  onTestFinished(() => file.stop())
  await migrate(file.config)
  const destinations = { billing: { send: async () => {} } }
  const [app, tenant] = [await open({ sql: file.config, ledger: { destinations } }), newTenant()]
  await app.quotas.deliver()
  await app.quotas.consume(tenant, 'tokens', 5)
  app.clock.time += 1000
  await app.quotas.closePeriod(tenant)
  await expect(app.quotas.forget(tenant)).rejects.toThrow('not delivered')

  await app.quotas.deliver()
  const find = () => traces(app, null, file.config, tenant.id)
  expect(await find()).toContainEqual(expect.stringMatching(/^quota_deliveries/))
  await app.quotas.forget(tenant)
  expect(await find()).toEqual([])
})

test('bad input erases nothing', async () => {
  const [{ quotas }, tenant] = [await open({}), newTenant()]
  await quotas.consume(tenant, 'calls')
  for (const [who, options, cause] of [
    [null, undefined, 'needs a tenant'],
    ['acme', undefined, 'an object with an id'],
    [tenant, { subjects: {} }, 'must name one'],
    [tenant, { subjects: null }, 'must name one'],
    [tenant, { subjects: { user: undefined } }, 'subjects.user'],
    [tenant, { subjects: { usr: 1 } }, 'Unknown subject'],
    [tenant, { subject: { user: 1 } }, 'subject'],
    [tenant, { force: 'false' }, 'true or false'],
  ] as any[])
    await expect(quotas.forget(who, options)).rejects.toThrow(cause)
  expect(await quotas.getUsage(tenant, 'calls')).toBe(1)
})

test('a subject of another kind with the same id stays', async () => {
  const perKey = { mode: 'rolling-day', per: 'ip', limit: 5 }
  const [{ quotas }, tenant] = [await open({ quotas: { perKey } }), newTenant()]
  const subjects = { user: '192.0.2.7', ip: '192.0.2.7' }
  await quotas.attempt(tenant, { perKey: 1, perUser: 1 }, { subjects })
  await quotas.forget(tenant, { subjects: { user: subjects.user } })
  expect((await quotas.snapshot(tenant, { subjects })).usage).toMatchObject({
    perKey: 1,
    perUser: 0,
  })
})

test('a distinct count for each subject is erased by tenant and by either kind', async () => {
  const visitors = { mode: 'billing-period', per: 'ip', distinct: 'user', limit: 9 }
  const [app, tenant] = [await open({ quotas: { visitors } }), newTenant()]
  const [first, second] = ['192.0.2.1', '192.0.2.2']
  const visit = (ip: string, user: string) =>
    app.quotas.consume(tenant, 'visitors', 1, { subjects: { ip, user } })
  const find = (text: string) => traces(app, null, null, text)
  await visit(first, 'ann@example.com')
  await visit(first, 'bob@example.com')
  await visit(second, 'bob@example.com')

  await app.quotas.forget(tenant, { subjects: { user: first } })
  expect(await visit(first, 'bob@example.com')).toBe(2)
  await app.quotas.forget(tenant, { subjects: { user: 'ann@example.com' } })
  expect(await find('ann@')).toEqual([])
  await app.quotas.forget(tenant, { subjects: { ip: second } })
  expect(await find(second)).toEqual([])
  expect(await visit(first, 'bob@example.com')).toBe(2)
  await app.quotas.forget(tenant)
  expect(await find(tenant.id)).toEqual([])
})
