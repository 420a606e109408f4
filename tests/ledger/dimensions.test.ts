import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { compact } from '../../src/ledger/compaction.js'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { by, named, scene } from './dimensions_scene.js'
import { countRows } from './setup.js'

let redis: Awaited<ReturnType<typeof startRedis>>
beforeAll(async () => void (has('redis-server') && (redis = await startRedis())))
afterAll(() => redis?.stop())

const STORES = ['memory', 'database', ...(has('redis-server') ? ['redis'] : [])]

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  describe.each(STORES)('%s store', (kind) => {
    const open = () => {
      const sql = backend.server.config
      return scene({ database: sql, redis: redis?.config }[kind], sql)
    }

    test('every way to charge is recorded under its dimensions', async () => {
      const { quotas, tenant, models, history, bill, setTime } = await open()
      const ann = { subjects: { user: 'ann' } }
      await Promise.all([
        quotas.consume(tenant, 'ai', 1, by('a', ann)),
        quotas.consume(tenant, 'ai', 1, by('b')),
        quotas.consume(tenant, 'ai', 1),
        quotas.track(tenant, 'ai', 200, by('a')),
      ])
      await quotas.refund((await quotas.attempt(tenant, { ai: 9 }, by('refunded'))).id!)
      await quotas.attempt(tenant, { ai: 4, burst: 2 }, by(7, ann))
      await (await quotas.reserve(tenant, { ai: 50 }, by('held', ann))).commit({ ai: 8 })
      const { id } = await quotas.reserve(tenant, { ai: 50 }, by('held', ann))
      await quotas.commit(id, { ai: 16 }, by('b'))
      await quotas.setUsage(tenant, 'ai', 221, by('a'))
      await quotas.reset(tenant, 'ai')

      const parts = { 7: 4, a: 191, b: 17, held: 8, null: 1 }
      expect(await models()).toEqual(parts)
      expect(await models({}, 'burst')).toEqual({ 7: 2 })
      expect(await models({ where: { user: 'ann' } })).toEqual({ 7: 4, a: 1, b: 16, held: 8 })
      expect(await models({ where: { user: null } })).toEqual({ a: 190, b: 1, null: 1 })
      const month = new Date('2031-01-01')
      expect(await history({ where: { model: 'b', user: undefined } })).toEqual([
        { start: month, amount: 17 },
      ])
      expect(await history({ where: { model: 'b' }, groupBy: ['user', 'model'] })).toEqual([
        { start: month, amount: 16, dimensions: { user: 'ann', model: 'b' } },
        { start: month, amount: 1, dimensions: { user: null, model: 'b' } },
      ])
      setTime('2031-02-02')
      expect(await bill()).toEqual([
        [221, parts],
        [2, { 7: 2 }],
      ])
    })

    test('values are kept exactly, through compaction too', async () => {
      const { quotas, tenant, models, bill, setTime, store } = await open()
      const values = [
        'a',
        'A',
        'a ',
        '\0',
        '\ud800',
        '😀é',
        '\t\n',
        '"}1\\',
        '%0041',
        '?:{',
        'null',
      ]
      values.push('(other)', `${'字'.repeat(255)}a`, `${'字'.repeat(255)}b`)
      const parts = Object.fromEntries(values.map((value, index) => [value, 2 * index + 2]))
      for (let round = 0; round < 2; round++) {
        await Promise.all(
          values.map((one, index) => quotas.track(tenant, 'ai', index + 1, by(one)))
        )
        const loose = await store.journal.loose?.(0)
        if (loose) await compact(loose)
      }
      expect(await models()).toEqual(parts)
      for (const model of values)
        expect(await models({ where: { model } })).toEqual({ [model]: parts[model] })
      setTime('2031-02-02')
      expect(await bill()).toEqual([[210, parts]])
    })

    test('past usage lands in its own hour and period, under the limit of that period', async () => {
      const { quotas, tenant, history, exported, bill, setTime } = await open()
      const refunded = await quotas.attempt(tenant, { ai: 10 }, by('a'))
      await quotas.track(tenant, 'ai', 80, by('a'))
      setTime('2031-02-02')
      tenant.limits = { ai: 1000 }
      const [first] = await exported({ groupBy: ['model'] })

      await quotas.refund(refunded.id!)
      await quotas.track(tenant, 'ai', 10, by('b', { at: '2031-01-20T05:30Z' }))
      await exported()
      await quotas.track(tenant, 'ai', 30, by('b', { at: new Date('2031-01-20T07:00Z') }))
      expect(await bill()).toEqual([
        [90, { a: 90 }],
        [0, { a: -10, b: 10 }],
        [30, { b: 30 }],
      ])
      expect(await exported({ groupBy: ['model'] })).toMatchObject([
        first,
        { revision: 1 },
        { revision: 2, overage: 20, limit: 100 },
      ])
      expect(await quotas.getUsage(tenant, 'ai')).toBe(0)
      expect(await history({ step: 'hour', where: { model: 'b' } })).toEqual([
        { start: new Date('2031-01-20T05:00Z'), amount: 10 },
        { start: new Date('2031-01-20T07:00Z'), amount: 30 },
      ])
      for (const at of ['2030-12-28', '2031-02-02T00:06Z', 'soon', new Date(Number.NaN)])
        await expect(quotas.track(tenant, 'ai', 1, { at })).rejects.toThrow('"at" must be')
      expect(await quotas.track(tenant, 'ai', 1, { at: '2031-02-02T00:04Z' })).toBe(1)
    })

    test('past usage counts in a period that had none', async () => {
      const { quotas, tenant, exported } = await open()
      await quotas.track(tenant, 'calls', 5)
      await quotas.track(tenant, 'calls', 120, { at: '2030-12-20' })
      await quotas.track(tenant, 'plain', 130, { at: '2031-01-03T10:00Z' })
      expect(await quotas.getUsage(tenant, 'calls')).toBe(5)
      expect(await exported()).toMatchObject([
        { periodStart: new Date('2030-12-01'), usage: 120, overage: 20 },
        { periodStart: new Date('2031-01-03'), usage: 130, overage: 30 },
      ])
    })

    test('a snapshot has a peak on each day until it is 0', async () => {
      const { quotas, tenant, peaks, setTime, store } = await open()
      await quotas.consume(tenant, 'seats', 9)
      await quotas.free(tenant, 'seats', 4)
      const loose = await store.journal.loose?.(0)
      if (loose) await compact(loose)
      // A quota that only a plan names has a snapshot too, but is billed as a rolling day.
      await quotas.setUsage(tenant, 'plain', 3)
      setTime('2031-01-17T01:00Z')
      expect(await peaks()).toEqual([
        ['15T00', 9, 9],
        ['16T00', 0, 5],
      ])
      await quotas.setUsage(tenant, 'seats', 2)
      setTime('2031-01-19T01:00Z')
      await quotas.reset(tenant, 'seats')
      setTime('2031-01-25T01:00Z')
      await quotas.setUsage(tenant, 'seats', 0)
      setTime('2031-01-27T01:00Z')
      await quotas.setUsage(tenant, 'seats', 1)
      setTime('2031-01-28T01:00Z')
      expect((await peaks()).slice(2)).toEqual([
        ['17T00', 0, 5],
        ['18T00', 0, 2],
        ['19T00', 0, 2],
        ['27T00', 0, 1],
      ])
      await quotas.setUsage(tenant, 'seats', 0)
    })
  })

  const open = (more = {}) => scene(undefined, backend.server.config, more)

  test('past 1,000 combinations in a period, the rest are summed', async () => {
    const { quotas, tenant, models, history, bill, setTime, ledger } = await open()
    const track = (model: unknown) => quotas.attempt(tenant, { ai: 1 }, by(model))
    await track('(other)')
    await ledger.flush()
    const decisions = await Promise.all(Array.from({ length: 1010 }, (_, index) => track(index)))
    await ledger.flush()
    await Promise.all([track(0), track(1009), track('new'), track(null)])
    for (const index of [1, 1005]) await quotas.refund(decisions[index].id!)

    const parts = await models()
    expect(parts).toMatchObject({ '(other)': 1, '0': 2, '998': 1, 'null': 1, 'overflow': 12 })
    expect(Object.keys(parts)).toHaveLength(1001)
    expect((await history({ groupBy: ['model'] })).at(-1)!.dimensions).toEqual({ model: '(other)' })
    expect(await models({ where: { model: '(other)' } })).toEqual({ '(other)': 1 })
    expect(await models({ where: { model: null } })).toEqual({ null: 1 })
    setTime('2031-02-02')
    await track('new')
    expect(await models({ from: '2031-02-01' })).toEqual({ new: 1 })
    expect(await bill()).toEqual([[1013, parts]])
  })

  test('a range of days counts only its own hours of the first and the last', async () => {
    const { quotas, tenant, history, setTime } = await open()
    for (const [index, time] of ['15T12', '15T14', '16T00', '16T23', '17T03', '17T04'].entries()) {
      setTime(`2031-01-${time}:30Z`)
      await quotas.track(tenant, 'ai', 2 ** index, by('a'))
    }
    const amounts = async (from: string, to: string) => {
      const range = { from: `2031-01-${from}Z`, to: `2031-01-${to}Z`, step: 'day' }
      const points = await history({ ...range, groupBy: ['model'] })
      return points.map((point) => `${named(point)} ${point.amount}`)
    }
    expect(await amounts('15T14:45', '17T03:01')).toEqual(['a 2', 'a 12', 'a 16'])
    expect(await amounts('15T00:00', '16T23:01')).toEqual(['a 3', 'a 12'])
    expect(await amounts('16T01:00', '17T04:00')).toEqual(['a 8', 'a 16'])
  })

  test('closePeriod divides parts and peaks, and a correction finds its row', async () => {
    const { quotas, tenant, bill, setTime } = await open()
    await quotas.track(tenant, 'ai', 30, by('a'))
    setTime('2031-01-15T13:00Z')
    await quotas.closePeriod(tenant)
    await quotas.setUsage(tenant, 'ai', 25, by('a'))
    await bill()
    await quotas.track(tenant, 'ai', 7, by('b'))
    setTime('2031-02-02')
    expect(await bill()).toEqual([
      [30, { a: 30 }],
      [-5, { a: -5 }],
      [7, { b: 7 }],
    ])

    const seats = await open()
    await seats.quotas.setUsage(seats.tenant, 'seats', 8)
    await seats.quotas.setUsage(seats.tenant, 'seats', 3)
    seats.setTime('2031-01-16T13:00Z')
    await seats.quotas.setUsage(seats.tenant, 'seats', 2)
    const closed = await seats.quotas.closePeriod(seats.tenant)
    expect(closed.map(({ peak }) => peak)).toEqual([8, 3])
    expect(await seats.quotas.closePeriod(seats.tenant)).toEqual([])
    seats.setTime('2031-01-18T01:00Z')
    expect((await seats.peaks()).slice(2)).toEqual([
      ['16T13', 0, 2],
      ['17T00', 0, 2],
    ])
  })

  test('a level that reaches the ledger after its day was exported is a correction', async () => {
    const { quotas, tenant, ledger } = await open()
    const other = await open()
    await quotas.setUsage(tenant, 'seats', 2)
    await ledger.flush()
    other.setTime('2031-01-17T01:00Z')
    await other.rows(tenant)
    await quotas.setUsage(tenant, 'seats', 6)
    await ledger.flush()
    const rows = await other.rows(tenant)
    expect(rows.map(({ revision, peak }) => `${revision} ${peak}`).join()).toBe('0 2,0 2,1 6,1 6')
  })

  test('keepFor deletes the parts with their totals', async () => {
    const { quotas, tenant, bill, models, setTime, ledger } = await open({
      ledger: { keepFor: '30 days' },
    })
    await quotas.track(tenant, 'ai', 3, by('a'))
    setTime('2031-03-01')
    await bill()
    setTime('2031-06-01')
    await quotas.track(tenant, 'ai', 4, by('b'))
    ledger.flushSoon()
    await eventually(() => !ledger.isFlushing, 20_000)
    const tables = ['usage', 'total', 'statement'].map((name) => `quota_${name}_dimensions`)
    const counts = tables.map((table) => countRows(backend.server.config, table))
    expect(await Promise.all(counts)).toEqual([2, 1, 0])
    expect(await models()).toEqual({ b: 4 })
  })
})
