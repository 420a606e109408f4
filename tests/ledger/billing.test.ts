import { text } from 'node:stream/consumers'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { formatExport } from '../../src/ledger/export_formats.js'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { proxyTo, start } from './scenes.js'
import { EVER, UNAVAILABLE, countRows, newTenant } from './setup.js'

let redis: Awaited<ReturnType<typeof startRedis>>
beforeAll(async () => void (has('redis-server') && (redis = await startRedis())))
afterAll(() => redis?.stop())

const figures = (rows: any[]) =>
  rows.map(({ revision, usage, overage }) => [revision, usage, overage])
const spans = (rows: any[]) =>
  rows.map((row) =>
    [row.periodStart, row.periodEnd].map((at) => at.toISOString().slice(5, 10)).join(' ')
  )

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  describe.each(['memory', 'database', ...(has('redis-server') ? ['redis'] : [])])(
    '%s store',
    (kind) => {
      const scene = async (more = {}) => {
        const sql = backend.server.config
        const store = { database: sql, redis: redis?.config }[kind]
        const app = await start({ store, sql, ...more })
        return { ...app, tenant: newTenant() }
      }

      test.each(['calls', 'tokens'])(
        'the last limit of a batch decides overage: %s',
        async (quota) => {
          const { quotas, tenant, setTime, rows } = await scene()
          const track = (id: string, limit: number) =>
            quotas.track({ id, limits: { [quota]: limit } }, quota, 10)
          await Promise.all([
            track(newTenant().id, 200),
            track(tenant.id, 5),
            track(tenant.id, 200),
          ])
          setTime('2031-02-10T00:00Z')
          expect(await rows(tenant)).toMatchObject([{ usage: 20, limit: 200, overage: 0 }])
        }
      )

      test('history sums hours, days and months, and a tenant’s users', async () => {
        const { quotas, ledger, tenant, setTime, recorded } = await scene()
        const times = ['01-15T12:00', '01-15T12:59', '01-15T23:00', '01-31T23:59', '02-01T00:00']
        for (const [index, time] of times.entries()) {
          setTime(`2031-${time}Z`)
          await quotas.track(tenant, 'calls', 10 ** index)
          await quotas.track(tenant, 'perUser', 1, { subjects: { user: index } })
        }
        await quotas.attempt(tenant, { calls: 1000 })
        await ledger.flush()

        const by = async (step: any, range = {}) => {
          const points = await quotas.history(tenant, 'calls', { ...EVER, step, ...range })
          return points.map((point) => `${point.start.toISOString().slice(5, 13)} ${point.amount}`)
        }
        expect(await by('hour')).toEqual([
          '01-15T12 11',
          '01-15T23 100',
          '01-31T23 1000',
          '02-01T00 10000',
        ])
        expect(await by(' Day')).toEqual(['01-15T00 111', '01-31T00 1000', '02-01T00 10000'])
        expect(await by('month')).toEqual(['01-01T00 1111', '02-01T00 10000'])
        expect(await by('month', { from: '2031-01-15 23:00', to: '2031-02-01' })).toEqual([
          '01-01T00 1100',
        ])
        expect(await recorded(tenant, 'perUser')).toBe(5)
        await expect(by('week')).rejects.toThrow('"step" must be')
        await expect(by('day', { from: '01/02/2031' })).rejects.toThrow('"from" must be')
      })

      test('a closed row never changes, and a correction is a row of its own', async () => {
        const { quotas, tenant, setTime, rows } = await scene()
        await quotas.consume(tenant, 'calls', 90)
        const decision = await quotas.attempt(tenant, { calls: 40 })
        expect(await rows(tenant)).toEqual([])

        setTime('2031-02-01T00:00Z')
        const [first, again] = await Promise.all([rows(tenant), rows(tenant)])
        expect(first).toMatchObject([{ tenantId: tenant.id, usage: 130, overage: 30, limit: 100 }])
        expect(again).toEqual(first)

        setTime('2031-02-03T00:00Z')
        await quotas.refund(decision)
        const after = await rows(tenant)
        expect(after[0]).toEqual(first[0])
        expect(after[1].id).not.toBe(first[0].id)
        expect(figures(after)).toEqual([
          [0, 130, 30],
          [1, -40, -30],
        ])
        const since = quotas.exportUsage({ tenantId: tenant.id, since: '2031-02-02' })
        expect(await Array.fromAsync(since)).toEqual([after[1]])
      })

      test('overage is what the tenant’s status last showed', async () => {
        const { quotas, ledger, setTime, rows } = await scene()
        const use = (tenant: any, amount: number) => quotas.track(tenant, 'calls', amount)
        const moveTo = (tenant: any, calls: number) => (tenant.limits = { calls })
        const stories: [usage: number, overage: number, (tenant: any) => unknown[]][] = [
          [145, 15, (t) => [() => quotas.grant(t, 'calls', 30, { id: 1 }), () => use(t, 145)]],
          [230, 10, (t) => [() => use(t, 120), () => quotas.reset(t), () => use(t, 110)]],
          [121, 0, (t) => [() => use(t, 120), () => moveTo(t, 200), () => use(t, 1)]],
          [51, 1, (t) => [() => use(t, 50), () => moveTo(t, 25), () => use(t, 1)]],
          [
            15,
            0,
            (t) => [() => use(t, 120), () => quotas.setUsage(t, 'calls', 5), () => use(t, 10)],
          ],
          [
            510,
            0,
            (t) => [
              () => moveTo(t, Infinity),
              () => use(t, 500),
              () => quotas.reset(t),
              () => moveTo(t, 100),
              () => use(t, 10),
            ],
          ],
          [
            120,
            20,
            (t) => [
              async () => (t.decision = await quotas.attempt(t, { calls: 60 })),
              () => quotas.reset(t),
              () => use(t, 120),
              () => quotas.refund(t.decision),
            ],
          ],
        ]
        const played = []
        for (const flushes of [false, true]) {
          for (const [usage, overage, story] of stories) {
            const tenant = newTenant()
            for (const step of story(tenant) as (() => unknown)[]) {
              await step()
              if (flushes) await ledger.flush()
            }
            expect((await quotas.check(tenant, { calls: 0 })).statuses[0].overage).toBe(overage)
            played.push({ tenant, expected: [[0, usage, overage]] })
          }
        }
        setTime('2031-02-01T00:00Z')
        for (const { tenant, expected } of played)
          expect(figures(await rows(tenant))).toEqual(expected)
      })

      test('a reset in the next period leaves a refund’s correction alone', async () => {
        const { quotas, tenant, setTime, rows } = await scene()
        const decision = await quotas.attempt(tenant, { calls: 20 })
        await quotas.consume(tenant, 'calls', 110)
        setTime('2031-02-02T00:00Z')
        await rows(tenant)
        await quotas.reset(tenant)
        await quotas.refund(decision)
        expect(figures(await rows(tenant))).toEqual([
          [0, 130, 30],
          [1, -20, -20],
        ])
      })

      test('a quota with no period closes by UTC day, whatever its snapshot does', async () => {
        const { quotas, tenant, setTime, rows } = await scene()
        await quotas.track(tenant, 'plain', 120)
        await quotas.setUsage(tenant, 'plain', 5000)
        await quotas.free(tenant, 'plain', 10)
        setTime('2031-01-16T00:00Z')
        expect(spans(await rows(tenant))).toEqual(['01-15 01-16'])
        expect(figures(await rows(tenant))).toEqual([[0, 120, 20]])
      })

      test('a billing period that is cut short closes when the next one starts', async () => {
        const { quotas, tenant, setTime, rows } = await scene()
        tenant.period = { start: '2031-01-10', end: '2031-02-10' }
        await quotas.track(tenant, 'tokens', 105)
        setTime('2031-01-20T08:00Z')
        tenant.period = { start: '2031-01-20', end: '2031-02-20' }
        await quotas.track(tenant, 'tokens', 7)
        expect(spans(await rows(tenant))).toEqual(['01-10 01-20'])
        setTime('2031-02-20T00:00Z')
        expect(figures(await rows(tenant))).toEqual([
          [0, 105, 5],
          [0, 7, 0],
        ])
      })

      test('an extended period stays open, even after a refund from before', async () => {
        const { quotas, ledger, tenant, setTime, rows } = await scene()
        tenant.period = { start: '2031-01-10', end: '2031-01-17' }
        const decision = await quotas.attempt(tenant, { tokens: 10 })
        tenant.period = { start: '2031-01-10', end: '2031-01-24' }
        await quotas.track(tenant, 'tokens', 103)
        await ledger.flush()
        await quotas.refund(decision)
        setTime('2031-01-20T00:00Z')
        expect(await rows(tenant)).toEqual([])
        setTime('2031-01-24T00:00Z')
        expect(await rows(tenant)).toMatchObject([
          { usage: 103, overage: 3, periodEnd: new Date('2031-01-24') },
        ])
      })

      test('any id comes back whole, in a row that a correction made too', async () => {
        const sql = backend.server.config
        // A connection that could not carry an emoji.
        const narrow = { ...sql, connection: { ...sql.connection, charset: 'latin1' } }
        const { quotas, ledger, tenant, setTime, rows } = await scene({ sql: narrow })
        const ids = [
          '\0',
          '\t\n"\\?',
          '😀é',
          '\ud800',
          '%0041',
          'a:b',
          'x'.repeat(1000),
          '😀\0'.repeat(300),
        ]
        const tenants = ids.map((id) => ({ id: id + tenant.id }))
        const decisions = await Promise.all(tenants.map((one) => quotas.attempt(one, { calls: 3 })))
        setTime('2031-02-01T00:00Z')
        await rows(tenant)

        for (const [index, one] of tenants.entries())
          await quotas.refund(decisions[index], { actor: one.id })
        for (const one of tenants) {
          expect(await rows(one)).toMatchObject(
            [3, -3].map((usage) => ({ tenantId: one.id, usage }))
          )
          expect(await ledger.changes(one)).toMatchObject([{ actor: one.id }])
        }
      })

      test('changes say who made them, and resets and grants are in SQL when they return', async () => {
        const { quotas, ledger, tenant, recorded } = await scene()
        const expiresAt = new Date('2032-01-01')
        await quotas.refund(await quotas.attempt(tenant, { calls: 4 }), { actor: 'support' })
        for (const level of [3, 0]) await quotas.setUsage(tenant, 'seats', level)
        await quotas.setUsage(tenant, 'plain', 9, { actor: 'billing' })
        await quotas.consume(tenant, 'calls', 6)
        await quotas.grant(tenant, 'calls', 50, { id: 'pack', expiresAt, actor: 'sales' })
        expect(await recorded(tenant)).toBe(6)
        await quotas.revoke(tenant, 'calls', 'pack')
        await quotas.reset(tenant, 'plain', { actor: 'ops' })

        expect(await ledger.changes(tenant)).toMatchObject([
          { action: 'reset', quota: 'plain', amount: -9, actor: 'ops' },
          { action: 'revoke', amount: -50, grantId: 'pack', actor: null },
          { action: 'grant', amount: 50, grantId: 'pack', actor: 'sales', expiresAt },
          { action: 'set', quota: 'plain', amount: 9, actor: 'billing' },
          { action: 'refund', quota: 'calls', amount: -4, actor: 'support' },
        ])
        expect(await ledger.changes(tenant, 1)).toHaveLength(1)
      })

      test('amounts are exact up to the largest safe integer', async () => {
        const { quotas, ledger, tenant, setTime, rows, recorded } = await scene()
        const most = Number.MAX_SAFE_INTEGER
        await quotas.track(tenant, 'calls', most - 1)
        await ledger.flush()
        await quotas.track(tenant, 'calls', 1)
        setTime('2031-02-01T00:00Z')
        expect(figures(await rows(tenant))).toEqual([[0, most, most - 100]])
        expect(await recorded(tenant)).toBe(most)
      })
    }
  )

  test.skipIf(!has('redis-server'))(
    'late usage is a correction under the latest limit',
    async () => {
      const [sql, proxy, tenant] = [backend.server.config, await proxyTo(redis.port), newTenant()]
      const app = await start({ store: redis.config, sql })
      const cutOff = await start({
        store: proxy.config,
        sql,
        resilience: { timeout: 300 },
      })
      proxy.cut()

      app.setTime('2031-01-20T00:00Z')
      await app.quotas.consume({ ...tenant, limits: { calls: 200 } }, 'calls', 180)
      app.setTime('2031-02-01T01:00Z')
      await app.rows(tenant)
      // Its clock is still on 15 January. Any sooner, the export could find this usage saved in SQL.
      await cutOff.quotas.consume(tenant, 'calls', 30)
      cutOff.setTime('2031-02-01T01:00Z')
      proxy.heal()
      await eventually(async () =>
        expect(figures(await app.rows(tenant))).toEqual([
          [0, 180, 0],
          [1, 30, 10],
        ])
      )
    }
  )

  test.skipIf(!has('redis-server'))('undoing a free that got 503 is no usage', async () => {
    const [proxy, tenant] = [await proxyTo(redis.port), newTenant()]
    const app = await start({
      store: proxy.config,
      sql: backend.server.config,
      resilience: { timeout: 1000 },
    })
    await eventually(() => app.quotas.setUsage(tenant, 'seats', 10))
    proxy.stall('replies')
    await expect(app.quotas.free(tenant, 'seats', 4)).rejects.toMatchObject(UNAVAILABLE)
    proxy.heal()
    await eventually(async () => (await app.quotas.getUsage(tenant, 'seats')) === 10)
    // Left above 0, it would add a row for each day to the tests that follow.
    await eventually(() => app.quotas.setUsage(tenant, 'seats', 0))
    await eventually(() => app.ledger.flush())
    expect(await app.recorded(tenant, 'seats')).toBe(0)
  })

  test('an export of several pages streams every row once, as CSV or JSON Lines', async () => {
    const { quotas, ledger, setTime } = await start({ sql: backend.server.config })
    setTime('2033-01-01T00:00Z')
    const ids = [
      '=1+1',
      '@cmd',
      '-2',
      'a,"b"',
      ...Array.from({ length: 2500 }, (_, id) => `t${id}`),
    ]
    const decisions = await Promise.all(ids.map((id) => quotas.attempt({ id }, { calls: 2 })))
    setTime('2033-02-01T00:00Z')
    const range = { from: '2033-01-01', to: '2033-02-01', quota: 'calls' }
    const lines = await text(formatExport(await ledger.export(range), 'jsonl'))
    const exported = lines
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).tenantId)
    expect(exported.sort()).toEqual(ids.toSorted())

    await quotas.refund(decisions[0])
    const csv = await text(formatExport(await ledger.export(range), 'csv'))
    expect(csv).toMatch(
      /^id,tenantId,quota,periodStart,periodEnd,revision,usage,overage,limit,closedAt,included,credits,peak\n/
    )
    for (const cell of [",'=1+1,", ",'@cmd,", ",'-2,", ',"a,""b""",', ',1,-2,0,100,'])
      expect(csv).toContain(cell)
    await expect(ledger.export({ quota: 'cals' })).rejects.toMatchObject({
      code: 'E_UNKNOWN_QUOTA',
    })
    await expect(ledger.export({ from: range.to, to: range.from })).rejects.toThrow(
      'must not be before'
    )
  })

  test('keepFor deletes old rows, but no period that was never exported', async () => {
    const sql = backend.server.config
    const app = await start({ sql, ledger: { flushEvery: 20, keepFor: '30 days' } })
    const { quotas, setTime, rows, recorded } = app
    const [billed, unbilled] = [newTenant(), newTenant()]
    setTime('2035-01-15T00:00Z')
    await quotas.consume(billed, 'calls', 5)
    await quotas.reset(billed)
    setTime('2035-02-01T00:00Z')
    expect(await rows(billed)).toHaveLength(1)
    await quotas.consume(unbilled, 'calls', 7)
    await app.ledger.flush()

    setTime('2035-09-01T00:00Z')
    await eventually(async () => (await countRows(sql, 'quota_totals')) === 1)
    expect([await recorded(billed), await rows(billed), await app.ledger.changes(billed)]).toEqual([
      0,
      [],
      [],
    ])
    expect(figures(await rows(unbilled))).toEqual([[0, 7, 0]])
  })
})
