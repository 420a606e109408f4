import { PassThrough } from 'node:stream'
import type { HttpContext, Router } from '@adonisjs/core/http'
import { test } from '@japa/runner'
import {
  enforceQuota,
  meterUsage,
  reserveQuota,
  skipQuota,
} from 'adonisjs-tenant-quotas/middleware'
import { eventually } from '../helpers/servers.js'
import { bootAdmin, withLedger } from './admin_app.js'

const acme = { id: 'acme' }
const ok = () => 'ok'
const dimensions = ({ request }: HttpContext) => ({ model: request.input('model') })
const PRICES: Record<string, number> = { a: 1, b: 10 }
const daily = { mode: 'fixed-window', window: 'day', limit: 1000 }

async function boot(routes: (router: Router) => unknown = () => {}) {
  const { multitenancy, ...ledger } = await withLedger()
  const app = await bootAdmin({
    ...ledger,
    routes,
    multitenancy: {
      ...multitenancy,
      subjects: { user: ({ request }: HttpContext) => request.header('x-user') },
      quotas: {
        tokens: { ...daily, dimensions: ['model', 'user'] },
        images: { ...daily, dimensions: ['model'] },
        pool: { ...daily, dimensions: ['user'] },
        drawn: { ...daily, draws: { from: 'pool', cost: 1 } },
        priced: {
          ...daily,
          limit: 0,
          dimensions: ['model'],
          draws: { from: 'pool', cost: (call: any) => PRICES[call.dimensions.model] },
        },
        active: { ...daily, distinct: 'user' },
        daily,
      },
    },
  })
  return {
    ...app,
    async visit(path: string, user = 'ann') {
      const response = await fetch(app.url + path, {
        headers: { 'x-team': 'acme', 'x-user': user },
      })
      await response.text()
      return response.status
    },
    /** Each combination's values, and then its amount. */
    async recorded(quota = 'tokens', groupBy = ['model']) {
      const range = { from: '2031-01-01', to: '2032-01-01', step: 'month' } as const
      const points = await app.quotas.history(acme, quota, { ...range, groupBy })
      return points.map((one) =>
        [...Object.values(one.dimensions!), one.amount].map(String).join(' ')
      )
    },
  }
}

