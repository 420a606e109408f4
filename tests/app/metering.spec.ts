import { once } from 'node:events'
import { PassThrough } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import type { HttpContext } from '@adonisjs/core/http'
import { test } from '@japa/runner'
import {
  enforceQuota,
  meterUsage,
  requireFeature,
  reserveQuota,
} from 'adonisjs-tenant-quotas/middleware'
import { eventually } from '../helpers/servers.js'
import { acme, fail, ok, quotaApp } from './quota_app.js'

const costs = ({ request }: HttpContext) => ({ tokens: request.input('tokens') })
const tokensOf = (_ctx: HttpContext, body: any) => body.tokens

/** A handler that streams until the test ends its stream. */
function streamer() {
  const open: { ctx: HttpContext; stream: PassThrough }[] = []
  const handler = (ctx: HttpContext) => {
    const stream = new PassThrough()
    stream.write('first')
    open.push({ ctx, stream })
    ctx.response.stream(stream)
  }
  return { open, handler }
}

test.group('reserveQuota', () => {
  test('holds the estimate and charges the real cost', async ({ assert }) => {
    const seen: number[] = []
    const { statuses, status, logs } = await quotaApp((router) => {
      const reserve = reserveQuota('tokens', { amount: 400, actual: tokensOf })
      router
        .get('/', async (ctx) => (seen.push((await status('tokens')).held), costs(ctx)))
        .use(reserve)
      router.get('/throws', fail).use(reserve)
      router.get('/bad', ({ response }) => response.badRequest({ tokens: 5 })).use(reserve)
      router.get('/sso', ok).use([reserve, requireFeature('sso')])
    })
    assert.deepEqual(await statuses('/?tokens=30', '/throws', '/bad', '/sso'), [200, 500, 400, 403])
    assert.containSubset(await status('tokens'), { used: 30, held: 0 })

    assert.deepEqual(await statuses('/?tokens=-5', '/?tokens=700', '/?tokens=1'), [200, 200, 429])
    assert.containSubset(await status('tokens'), { used: 1130, held: 0 })
    assert.deepEqual(seen, [400, 400, 400])
    assert.lengthOf(
      logs.filter(({ msg }) => msg.includes('the whole hold is charged')),
      1
    )
  })

  test('what is reported is charged, even by a handler that fails', async ({ assert }) => {
    const { statuses, usage } = await quotaApp((router) => {
      const report = ({ quota }: HttpContext) => quota.report({ tokens: 7, api: 1 })
      router
        .get('/throws', (ctx) => (report(ctx), report(ctx), fail()))
        .use(reserveQuota('tokens', { amount: 400 }))
      router.get('/enforced', report).use(enforceQuota('tokens'))
      router.get('/bare', report)
    })
    assert.deepEqual(await statuses('/throws', '/enforced', '/bare'), [500, 200, 200])
    await eventually(async () =>
      assert.deepEqual([await usage('tokens'), await usage('api')], [29, 4])
    )
  })

  test("counts what the route's group has charged", async ({ assert }) => {
    const { statuses, usage } = await quotaApp((router) => {
      router
        .get('/', costs)
        .use([
          enforceQuota('tokens', { amount: 10 }),
          reserveQuota('tokens', { amount: 400, actual: tokensOf }),
        ])
    })
    await statuses('/?tokens=50', '/?tokens=3')
    assert.equal(await usage('tokens'), 60)
  })

  test('a stream keeps its hold and its slot past the lease', async ({ assert }) => {
    const { open, handler } = streamer()
    let now = Date.now()
    const { send, statuses, status, quotas } = await quotaApp(
      (router) => {
        router
          .get('/', handler)
          .use([
            enforceQuota('jobs', { lease: 60 }),
            reserveQuota('tokens', { amount: 400, lease: 60 }),
          ])
      },
      { clock: { now: () => now } }
    )
    const response = await send('/')
    for (let step = 0; step < 4; step++) {
      now += 40
      // Renewals run on timers that were started earlier, and are due sooner, than this one.
      await sleep(60)
    }
    assert.deepEqual([await statuses('/'), (await status('tokens')).held], [[429], 400])

    open[0].ctx.quota.report({ tokens: 12 })
    open[0].stream.end('last')
    assert.equal(await response.text(), 'firstlast')
    await eventually(async () =>
      assert.containSubset(await status('tokens'), { used: 12, held: 0 })
    )
    assert.equal(await quotas.getUsage({ id: 'acme' }, 'jobs'), 0)
  })

  test('an aborted stream frees its slot, and pays what was reported or else the hold', async ({
    assert,
  }) => {
    const { open, handler } = streamer()
    const { send, usage } = await quotaApp((router) => {
      router.get('/', handler).use([enforceQuota('jobs'), reserveQuota('tokens', { amount: 400 })])
    })
    for (const [reported, total] of [
      [25, 25],
      [0, 425],
    ]) {
      const controller = new AbortController()
      assert.equal((await send('/', { signal: controller.signal })).status, 200)
      if (reported) open[0].ctx.quota.report({ tokens: reported })
      controller.abort()
      await eventually(async () =>
        assert.deepEqual([await usage('tokens'), await usage('jobs')], [total, 0])
      )
    }
    open[1].ctx.quota.report({ tokens: 410 })
    await eventually(async () => (await usage('tokens')) === 435)
  })

  test('hanging up on a handler at work keeps its slot, and pays the real cost', async ({
    assert,
  }) => {
    const controller = new AbortController()
    const gone = Promise.withResolvers<void>()
    const finish = Promise.withResolvers<void>()
    const { send, usage } = await quotaApp((router) => {
      const slow = async ({ response }: HttpContext) => {
        controller.abort()
        await once(response.response, 'close')
        gone.resolve()
        await finish.promise
        return { tokens: 1 }
      }
      router
        .get('/', slow)
        .use([enforceQuota('jobs'), reserveQuota('tokens', { amount: 400, actual: tokensOf })])
    })
    await assert.rejects(() => send('/', { signal: controller.signal }))
    await gone.promise
    assert.equal(await usage('jobs'), 1)
    finish.resolve()
    await eventually(async () =>
      assert.deepEqual([await usage('tokens'), await usage('jobs')], [1, 0])
    )
  })
})

