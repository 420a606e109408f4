import { test } from '@japa/runner'
import { QuotaAdjusted } from 'adonisjs-tenant-quotas/events'
import { eventually } from '../helpers/servers.js'
import { bootAdmin, withLedger } from './admin_app.js'

const acme = { id: 'acme' }
const DAY = 86_400_000

test.group('admin reports', () => {
  test('the overview says who is refused, since when and until when', async ({ assert }) => {
    const { send, quotas, clock } = await bootAdmin()
    await quotas.attempt(acme, { daily: 100, everyone: 3 })
    await quotas.attempt(acme, { daily: 1 })
    clock.time += 60_000
    await quotas.attempt(acme, { daily: 1 })

    const { data } = await send('GET', '/overview')
    assert.containSubset(data, {
      health: { store: { name: 'memory', state: 'up' }, ledger: { state: 'off' } },
      global: [{ quota: 'everyone', used: 3 }],
      refused: [
        {
          tenant: { id: 'acme' },
          quota: 'daily',
          count: 2,
          since: '2031-03-10T12:00:00.000Z',
          meter: { state: 'refusing', freesAt: '2031-03-11T00:00:00.000Z' },
        },
      ],
    })
    assert.deepEqual((await send('GET', '/tenants/acme')).data.refused, data.refused)
    await quotas.grant(acme, 'daily', 5, { id: 1 })
    assert.equal((await send('GET', '/overview')).data.refused[0].meter.state, 'ok')
  })

  test('usage is paged, fullest first, and leaves out tenants that are gone', async ({
    assert,
  }) => {
    const { send, quotas } = await bootAdmin()
    for (let used = 1; used <= 25; used++) await quotas.track({ id: `t${used}` }, 'daily', used)
    await quotas.track({ id: 'nobody' }, 'calls', 9)

    const ids = async (query: string) =>
      (await send('GET', `/tenants?${query}`)).data.map((row: any) => row.tenant.id)
    assert.deepEqual(await ids('perPage=3'), ['t25', 't24', 't23'])
    assert.deepEqual(await ids('perPage=3&page=2&quota=Daily'), ['t22', 't21', 't20'])
    assert.deepEqual(await ids('page=99'), [])
    assert.equal((await send('GET', '/tenants?perPage=101')).status, 422)
  })

  test('the plans are compared', async ({ assert }) => {
    const { data } = await (await bootAdmin()).send('GET', '/plans')
    assert.containSubset(data, {
      quotas: [{ name: 'login', window: 'minute', per: 'ip', shared: true, takesCredits: false }],
      plans: [{ name: 'pro', features: ['sso'], limits: { calls: { limit: null } } }],
    })
  })

  test('a change says who made it', async ({ assert }) => {
    const { send } = await bootAdmin(await withLedger())
    const basic = { authorization: `Basic ${btoa('support:a-token-that-is-long-enough')}` }
    await send('POST', '/tenants/acme/quotas/grants', { quota: 'daily', amount: 5, id: 'g' })
    await send('PUT', '/tenants/acme/quotas/usage', { quota: 'seats', value: 2 }, basic)

    const { data } = await send('GET', '/tenants/acme/quotas/changes')
    assert.deepEqual(
      data.map(({ action, amount, actor }: any) => [action, amount, actor]),
      [
        ['set', 2, 'support (admin token)'],
        ['grant', 5, 'admin token'],
      ]
    )
  })

  test("behind the app's own guard, the actor is {expected}")
    .with([
      { expected: 'ops@example.com', actor: undefined },
      { expected: 'on call', actor: () => 'on call' },
    ])
    .run(async ({ assert }, { expected, actor }) => {
      const guard = (ctx: any, next: any) => {
        ctx.auth = { user: { id: 1, email: 'ops@example.com' } }
        return next()
      }
      const { send, app } = await bootAdmin({ admin: { middleware: [guard], actor } })
      const adjusted = (await app.container.make('emitter')).fake([QuotaAdjusted])
      await send('POST', '/tenants/acme/quotas/reset')
      assert.equal((adjusted.all()[0].data as any).actor, expected)
    })

  test('history and the export come from the ledger', async ({ assert }) => {
    const { send, quotas, clock } = await bootAdmin(await withLedger())
    await quotas.track(acme, 'daily', 120)
    await quotas.track({ id: '=1+1' }, 'daily', 1)
    clock.time += 2 * DAY
    await quotas.track(acme, 'daily', 7)

    await eventually(async () =>
      assert.deepEqual((await send('GET', '/tenants/acme/quotas/history?quota=daily')).data, [
        { start: '2031-03-10T00:00:00.000Z', amount: 120 },
        { start: '2031-03-12T00:00:00.000Z', amount: 7 },
      ])
    )
    assert.include((await send('GET', '/export')).body, ",'=1+1,daily,")
    const { body } = await send('GET', '/export?format=JSONL&tenant=acme&from=2031-03-01')
    assert.containSubset(JSON.parse(body), { tenantId: 'acme', usage: 120, overage: 20 })
    for (const query of ['format=xml', 'quota=nope', 'tenant=', 'from=2031-02-01&to=2031-01-01']) {
      assert.equal((await send('GET', `/export?${query}`)).status, 422)
    }
  })

  test('the export reads times and tenants as they are typed', async ({ assert }) => {
    const { multitenancy, ...ledger } = await withLedger()
    const find = (id: string) => (['acme', 'twin '].includes(id) ? { id } : null)
    const { send, quotas, clock } = await bootAdmin({
      ...ledger,
      multitenancy: { ...multitenancy, tenants: { find } },
    })
    for (const id of ['acme', 'gone', 'gone ', 'twin']) await quotas.track({ id }, 'daily', 1)
    clock.time += 2 * DAY
    const tenants = async (query: string) => {
      const { body } = await send('GET', `/export?format=jsonl&${query}`)
      return body
        .split('\n')
        .filter(Boolean)
        .map((line: string) => JSON.parse(line).tenantId)
    }

    assert.deepEqual(await tenants('tenant=acme%20'), ['acme'])
    assert.deepEqual(await tenants('tenant=gone%20'), ['gone '])
    assert.include((await send('GET', '/export?tenant=twin%20')).error.message, 'the spaces')
    assert.deepEqual(await tenants('tenant=acme&since=2031-03-12 14:00+02'), ['acme'])
    assert.deepEqual(await tenants('tenant=acme&since=2031-03-12 14:01+02'), [])
    assert.deepEqual(await tenants('tenant=acme&from=2031/3/10&to=2031-3-11'), ['acme'])
  })

  test("the ledger's methods name an unknown option", async ({ assert }) => {
    const { quotas } = await bootAdmin(await withLedger())
    const range = { from: '2031-03-01', to: '2031-04-01', step: 'day', subjects: { user: 1 } }
    await assert.rejects(() => quotas.history(acme, 'daily', range as any), /no option "subjects"/)
    const rows = quotas.exportUsage({ tenant: 'acme' } as any)
    await assert.rejects(() => rows.next(), /no option "tenant"/)
  })

  test('with the ledger off, its routes say so', async ({ assert }) => {
    const { send } = await bootAdmin()
    const tenant = '/tenants/acme/quotas'
    for (const path of ['/export', `${tenant}/changes`, `${tenant}/history?quota=daily`]) {
      assert.containSubset(await send('GET', path), {
        status: 501,
        error: { code: 'E_LEDGER_OFF' },
      })
    }
  })

  test('a tenant sees its own usage and no other', async ({ assert }) => {
    const { client, quotas } = await bootAdmin()
    await quotas.track(acme, 'calls', 4)
    await quotas.track({ id: 'other' }, 'calls', 7)

    const response = await client.get('/usage?id=other&tenant=other').header('x-team', 'acme')
    assert.deepEqual(response.body().data.usage, { calls: 4, daily: 0, seats: 0 })
    response.assertHeader('cache-control', 'no-store')
    assert.equal((await client.get('/usage')).status(), 403)
  })
})
