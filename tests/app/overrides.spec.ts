import { test } from '@japa/runner'
import {
  enforceQuota,
  meterUsage,
  requireFeature,
  reserveQuota,
} from 'adonisjs-tenant-quotas/middleware'
import { bootAce } from './ace.js'
import { bootAdmin, withLedger } from './admin_app.js'
import { ok, quotaApp } from './quota_app.js'

const acme = { id: 'acme' }
const PATH = '/tenants/acme/quotas/overrides'

test.group('overrides for operators', () => {
  test('the routes set, list and end them, under the actor', async ({ assert }) => {
    const { send, quotas, url } = await bootAdmin(await withLedger())
    await send('PUT', PATH, { quota: ' Daily', limit: 0, until: '2031-04-01', reason: 'Abuse' })
    await send('PUT', PATH, { quota: 'perUser', limit: { limit: 'unlimited' }, subject: ' 42 ' })
    assert.equal((await fetch(`${url}/work`, { headers: { 'x-team': 'acme' } })).status, 429)
    assert.equal(await quotas.getLimit(acme, 'perUser', { subjects: { user: 42 } }), Infinity)
    assert.containSubset((await send('GET', PATH)).data, [
      { quota: 'daily', limit: 0, until: '2031-04-01T00:00:00.000Z', reason: 'Abuse' },
      { quota: 'perUser', limit: null, subjects: { user: '42' } },
    ])

    const remove = async (json: object) => (await send('POST', `${PATH}/remove`, json)).body
    assert.isFalse((await remove({ quota: 'perUser' })).meta.applied)
    assert.isTrue((await remove({ quota: 'perUser', subject: 42 })).meta.applied)
    assert.deepEqual(await remove({ quota: 'DAILY' }), { data: [], meta: { applied: true } })
    const { data: changes } = await send('GET', '/tenants/acme/quotas/changes')
    assert.lengthOf(changes, 4)
    for (const { actor } of changes) assert.match(actor, /token/)
  })

  test('wrong input is 422 and stores nothing', async ({ assert }) => {
    const { send } = await bootAdmin()
    for (const json of [
      { quota: 'daily' },
      { quota: 'daily', limit: null },
      { quota: 'daily', limit: -1 },
      { quota: 'daily', limit: { rate: 5 } },
      { quota: 'daily', limit: 5, until: '2020-01-01' },
      { quota: 'daily', limit: 5, subject: '42' },
      { quota: 'perUser', limit: 5, per: 'user' },
      { quota: 'perUser', limit: 5, per: 'ip', subject: '42' },
      { quota: 'everyone', limit: 5 },
    ]) {
      assert.equal((await send('PUT', PATH, json)).status, 422, JSON.stringify(json))
    }
    assert.deepEqual((await send('GET', PATH)).data, [])
  })

  test('the commands do the same, and print text as text', async ({ assert }) => {
    const { ace, send } = await bootAce()
    await ace('override', ['acme', 'daily', '1,000', '--grace=0.2', '--reason=a\u001b[2Jb'])
    await ace('override', ['acme', 'perUser', 'unlimited', '--subject=user=007'])
    const { text } = await ace('overrides', ['acme'])
    assert.match(text, /daily.*1,000, grace 0\.2.*ace.*a\\u001b\[2Jb/)
    assert.match(text, /perUser.*user=007.*unlimited/)
    const json = JSON.parse((await ace('overrides', ['acme', '--json'])).text)
    assert.deepEqual(json, (await send('GET', PATH)).data)

    assert.equal((await ace('override', ['acme', 'daily', '5', '--burst=9'])).code, 1)
    assert.include((await ace('remove-override', ['acme', 'perUser'])).text, 'no such override')
    await ace('remove-override', ['acme', 'perUser', '--subject=user=007'])
    assert.include((await ace('remove-override', ['acme', 'daily'])).text, 'has no overrides')
  })
})

test.group('grants for operators', () => {
  test('they can cover overage, and the open ones are listed', async ({ assert }) => {
    const { ace, send, quotas } = await bootAce()
    const path = '/tenants/acme/quotas/grants'
    await quotas.track(acme, 'daily', 130)
    await send('POST', path, { quota: 'daily', amount: 10, id: 'a', coversOverage: true })
    await ace('grant', ['acme', 'daily', '50', '--id=b\u001b', '--covers-overage'])
    await ace('grant', ['acme', 'calls', '5', '--id=c'])

    const daily = { quota: 'daily', id: 'b\u001b', amount: 50, remaining: 30, expiresAt: null }
    assert.deepEqual((await send('GET', `${path}?quota=Daily`)).data, [daily])
    assert.lengthOf(JSON.parse((await ace('grants', ['acme', '--json'])).text), 2)
    assert.match((await ace('grants', ['acme', 'daily'])).text, /b\\u001b.*50.*30.*never/)
    assert.equal((await send('GET', `${path}?quota=seats`)).status, 422)
    const wrong = { quota: 'daily', amount: 1, coversOverage: 'yes' }
    assert.equal((await send('POST', path, wrong)).status, 422)
  })
})

test.group('hooks in a request', () => {
  async function boot(limitsFor: (subjects: any) => object | null) {
    const asked: string[] = []
    const limits = { api: 5, tokens: 100, each: 5 }
    const plans = {
      defaultPlan: 'free',
      definitions: { free: { limits } },
      getPlan: async () => (asked.push('plan'), { name: 'own', limits, features: ['sso'] }),
      getLimits: async (_: unknown, subjects: any) => (asked.push('limits'), limitsFor(subjects)),
      getBillingPeriod: async () => (asked.push('period'), null),
    }
    const quotas = { tokens: { mode: 'billing-period' }, each: { per: 'user' } }
    const app = await quotaApp(
      (router) =>
        router
          .get('/', (ctx) => (ctx.quota.report({ tokens: 3 }), ok()))
          .use([
            requireFeature('sso'),
            enforceQuota('api'),
            enforceQuota('each'),
            reserveQuota({ tokens: 10 }),
            meterUsage('api'),
          ]),
      { plans, quotas }
    )
    const get = async (user: string) =>
      (await app.statuses(['/', { headers: { 'x-user': user } }]))[0]
    return { ...app, asked, get }
  }

  test('each runs once, however many middleware there are', async ({ assert }) => {
    const { asked, get, app } = await boot(() => null)
    assert.equal(await get('ann'), 200)
    await app.terminate()
    assert.deepEqual(asked, ['plan', 'limits', 'period'])
  })

  test('a getLimits that reads the subjects is asked again for a new one', async ({ assert }) => {
    const { asked, get } = await boot(({ user }) => (user === 'bob' ? { each: 0 } : null))
    assert.equal(await get('bob'), 429)
    assert.deepEqual(asked, ['plan', 'limits', 'limits'])
  })
})
