import { once } from 'node:events'
import { PassThrough, Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import type { HttpContext } from '@adonisjs/core/http'
import { test } from '@japa/runner'
import { QuotaThresholdReached } from 'adonisjs-tenant-quotas/events'
import { enforceQuota, meterUsage, reserveQuota } from 'adonisjs-tenant-quotas/middleware'
import { eventually } from '../helpers/servers.js'
import { acme, fail, quotaApp } from './quota_app.js'

type Handler = (ctx: HttpContext, leave: () => Promise<void>) => unknown

/** Sends one request. Its handler calls `leave` to make the client hang up. */
async function abandoned(handler: Handler, stack: any[]) {
  const client = new AbortController()
  const crossed: unknown[] = []
  const app = await quotaApp(
    (router) => {
      router
        .get('/', (ctx) =>
          handler(ctx, async () => {
            client.abort()
            await once(ctx.response.response, 'close')
            // The work goes on for a while after every listener has heard of the close.
            await sleep(20)
          })
        )
        .use([enforceQuota('jobs'), ...stack])
    },
    { quotas: { jobs: { mode: 'concurrency' }, tokens: { thresholds: [0.3] } } }
  )
  ;(await app.app.container.make('emitter')).on(QuotaThresholdReached, (one) => crossed.push(one))
  await app.send('/', { signal: client.signal }).catch(() => {})

  const paid = (used: number) =>
    eventually(async () => {
      const tokens = await app.status('tokens')
      return tokens.used === used && tokens.held === 0 && (await app.usage('jobs')) === 0
    }, 5000)
  return { ...app, paid, crossed }
}

const reserve = (actual?: (ctx: HttpContext, body: any) => any) =>
  reserveQuota('tokens', { amount: 400, actual })

test.group('a client that disconnects', () => {
  test('pays what a generator reports, having left {when}')
    .with([{ when: 'before the stream' }, { when: 'before the first token' }])
    .run(async ({ assert }, { when }) => {
      const early = when === 'before the stream'
      const { paid, crossed } = await abandoned(
        async ({ response, quota }, leave) => {
          async function* reply() {
            await (early ? sleep(20) : leave())
            quota.report({ tokens: 10 })
            yield 'token'
          }
          if (early) await leave()
          response.stream(Readable.from(reply()))
        },
        [reserve()]
      )
      await paid(10)
      assert.isEmpty(crossed)
    })

  test('pays {used} if "actual" gives {cost}')
    .with([42, 0, 500, undefined].map((cost) => ({ cost: cost ?? 'nothing', used: cost ?? 400 })))
    .run(async ({ assert }, { cost, used }) => {
      let spent: unknown
      const work = async (leave: () => Promise<void>) => {
        await leave()
        spent = cost === 'nothing' ? undefined : cost
      }
      const handlers: Handler[] = [
        (_ctx, leave) => work(leave),
        (_ctx, leave) => work(leave).then(fail),
        ({ response }, leave) => {
          async function* reply() {
            yield String(await work(leave))
          }
          response.stream(Readable.from(reply()))
        },
      ]
      for (const handler of handlers) {
        spent = 1
        const { paid } = await abandoned(handler, [reserve(() => spent)])
        assert.isTrue(await paid(used))
      }
    })

  test('pays the hold for {kind} that may still be written, until it reports')
    .with([
      { kind: 'a PassThrough', open: () => new PassThrough() },
      { kind: 'a pushed stream', open: () => new Readable({ read() {} }) },
      { kind: 'a web stream', open: () => new ReadableStream() },
      { kind: 'a converted web stream', open: () => Readable.fromWeb(new ReadableStream()) },
    ])
    .run(async ({ assert }, { open }) => {
      const stacks = [
        [reserve(() => 0)],
        [enforceQuota('tokens', { amount: 5 }), reserve()],
        [reserveQuota('tokens', { amount: 100 }), reserve()],
      ]
      for (const stack of stacks) {
        let context!: HttpContext
        const { paid, logs } = await abandoned((ctx, leave) => {
          context = ctx
          ctx.response.stream(open())
          void leave()
        }, stack)
        await paid(400)
        context.quota.report({ tokens: 10 })
        context.quota.report({ tokens: 2 })
        await paid(12)
        assert.isEmpty(logs)
      }
    })

  test('pays the hold for direct writes, until it reports', async ({ assert }) => {
    let context!: HttpContext
    const { paid } = await abandoned(
      async (ctx, leave) => {
        context = ctx
        ctx.response.response.write('token')
        await leave()
      },
      [reserve(() => 0)]
    )
    await paid(400)
    context.quota.report({ tokens: 10 })
    assert.isTrue(await paid(10))
  })

  test('is metered once its stream has stopped', async ({ assert }) => {
    let spent = 0
    const { paid } = await abandoned(
      ({ response }, leave) => {
        async function* reply() {
          await leave()
          yield String((spent = 30))
        }
        response.stream(Readable.from(reply()))
      },
      [meterUsage('tokens', { amount: () => spent })]
    )
    assert.isTrue(await paid(30))
  })

  test("leaves a leaky bucket's queue of {ahead} unserved and uncharged")
    // At 100 a day, the longer wait is more than one timer can count.
    .with([{ ahead: 1 }, { ahead: 9000 }])
    .run(async ({ assert }, { ahead }) => {
      let served = 0
      const drip = { mode: 'leaky-bucket', window: 'day', limit: { rate: 100, burst: 10_000 } }
      const { send, quotas, usage, status, logs } = await quotaApp(
        (router) => {
          router.get('/plain', () => ++served).use(enforceQuota(['api', 'drip']))
          router
            .get('/stacked', () => ++served)
            .use([enforceQuota('api'), reserve(), enforceQuota(['drip', 'jobs'])])
        },
        { quotas: { drip, jobs: { mode: 'concurrency' } } }
      )
      await quotas.track(acme, 'drip', ahead)
      for (const path of ['/plain', '/stacked']) {
        const client = new AbortController()
        const sent = send(path, { signal: client.signal })
        await eventually(async () => (await usage('drip')) === ahead + 1)
        client.abort()
        await assert.rejects(() => sent)
        await eventually(async () => {
          const left = { drip: ahead, api: 0, tokens: 0, jobs: 0 }
          assert.containSubset((await quotas.snapshot(acme)).usage, left)
          assert.equal((await status('tokens')).held, 0)
        }, 5000)
      }
      assert.deepEqual([served, logs], [0, []])
    })
})
