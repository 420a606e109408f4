import type { HttpContext } from '@adonisjs/core/http'
import { I18nManagerFactory } from '@adonisjs/i18n/factories'
import { defineConfig as sessionConfig, stores as sessions } from '@adonisjs/session'
import { test } from '@japa/runner'
import { enforceQuota, requireFeature, reserveQuota } from 'adonisjs-tenant-quotas/middleware'
import { NOW, acme, ok, quotaApp } from './quota_app.js'

test.group('the headers of a refusal', () => {
  test('ask for a second if only slots or holds are in the way', async ({ assert }) => {
    const { send, quotas } = await quotaApp(
      (router) => {
        router.get('/slot', ok).use(enforceQuota('jobs'))
        router.get('/both', ok).use(enforceQuota(['jobs', 'minute']))
        router.get('/blocks', ok).use(enforceQuota('strict'))
        router
          .get('/hold/:n', ok)
          .use(reserveQuota('tokens', { amount: ({ params }) => +params.n }))
      },
      {
        quotas: {
          jobs: { mode: 'concurrency' },
          minute: { mode: 'fixed-window', window: 'minute' },
          tokens: { mode: 'fixed-window', window: 'hour' },
          strict: { mode: 'concurrency', limit: 1, blockFor: '10 seconds' },
        },
      }
    )
    await quotas.reserve(acme, { jobs: 1, strict: 1, tokens: 800 })
    await quotas.attempt(acme, { tokens: 100, minute: 2 })

    for (const [path, quota, wait] of [
      ['/slot', 'jobs', 1],
      ['/hold/900', 'tokens', 1],
      ['/hold/901', 'tokens', 3570],
      ['/both', 'minute', 30],
      ['/blocks', 'strict', 10],
    ] as const) {
      const response = await send(path)
      assert.containSubset(await response.json(), { errors: [{ quota, retryAfter: wait }] })
      assert.containSubset(Object.fromEntries(response.headers), {
        'retry-after': String(wait),
        'x-ratelimit-reset': String(NOW / 1000 + wait),
      })
    }
  })

  test('name no time for an amount that can never fit', async ({ assert }) => {
    const { send } = await quotaApp(
      (router) =>
        router.get('/', ok).use([enforceQuota('api'), enforceQuota('minute', { amount: 3 })]),
      { headers: 'both' }
    )
    const { status, headers } = await send('/')
    assert.deepEqual(
      [status, ...['retry-after', 'x-ratelimit-reset', 'ratelimit'].map((one) => headers.get(one))],
      [429, null, null, '"minute";r=2']
    )
  })

  test("name each quota's unit", async ({ assert }) => {
    const units = { a: 'tokens', b: 'Bytes', c: 'requests', d: 'x"\r\né' }
    const quotas = Object.fromEntries(
      Object.entries(units).map(([name, unit]) => [name, { limit: 9, unit }])
    )
    const { send } = await quotaApp(
      (router) => router.get('/', ok).use(enforceQuota(Object.keys(units))),
      { headers: 'ietf', quotas }
    )
    assert.deepEqual((await send('/')).headers.get('ratelimit-policy')!.split(', '), [
      '"a";q=9;qu="tokens";w=86400',
      '"b";q=9;qu="content-bytes";w=86400',
      '"c";q=9;w=86400',
      '"d";q=9;qu="x\\"%0D%0A%C3%A9";w=86400',
    ])
    await assert.rejects(() => quotaApp(ok, { quotas: { api: { unit: 5 } } }), /quotas.api.unit/)
  })

  test("give way to the app's redirect", async ({ assert }) => {
    const renders: Record<string, (ctx: HttpContext) => unknown> = {
      found: ({ response }) => response.redirect('/plans'),
      other: ({ response }) => response.redirect().status(303).toPath('/plans'),
      pay: ({ response }) => response.paymentRequired('Pay'),
      empty: () => '',
    }
    const { send } = await quotaApp(
      (router) => router.get('/:how', ok).use(enforceQuota('minute', { amount: 2 })),
      { renderRefusal: (_error: unknown, ctx: HttpContext) => renders[ctx.params.how](ctx) }
    )
    await send('/first')
    const found = []
    for (const how of Object.keys(renders)) {
      const { status, headers } = await send(`/${how}`, { redirect: 'manual' })
      found.push([status, headers.get('location'), headers.get('retry-after')])
    }
    assert.deepEqual(found, [
      [302, '/plans', null],
      [303, '/plans', null],
      [402, null, '30'],
      [429, null, '30'],
    ])
  })
})

