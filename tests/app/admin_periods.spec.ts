import { test } from '@japa/runner'
import { eventually, has, startMysql, startPostgres, startSqlite } from '../helpers/servers.js'
import { DAY, acme, bootBilled } from './billed_app.js'

const PATH = '/tenants/acme/quotas'
const FIGURES = ['usage', 'included', 'credits', 'overage']
const DATABASES = [
  ['SQLite', startSqlite, true],
  ['PostgreSQL', startPostgres, has('initdb')],
  ['MySQL', startMysql, has('mysqld')],
] as const

test.group('admin periods', () => {
  for (const [name, start, isThere] of DATABASES) {
    test(`${name}: periods agree with the export, before it and after a correction`, async ({
      assert,
    }) => {
      const { send, quotas, clock } = await bootBilled(start)
      const get = async (path: string) => (await send('GET', PATH + path)).data
      const figures = async (quota: string) =>
        (await get(`/periods?quota=${quota}`)).map((one: any) => FIGURES.map((part) => one[part]))
      const exported = async (quota: string) => {
        const sums = new Map<number, number[]>()
        for await (const row of quotas.exportUsage({ tenantId: 'acme', quota })) {
          const sum = sums.get(+row.periodStart) ?? [0, 0, 0, 0]
          sums.set(
            +row.periodStart,
            FIGURES.map((part, at) => sum[at] + (row as any)[part])
          )
        }
        return [...sums].sort(([a], [b]) => b - a).map(([, sum]) => sum)
      }

      await quotas.track({ id: 'other' }, 'calls', 7)
      await quotas.grant(acme, 'calls', 30, { id: 'march' })
      await quotas.track(acme, 'calls', 145)
      clock.time += 25 * DAY
      await quotas.track(acme, 'calls', 120)
      await quotas.override(acme, 'calls', 110, { actor: 'support' })
      const march = [145, 100, 30, 15]
      assert.deepEqual(
        await eventually(async () => {
          const all = await figures('calls')
          return all[0]?.[3] === 10 && all
        }),
        [[120, 110, 0, 10], march]
      )
      assert.deepEqual(await exported('calls'), [march])

      await quotas.track(acme, 'calls', 5, { at: '2031-03-20T00:00:00Z' })
      clock.time += DAY
      await quotas.closePeriod(acme)
      await quotas.track(acme, 'calls', 3)
      const rows = await exported('calls')
      assert.deepEqual(rows, [
        [120, 110, 0, 10],
        [150, 100, 30, 20],
      ])
      assert.deepEqual(await figures('calls'), [[3, 0, 0, 3], ...rows])

      assert.containSubset(await get('/period?quota=calls'), {
        running: true,
        limit: 110,
        openingOverride: { limit: 110 },
      })
      const first = await get('/period?quota=calls&at=2031-03-15')
      assert.containSubset(first, {
        start: '2031-02-28T23:00:00.000Z',
        running: false,
        limit: 100,
        openingOverride: null,
      })
      assert.deepEqual(
        first.rows.map(({ usage }: any) => usage),
        [145, 5]
      )
      const actions = async (query: string) =>
        (await get(`/changes?${query}`)).map(({ action }: any) => action)
      assert.deepEqual(await actions(`quota=calls&from=${first.start}&to=${first.end}`), ['grant'])
      assert.deepEqual(await actions(`from=${first.end}`), ['override'])
      assert.deepEqual(await actions('perPage=1&page=2'), ['grant'])
      assert.deepEqual(await actions('quota=pool'), [])
      assert.equal((await send('GET', `${PATH}/period?quota=calls&at=2030-01-01`)).status, 404)
    }).skip(!isThere)
  }

  test('a snapshot has a period for each day on which it had a level', async ({ assert }) => {
    const { send, quotas, clock } = await bootBilled(startSqlite)
    await send('PUT', `${PATH}/usage`, { quota: 'seats', value: 4 })
    await quotas.reset(acme, 'calls')
    clock.time += 2 * DAY
    const { data } = await send('GET', `${PATH}/periods?quota=seats`)
    assert.deepEqual(
      data.map(({ peak, running }: any) => [peak, running]),
      [
        [4, true],
        [4, false],
        [4, false],
      ]
    )
  })

  test('a set can name the usage that it expects, and the price of an increase', async ({
    assert,
  }) => {
    const { send, quotas } = await bootBilled()
    const set = (body: object) => send('PUT', `${PATH}/usage`, body)
    await quotas.track(acme, 'calls', 40)
    assert.equal((await set({ quota: 'calls', value: 1, expected: 39 })).status, 409)
    assert.equal((await set({ quota: 'calls', value: 2, expected: 40 })).data.usage.calls, 2)
    assert.equal((await set({ quota: 'tokens', value: 3 })).status, 422)
    const { data } = await set({ quota: 'tokens', value: 3, dimensions: { model: 'large' } })
    assert.equal(data.usage.pool, 30)
  })

  test('the commands list periods, and say what changes on the invoice', async ({ assert }) => {
    const { ace, quotas } = await bootBilled(startSqlite)
    await quotas.track(acme, 'calls', 90)
    const set = async (...args: string[]) => (await ace('set', ['acme', 'calls', ...args])).text
    assert.include(await set('150'), 'rises by 60, and up to 50 of that is new overage')
    assert.include(await set('130'), 'overage from 50 to 30')
    assert.include(await set('1', '--expected=150'), 'changed from 150 to 130')
    assert.include(
      (await ace('reset', ['acme', '--force'])).text,
      '30 of API calls overage comes off'
    )
    assert.match(
      (await ace('periods', ['acme', 'calls'])).text,
      /130\W+130\W+0\W+0\W+100\W+running/
    )
  })
})