test.group('a reservation among other middleware', () => {
  test('a throw is a failure even where it renders as a redirect', async ({ assert }) => {
    const { statuses, quotas } = await quotaApp((router) => {
      const handle = (_error: unknown, { response }: HttpContext) => response.redirect('/form')
      const invalid = async () => Promise.reject(Object.assign(new Error('Invalid'), { handle }))
      const refundOn = (_ctx: HttpContext, { failed }: { failed: boolean }) => !failed
      router
        .get('/', invalid)
        .use([
          enforceQuota('login', { refundOn }),
          enforceQuota('seats'),
          reserveQuota('tokens'),
          meterUsage('api'),
        ])
    })
    const submit: [string, RequestInit] = ['/', { redirect: 'manual' }]
    assert.deepEqual(await statuses(submit, submit, submit), [302, 302, 429])
    assert.containSubset((await quotas.snapshot(acme)).usage, { seats: 0, tokens: 0, api: 0 })
  })

  test('a refund leaves the real cost charged, in any order', async ({ assert }) => {
    const refunded = enforceQuota('tokens', { amount: 50, refundOn: () => true })
    const real = [
      reserveQuota('tokens', { amount: 60, actual: tokensOf }),
      meterUsage('tokens', { amount: tokensOf }),
    ]
    const stacks = real.flatMap((one) => [
      [refunded, one],
      [one, refunded],
    ])
    const { statuses, usage } = await quotaApp((router) =>
      stacks.forEach((stack, index) => router.get(`/${index}`, costs).use(stack))
    )
    for (const index of stacks.keys()) {
      await statuses(`/${index}?tokens=120`, `/${index}?tokens=5`)
      assert.equal(await usage('tokens'), 125 * (index + 1))
    }
  })

  test("a request's own hold makes room for its later middleware", async ({ assert }) => {
    const { statuses, usage } = await quotaApp((router) => {
      router
        .get('/', costs)
        .use(reserveQuota({ tokens: 1000, jobs: 1 }, { actual: (_ctx, body) => body }))
        .use([enforceQuota({ tokens: 50, jobs: 1 }), meterUsage('tokens', { gate: true })])
    })
    assert.deepEqual(await statuses('/?tokens=7'), [200])
    assert.deepEqual([await usage('tokens'), await usage('jobs')], [50, 0])
  })
})

test.group('meterUsage', () => {
  test('records past the limit, and a gate then refuses', async ({ assert }) => {
    const { statuses, usage, send } = await quotaApp((router) => {
      router.get('/', costs).use(meterUsage('tokens', { amount: tokensOf }))
      router.get('/gated', costs).use(meterUsage('tokens', { amount: tokensOf, gate: true }))
    })
    assert.equal((await send('/?tokens=999')).headers.get('x-ratelimit-remaining'), '1')
    assert.deepEqual(
      await statuses('/gated?tokens=50', '/gated?tokens=1', '/?tokens=1'),
      [200, 429, 200]
    )
    assert.equal(await usage('tokens'), 1050)
  })

  test('a failure to meter is logged, and leaves the response alone', async ({ assert }) => {
    const { statuses, usage, logs } = await quotaApp((router) => {
      router.get('/', costs).use(meterUsage('tokens', { amount: tokensOf }))
      router.get('/throws', fail).use(meterUsage('tokens'))
      router.get('/each', ok).use(meterUsage('each'))
    })
    assert.deepEqual(
      await statuses('/?tokens=9', '/?tokens=-9', '/throws', '/each'),
      [200, 200, 500, 422]
    )
    assert.equal(await usage('tokens'), 9)
    assert.match(
      logs.find(({ msg }) => msg === 'Usage could not be metered').err.message,
      /not '-9'/
    )
  })

  test('a stream is charged what it reports', async ({ assert }) => {
    const { open, handler } = streamer()
    const { send, usage, logs } = await quotaApp((router) =>
      router.get('/', handler).use(meterUsage('tokens'))
    )
    const response = await send('/')
    open[0].ctx.quota.report({ tokens: 3 })
    open[0].ctx.quota.report({ tokens: 4 })
    open[0].stream.end()
    await response.text()
    await sleep(20)
    assert.deepEqual([await usage('tokens'), logs], [7, []])
  })
})