/** An app with sessions and French messages, and a browser that has come from its `/form`. */
async function browse() {
  const fr = {
    'errors.E_TENANT_QUOTA_EXCEEDED': 'Limite de {limit} pour {quota}',
    'errors.E_FEATURE_UNAVAILABLE': 'Sans {feature}',
  }
  const loaders = [() => ({ load: async () => ({ fr }) })]
  const i18n = new I18nManagerFactory().merge({ config: { loaders } }).create()
  await i18n.loadTranslations()

  const app = await quotaApp(
    (router) => {
      router.use([() => import('@adonisjs/session/session_middleware')])
      router
        .group(() => {
          router.get('/form', ({ session }) => session.flashMessages.all())
          router.any('/over', ok).use(enforceQuota('api', { amount: 6 }))
          router.any('/sso', ok).use(requireFeature('sso'))
          router.post('/service', () => app.quotas.consume(acme, 'api', 6))
        })
        .use((ctx, next) => {
          Object.assign(ctx, { i18n: i18n.locale(ctx.request.header('x-locale', 'en')) })
          return next()
        })
    },
    {},
    {
      providers: [() => import('@adonisjs/session/session_provider')],
      config: {
        session: sessionConfig({ store: 'cookie', stores: { cookie: sessions.cookie() } }),
      },
    }
  )

  async function visit(method: string, path: string, more: Record<string, string> = {}) {
    const response = await app.send(path, {
      method,
      redirect: 'manual',
      headers: { accept: 'text/html,*/*;q=0.8', referer: `${app.url}/form?tab=2`, ...more },
      body: method === 'GET' ? null : new URLSearchParams({ name: 'Ada', password: 'secret' }),
    })
    const cookies = response.headers.getSetCookie().map((one) => one.split(';')[0])
    const cookie = cookies.join('; ')
    const flashed = await (await app.send('/form', { headers: { cookie } })).json()
    const { status, headers } = response
    return { status, to: headers.get('location'), flashed, cookie, text: await response.text() }
  }
  return { visit, url: app.url }
}

test.group('a refused browser', () => {
  const over = 'Quota "api" exceeded'

  test('is sent back to its form, with the message and its input', async ({ assert }) => {
    const { visit, url } = await browse()
    for (const [path, code, message] of [
      ['/over', 'E_TENANT_QUOTA_EXCEEDED', over],
      ['/service', 'E_TENANT_QUOTA_EXCEEDED', over],
      ['/sso', 'E_FEATURE_UNAVAILABLE', "Your plan does not include 'sso'"],
    ]) {
      const errors = { errorsBag: { [code]: message }, inputErrorsBag: { quota: [message] } }
      const form = await visit('POST', path)
      assert.deepEqual(
        [form.status, form.to, form.flashed],
        [302, `${url}/form?tab=2`, { name: 'Ada', ...errors }]
      )
      const inertia = await visit('POST', path, { 'x-inertia': 'true' })
      assert.deepEqual([inertia.status, inertia.flashed], [302, errors])
    }
  })

  test('is never sent round in a loop, and an API client is not sent back', async ({ assert }) => {
    const { visit, url } = await browse()
    const link = await visit('GET', '/over')
    assert.equal(link.status, 302)
    for (const headers of [
      { cookie: link.cookie },
      { referer: `${url}/over?page=2` },
      { referer: 'https://elsewhere.example/form' },
      { referer: '' },
      { accept: 'application/json' },
      { accept: '*/*' },
    ] as Record<string, string>[]) {
      const { status, flashed } = await visit('GET', '/over', headers)
      assert.deepEqual([status, flashed], [429, {}], JSON.stringify(headers))
    }
  })

  test('is sent back only to a page of the app', async ({ assert }) => {
    const { visit, url } = await browse()
    for (const referer of ['', 'https://elsewhere.example/form', `${url}//elsewhere.example`]) {
      const { status, to, flashed } = await visit('POST', '/over', { referer })
      assert.deepEqual([status, to, flashed], [429, null, {}], referer)
    }
  })

  test('reads the message in its own language', async ({ assert }) => {
    const { visit } = await browse()
    const french = { 'x-locale': 'fr' }
    assert.containSubset((await visit('POST', '/sso', french)).flashed, {
      errorsBag: { E_FEATURE_UNAVAILABLE: 'Sans sso' },
    })
    const { text } = await visit('POST', '/over', { ...french, accept: 'application/json' })
    assert.equal(JSON.parse(text).errors[0].message, 'Limite de 5 pour api')
  })
})
