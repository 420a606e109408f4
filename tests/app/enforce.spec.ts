import { test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { QuotaExceeded } from 'adonisjs-tenant-quotas/events'
import {
  TenantGuardMiddleware,
  enforceQuota,
  requireFeature,
  skipQuota,
} from 'adonisjs-tenant-quotas/middleware'
import { eventually } from '../helpers/servers.js'
import { bootApp } from './boot.js'
import { NOW, acme, fail, ok, quotaApp } from './quota_app.js'

test.group('enforceQuota', () => {
  test('answers 429 with the tightest quota in its headers and body', async ({ assert }) => {
    const { client, logs, usage } = await quotaApp((router) =>
      router.get('/', ok).use(enforceQuota(['api', 'minute', 'open']))
    )
    const reset = String(NOW / 1000 + 30)
    const first = await client.get('/')
    assert.containSubset(first.headers(), {
      'x-ratelimit-limit': '2',
      'x-ratelimit-remaining': '1',
      'x-ratelimit-reset': reset,
    })
    await client.get('/')

    const refused = await client.get('/').accept('json')
    refused.assertStatus(429)
    assert.containSubset(refused.headers(), { 'retry-after': '30', 'x-ratelimit-remaining': '0' })
    const fields = { quota: 'minute', limit: 2, used: 2, held: 0, remaining: 0, retryAfter: 30 }
    const message = 'Quota "minute" exceeded'
    refused.assertBody({
      errors: [
        {
          code: 'E_TENANT_QUOTA_EXCEEDED',
          message,
          ...fields,
          resetAt: '2031-01-15T12:01:00.000Z',
        },
      ],
    })

    const page = await client.get('/').header('accept', 'text/html,*/*;q=0.8')
    assert.deepEqual([page.text(), page.type()], [message, 'text/plain'])
    const jsonApi = await client.get('/').header('accept', 'application/vnd.api+json')
    assert.containSubset(JSON.parse(jsonApi.text()), { errors: [{ title: message, meta: fields }] })
    assert.deepEqual([await usage('api'), logs], [2, []])
  })

  test("writes IETF headers, and the app's own refusal", async ({ assert }) => {
    const { client } = await quotaApp(
      (router) => router.get('/', ok).use(enforceQuota({ minute: 2, jobs: 1, open: 1 })),
      {
        headers: 'ietf',
        renderRefusal: (error: any) => ({ upgrade: `/plans?for=${error.quota}` }),
      }
    )
    const {
      'ratelimit': limit,
      'ratelimit-policy': policy,
      ...rest
    } = (await client.get('/')).headers()
    assert.equal(policy, '"minute";q=2;w=60, "jobs";q=1;qu="concurrent-requests"')
    assert.equal(limit, '"minute";r=0;t=30, "jobs";r=0')
    assert.notProperty(rest, 'x-ratelimit-limit')

    const refused = await client.get('/')
    assert.deepEqual(
      [refused.status(), refused.header('retry-after'), refused.body()],
      [429, '30', { upgrade: '/plans?for=minute' }]
    )
  })

  test('counts without rejecting under enforce: false, and not at all under skip', async ({
    assert,
  }) => {
    const { statuses, usage } = await quotaApp((router) => {
      router.get('/', ok).use(
        enforceQuota('api', {
          enforce: false,
          amount: 4,
          skip: ({ request }) => !!request.input('skip'),
        })
      )
    })
    assert.deepEqual(await statuses('/', '/', '/?skip=1'), [200, 200, 200])
    assert.equal(await usage('api'), 8)
  })

  test('an amount from the request is input', async ({ assert }) => {
    const { statuses, usage, send } = await quotaApp((router) => {
      router.get('/', ok).use(enforceQuota('api', { amount: ({ request }) => request.input('n') }))
    })
    const amounts = ['2', '-1', '1.5', '1e99', '99999999999999999999', '', '4']
    assert.deepEqual(
      await statuses(...amounts.map((n) => `/?n=${n}`)),
      [200, 422, 422, 422, 422, 422, 429]
    )
    assert.match(await (await send('/?n=-1')).text(), /E_INVALID_AMOUNT.*not '-1'/)
    assert.equal(await usage('api'), 2)
    assert.throws(() => enforceQuota('api', { amount: -1 }), /not -1/)
    assert.throws(() => enforceQuota('api', { enforced: false } as any), /no option "enforced"/)
  })

  test('a missing tenant, subject, plan or quota never lets a request through', async ({
    assert,
  }) => {
    const { statuses, send, usage } = await quotaApp((router) => {
      const { tenant } = router.named({ tenant: async () => ({ default: TenantGuardMiddleware }) })
      router.get('/', ok).use(enforceQuota(['api', 'each']))
      router.get('/typo', ok).use(enforceQuota('apj'))
      router.get('/guarded', ok).use(tenant())
    })
    const as = (headers: Record<string, string>, path = '/'): [string, RequestInit] => [
      path,
      { headers },
    ]
    const found = await statuses(
      ...[
        '/',
        '/typo',
        '/guarded',
        as({ 'x-guest': '1' }, '/guarded'),
        as({ 'x-plan': 'gold', 'x-user': 'a' }),
      ],
      ...['a', 'a', 'b'].map((user) => as({ 'x-user': user }))
    )
    assert.deepEqual(found, [422, 500, 200, 403, 500, 200, 429, 200])
    assert.match(
      await (await send(...as({ 'x-guest': '1' }))).text(),
      /E_MISSING_TENANT.*auth middleware/
    )
    assert.equal(await usage('api'), 2)
  })

  test('only failed logins count, whether the handler answers or throws', async ({ assert }) => {
    const { statuses, asked } = await quotaApp((router) => {
      const limit = enforceQuota('login', {
        refundOn: ({ response }) => response.getStatus() < 400,
      })
      router.get('/good', ok).use(limit)
      router.get('/bad', ({ response }) => response.unauthorized()).use(limit)
      router.get('/throws', fail).use(limit)
    })
    assert.deepEqual(
      await statuses('/good', '/good', '/good', '/bad', '/throws', '/good'),
      [200, 200, 200, 401, 500, 429]
    )
    assert.equal(asked.tenant, 0)
  })

  test('a snapshot is given back when the request fails', async ({ assert }) => {
    const { statuses, usage } = await quotaApp((router) => {
      router
        .get('/:status', ({ response, params }) => response.status(+params.status).send(''))
        .use(enforceQuota(['seats', 'api']))
    })
    assert.deepEqual(await statuses('/422', '/201', '/500'), [422, 201, 500])
    assert.deepEqual([await usage('seats'), await usage('api')], [1, 3])
  })

  test('an idempotency key gives three free replays of the same request', async ({ assert }) => {
    const { statuses, usage } = await quotaApp((router) => {
      const idempotencyKey = ({ request }: any) => request.header('idempotency-key')
      router
        .post('/:any', ({ response, request }) =>
          response.status(+request.header('x-status', '200')!).send('ok')
        )
        .use(enforceQuota('tokens', { idempotencyKey }))
        .use(
          enforceQuota(['api', 'jobs'], {
            idempotencyKey,
            refundOn: ({ response }) => response.getStatus() === 500,
          })
        )
    })
    const post = (path: string, body: string, headers = {}): [string, RequestInit] => [
      path,
      {
        method: 'POST',
        body,
        headers: { 'idempotency-key': 'k', 'content-type': 'application/json', ...headers },
      },
    ]
    const same = post('/a', '{"n":1}')
    assert.deepEqual(
      await statuses(same, same, post('/a', '{"n":2}'), post('/b', '{"n":1}')),
      [200, 200, 409, 409]
    )
    await statuses(post('/a', '{"n":1}', { 'x-status': '500' }), same)
    assert.deepEqual([await usage('api'), await usage('tokens'), await usage('jobs')], [1, 1, 0])
    await statuses(same, same)
    assert.deepEqual([await usage('api'), await usage('tokens')], [2, 3])
  })

  test('a route chooses how many replays are free', async ({ assert }) => {
    const idempotencyKey = ({ request }: any) => request.url()
    const { statuses, usage } = await quotaApp((router) => {
      for (const freeReplays of [0, 1, Infinity])
        router.get(`/${freeReplays}`, ok).use(enforceQuota('open', { idempotencyKey, freeReplays }))
    })
    const totals = []
    for (const path of ['/Infinity', '/1', '/0']) {
      await statuses(...Array(10).fill(path))
      totals.push(await usage('open'))
    }
    assert.deepEqual(totals, [1, 10, 20])
    assert.throws(() => enforceQuota('api', { idempotencyKey, freeReplays: -1 }), /not -1/)
    assert.throws(() => enforceQuota('api', { freeReplays: 5 }), /needs "idempotencyKey"/)
  })

  test('a replay has to upload the same file', async ({ assert }) => {
    const { statuses, usage } = await quotaApp((router) =>
      router.post('/', ok).use(enforceQuota('api', { idempotencyKey: () => 'k' }))
    )
    const upload = (text: string): [string, RequestInit] => {
      const body = new FormData()
      body.append('file', new Blob([text]), 'a.txt')
      return ['/', { method: 'POST', body }]
    }
    assert.deepEqual(await statuses(upload('one'), upload('one'), upload('two')), [200, 200, 409])
    assert.equal(await usage('api'), 1)
  })

  test('a leaky bucket holds a request back', async ({ assert }) => {
    const times: number[] = []
    const { statuses } = await quotaApp((router) =>
      router.get('/', () => times.push(performance.now())).use(enforceQuota('drip'))
    )
    assert.deepEqual(await statuses('/', '/', '/'), [200, 200, 429])
    assert.isAbove(times[1] - times[0], 195)
  })

  test('a listener that throws changes nothing', async ({ assert }) => {
    const { app, statuses, logs } = await quotaApp((router) =>
      router.get('/', ok).use(enforceQuota('api', { amount: 6 }))
    )
    ;(await app.container.make('emitter')).on(QuotaExceeded, fail)
    assert.deepEqual(await statuses('/'), [429])
    await eventually(() => logs.some(({ msg }) => msg === 'A listener of QuotaExceeded failed'))
  })

  test('follows the outage policy, and says nothing of the store', async ({ assert }) => {
    const { quotas, send, statuses, usage } = await quotaApp((router) => {
      router.get('/open', ok).use(enforceQuota('api'))
      router.get('/closed', ok).use([enforceQuota('api'), enforceQuota('seats')])
      router.get('/counted', ok).use(enforceQuota('seats', { enforce: false }))
    })
    const fake = quotas.fake()
    fake.startOutage()
    assert.deepEqual(await statuses('/open', '/counted'), [200, 200])
    const response = await send('/closed')
    assert.deepEqual([response.status, response.headers.get('retry-after')], [503, '1'])
    assert.deepEqual(await response.json(), {
      errors: [{ code: 'E_DEPENDENCY_UNAVAILABLE', message: 'Usage cannot be checked right now' }],
    })
    await fake.endOutage()
    assert.deepEqual([await usage('api'), await usage('seats')], [1, 1])
  })
})

test.group('stacked middleware', () => {
  test('charges a quota once, at the larger amount, asking the app once', async ({ assert }) => {
    const { statuses, usage, asked } = await quotaApp((router) => {
      router
        .group(() => {
          router
            .get('/more', async ({ request }) => request.tenant())
            .use(enforceQuota('tokens', { amount: 30 }))
          router.get('/less', ok).use(enforceQuota('tokens'))
          router.get('/free', ok).use(skipQuota())
          router.get('/own', ok).use([skipQuota('tokens'), enforceQuota('tokens', { amount: 2 })])
        })
        .use(enforceQuota({ tokens: 10, api: 1 }))
    })
    await statuses('/more')
    assert.deepEqual(asked, { tenant: 1, plan: 1 })
    await statuses('/less', '/free', '/own')
    assert.deepEqual([await usage('tokens'), await usage('api')], [42, 3])
  })

  test('a request that a later one refuses is charged by none', async ({ assert }) => {
    const { statuses, quotas } = await quotaApp((router) => {
      router
        .group(() => {
          router.get('/over', ok).use(enforceQuota('tokens', { amount: 1001 }))
          router.get('/sso', ok).use(requireFeature('sso'))
          router.get('/subject', ok).use(enforceQuota('each'))
        })
        .use([enforceQuota(['api', 'jobs']), enforceQuota('open', { enforce: false })])
    })
    assert.deepEqual(
      await statuses('/over', '/sso', '/subject', ['/sso', { headers: { 'x-plan': 'pro' } }]),
      [429, 403, 422, 200]
    )
    assert.containSubset((await quotas.snapshot(acme)).usage, {
      api: 1,
      open: 1,
      jobs: 0,
      tokens: 0,
    })
  })

  test('a key on either of them makes a repeat free on both', async ({ assert }) => {
    const idempotencyKey = ({ request }: any) => request.url()
    const { statuses, usage } = await quotaApp((router) => {
      router
        .get('/same', ok)
        .use([enforceQuota('tokens'), enforceQuota('tokens', { idempotencyKey })])
      router
        .get('/inner', ok)
        .use([enforceQuota('tokens'), enforceQuota('tokens', { idempotencyKey, amount: 10 })])
      router
        .get('/outer', ok)
        .use([enforceQuota('tokens', { idempotencyKey }), enforceQuota('tokens', { amount: 100 })])
    })
    await statuses('/same', '/same', '/inner', '/inner', '/outer', '/outer')
    assert.equal(await usage('tokens'), 111)
  })

  test("a handler's own refusal replaces the headers", async ({ assert }) => {
    const { send, quotas } = await quotaApp((router) => {
      router.get('/', () => quotas.consume(acme, 'seats', 3)).use(enforceQuota('tokens'))
    })
    const { status, headers } = await send('/')
    assert.deepEqual(
      [status, headers.get('x-ratelimit-limit'), headers.get('x-ratelimit-reset')],
      [429, '2', null]
    )
  })

  test('a route enforces what its group only counts', async ({ assert }) => {
    const { statuses, usage } = await quotaApp((router) => {
      router.get('/', ok).use([enforceQuota('minute', { enforce: false }), enforceQuota('minute')])
    })
    assert.deepEqual(await statuses('/', '/', '/'), [200, 200, 429])
    assert.equal(await usage('minute'), 2)
  })
})

test.group('booting', () => {
  const plans = { defaultPlan: 'free', definitions: { free: { limits: { api: 1 } } } }

  test('fails on a wrong config, and never falls back to memory', async ({ assert }) => {
    await assert.rejects(
      () => bootApp({ plans }),
      /stores.redis\(\).*stores.database\(\).*stores.memory\(\)/
    )
    await assert.rejects(() => bootApp({ plans, store: stores.database() }), /needs Lucid/)
    await assert.rejects(
      () => bootApp({ plans, store: stores.memory(), quotas: { api: { mode: 'x' } } }),
      /quotas.api.mode/
    )
  })

  test("uses the app's own request.tenant(), or else names the missing key", async ({ assert }) => {
    const { client, quotas, logs } = await bootApp(
      { plans, store: stores.memory() },
      {
        routes(router) {
          router.get('/none', ok).use(enforceQuota('api'))
          const own = (ctx: any, next: any) => (
            (ctx.request.tenant = async () => ({ id: 9 })),
            next()
          )
          router.get('/own', ok).use([own, enforceQuota('api')])
        },
      }
    )
    assert.deepEqual(
      [(await client.get('/own')).status(), (await client.get('/none')).status()],
      [200, 500]
    )
    assert.include(logs[0].msg, '"tenants.resolve"')
    assert.equal(await quotas.getUsage({ id: 9 }, 'api'), 1)
  })
})