test.group('dimensions in middleware', () => {
  test('each middleware records them, and a subject fills itself in', async ({ assert }) => {
    const { visit, recorded } = await boot((router) => {
      router.get('/enforce', ok).use(enforceQuota(['tokens', 'daily'], { dimensions }))
      router.get('/reserve', ok).use(reserveQuota('tokens', { amount: 2, dimensions }))
      router.get('/meter', ok).use(meterUsage('tokens', { amount: 4, gate: true, dimensions }))
      router.get('/report', ({ quota }) => quota.report({ tokens: 8 }))
    })
    for (const path of ['/enforce?model=a', '/reserve?model=b', '/meter?model=c', '/report'])
      await visit(path)
    await visit('/enforce', 'bob')
    const parts = ['a ann 1', 'b ann 2', 'c ann 4', 'null ann 8', 'null bob 1']
    await eventually(async () =>
      assert.deepEqual(await recorded('tokens', ['model', 'user']), parts)
    )
  })

  test('reports are each recorded under their own', async ({ assert }) => {
    const { visit, recorded, quotas } = await boot((router) => {
      const handler = ({ quota }: HttpContext) => {
        quota.report({ tokens: 1 })
        quota.report({ tokens: 2, images: 16 }, { dimensions: { model: 'b' } })
        quota.report({ tokens: 4 }, { dimensions: { model: 'c' } })
        quota.report({ tokens: 8 }, { dimensions: { model: 'b' } })
        quota.report({ tokens: 32 }, { dimensions: { model: null } })
      }
      const both = ['tokens', 'images']
      router.get('/reserve', handler).use(reserveQuota(both, { amount: 100, dimensions }))
      router.get('/meter', handler).use(meterUsage(both, { dimensions }))
    })
    for (const [index, path] of ['/reserve?model=a', '/meter?model=a'].entries()) {
      await visit(path)
      const times = index + 1
      const parts = [`a ${times}`, `b ${10 * times}`, `c ${4 * times}`, `null ${32 * times}`]
      await eventually(async () => assert.deepEqual(await recorded(), parts))
      await eventually(async () => assert.deepEqual(await recorded('images'), [`b ${16 * times}`]))
    }
    const { statuses } = await quotas.snapshot(acme)
    assert.isTrue(statuses.every(({ held }) => held === 0))
  })

  test('a report after a disconnect replaces the guess, under its own', async ({ assert }) => {
    let handled: HttpContext
    const { url, recorded } = await boot((router) => {
      const handler = (ctx: HttpContext) => {
        const stream = new PassThrough()
        stream.write('first')
        ;(handled = ctx).response.stream(stream)
      }
      router.get('/', handler).use(reserveQuota('tokens', { amount: 100, dimensions }))
    })
    const response = await fetch(`${url}/?model=a`, { headers: { 'x-team': 'acme' } })
    await response.body!.cancel()
    await eventually(async () => assert.deepEqual(await recorded(), ['a 100']))
    handled!.quota.report({ tokens: 7 }, { dimensions: { model: 'b' } })
    await eventually(async () => assert.deepEqual(await recorded(), ['b 7']))
  })

  test('a route’s dimensions apply to what its group has charged', async ({ assert }) => {
    const { visit, recorded } = await boot((router) => {
      router.get('/', ok).use([enforceQuota('tokens'), enforceQuota('tokens', { dimensions })])
      const skipping = [enforceQuota(['images', 'daily'], { dimensions }), skipQuota('images')]
      router.get('/skips', ok).use(skipping)
    })
    assert.deepEqual([await visit('/?model=a'), await visit('/skips?model=a')], [200, 200])
    await eventually(async () => assert.deepEqual(await recorded(), ['a 1']))
  })

  test('a bad one fails the request before its handler, and charges nothing', async ({
    assert,
  }) => {
    let runs = 0
    const { visit, quotas } = await boot((router) => {
      const handler = () => runs++
      for (const use of [enforceQuota, reserveQuota, meterUsage]) {
        router
          .get(`/${use.name}`, handler)
          .use([enforceQuota('daily'), use('tokens', { dimensions })])
      }
      router.get('/undeclared', handler).use(meterUsage('daily', { dimensions }))
      router.get('/distinct', handler).use(meterUsage('active'))
      router
        .get('/report', ({ quota }) =>
          quota.report({ daily: 1, tokens: 1 }, { dimensions: { model: 'a'.repeat(257) } })
        )
        .use(reserveQuota('daily'))
    })
    for (const name of ['enforceQuota', 'reserveQuota', 'meterUsage', 'report'])
      assert.equal(await visit(`/${name}?model=${'a'.repeat(257)}`), 422)
    assert.equal(await visit('/undeclared'), 500)
    assert.isAtLeast(await visit('/distinct', ''), 400)
    assert.equal(runs, 0)
    assert.equal(await quotas.getUsage(acme, 'daily'), 0)
    assert.throws(() => enforceQuota('tokens', { dimensions: {} as any }), /must be a function/)
  })

  test('finds the subjects of a distinct count and of a pool', async ({ assert }) => {
    const { url } = await boot((router) => {
      for (const name of ['active', 'drawn', 'images'])
        router.get(`/${name}`, ({ quota }: any) => ({ ...quota.subjects })).use(enforceQuota(name))
    })
    const headers = { 'x-team': 'acme', 'x-user': 'ann' }
    const found = ['active', 'drawn', 'images'].map(async (name) =>
      (await fetch(`${url}/${name}`, { headers })).json()
    )
    assert.deepEqual(await Promise.all(found), [{ user: 'ann' }, { user: 'ann' }, {}])
  })

  test('each report is paid for at its own price, and must have one', async ({ assert }) => {
    const { visit, recorded } = await boot((router) => {
      const reporting =
        (...reports: [charges: any, model: string][]) =>
        ({ quota }: HttpContext) => {
          for (const [charges, model] of reports) quota.report(charges, { dimensions: { model } })
        }
      const reserve = reserveQuota(['priced', 'images'], { amount: 50, dimensions })
      router.get('/two', reporting([{ priced: 2 }, 'a'], [{ priced: 3 }, 'b'])).use(reserve)
      router
        .get('/images', reporting([{ priced: 0, images: 4 }, 'a'], [{ images: 5 }, 'x']))
        .use(reserve)
      router.get('/unpriced', reporting([{ priced: 100 }, 'a'], [{ priced: 1 }, 'x'])).use(reserve)
      router.get('/meter', ok).use(meterUsage('priced', { dimensions }))
    })
    const statuses = []
    for (const path of ['/two?model=a', '/images?model=a', '/unpriced?model=a', '/meter?model=x'])
      statuses.push(await visit(path))
    assert.deepEqual(statuses, [200, 200, 500, 500])
    await eventually(async () => {
      assert.deepEqual(await recorded('pool', ['user']), ['ann 132'])
      assert.deepEqual(await recorded('images'), ['a 54', 'x 5'])
    })
  })

  test('a fake accepts and checks them', async ({ assert }) => {
    const { visit, quotas } = await boot((router) => {
      router.get('/', ok).use(enforceQuota('tokens', { dimensions }))
    })
    quotas.fake()
    assert.equal(await visit('/?model=a'), 200)
    assert.equal(await quotas.track(acme, 'tokens', 2, { dimensions: { model: 'a' } }), 3)
    const mistyped = () => quotas.track(acme, 'tokens', 2, { dimensions: { modle: 'a' } })
    await assert.rejects(mistyped, /Unknown dimension/)
    await quotas.restore()
  })
})
