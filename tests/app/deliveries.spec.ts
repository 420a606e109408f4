import { HealthChecks } from '@adonisjs/core/health'
import { test } from '@japa/runner'
import { QuotaHealthCheck } from 'adonisjs-tenant-quotas/health'
import type { UsageChange } from 'adonisjs-tenant-quotas/types'
import { bootAce } from './ace.js'
import { bootAdmin, withLedger } from './admin_app.js'

/** An app whose billing system has refused one change of each tenant, and now takes them. */
async function withRefusals(...ids: string[]) {
  const billed: UsageChange[] = []
  let reason: string | undefined = 'No such\u001b[2J account'
  const send = (changes: UsageChange[]) =>
    reason ? changes.map(({ id }) => ({ id, outcome: 'refused', reason })) : billed.push(...changes)
  const ledger = { destinations: { own: { send } } }
  const app = await bootAce({ ...(await withLedger()), multitenancy: { ledger } })
  for (const id of ids) {
    await app.quotas.track({ id }, 'daily', 130)
    app.clock.time += 1000
    await app.quotas.deliver()
  }
  reason = undefined
  return { ...app, billed }
}

const health = async () =>
  (await new HealthChecks().register([new QuotaHealthCheck()]).run()).checks[0]

test.group('deliveries for operators', () => {
  test('the routes list, retry and dismiss, under the actor', async ({ assert }) => {
    const { send, quotas, billed } = await withRefusals('acme', 'nobody now', 'zeta')
    const list = async (query = '') => (await send('GET', `/deliveries${query}`)).body
    assert.containSubset(await health(), {
      status: 'warning',
      meta: { deliveries: { setAside: 3 } },
    })
    assert.equal((await send('GET', '/overview')).data.health.deliveries.setAside, 3)
    assert.containSubset(await list('?perPage=2&page=2'), {
      data: [{ tenantId: 'acme', cause: 'refused', overage: 30 }],
      meta: { total: 3 },
    })
    assert.equal((await list('?tenant=nobody%20now%20')).meta.total, 1)

    const [zeta, ...others] = (await list()).data.map(({ id }: UsageChange) => id)
    await send('POST', '/deliveries/dismiss', { ids: others })
    const retried = await send('POST', '/deliveries/retry', { ids: [zeta, others[0], 'é\0'] })
    assert.deepEqual(retried.data, { applied: [zeta], ignored: [others[0], 'é\0'] })
    await quotas.deliver()
    assert.containSubset(billed, [{ id: zeta, tenantId: 'zeta' }])
    assert.lengthOf(billed, 1)
    assert.match((await list('?state=dismissed')).data[1].actor, /token/)
    assert.equal((await health()).status, 'ok')

    for (const json of [{}, { ids: [] }, { ids: zeta }, { ids: [1] }])
      assert.equal((await send('POST', '/deliveries/retry', json)).status, 422)
  })

  test('the command does the same, and prints text as text', async ({ assert }) => {
    const { ace, billed } = await withRefusals('acme', 'zeta')
    const { text } = await ace('deliveries')
    assert.include(text, 'No such\\u001b[2J account')
    assert.include((await ace('doctor')).text, '2 changes of usage were not delivered')
    const [zeta, acme] = text.match(/qc_\S+/g)!
    assert.notInclude((await ace('deliveries', ['--tenant=zeta'])).text, acme)

    assert.include((await ace('deliveries', ['retry', zeta])).text, '1 sent')
    assert.lengthOf(billed, 1)
    assert.equal((await ace('deliveries', ['dismiss', acme])).code, 0)
    assert.match((await ace('deliveries', ['--dismissed'])).text, /Dismissed by .*ace/)
    for (const args of [['retry', acme], ['retry'], ['resend', acme], ['list', acme]])
      assert.equal((await ace('deliveries', args)).code, 1, String(args))
  })

  test("a fake's ledger needs no migration, and ignores a global transaction", async ({
    assert,
  }) => {
    const billed: UsageChange[] = []
    const ledger = {
      destinations: { own: { send: (sent: UsageChange[]) => billed.push(...sent) } },
    }
    const options = await withLedger({ migrated: false })
    const { app, quotas } = await bootAdmin({ ...options, multitenancy: { ledger } })
    const db = await app.container.make('lucid.db')
    for (const amount of [130, 105]) {
      await db.beginGlobalTransaction()
      using fake = quotas.fake()
      await quotas.override({ id: 'acme' }, 'daily', 101)
      await quotas.track({ id: 'acme' }, 'daily', amount)
      await quotas.deliver()
      await db.rollbackGlobalTransaction()
      fake.advance('1 day')
      const rows = await Array.fromAsync(quotas.exportUsage())
      assert.deepEqual(
        rows.map(({ usage }) => usage),
        [amount]
      )
    }
    assert.deepEqual(
      billed.map(({ overage }) => overage),
      [29, 4]
    )
  })

  test('without a destination, the error says what to add', async ({ assert }) => {
    const { send } = await bootAdmin(await withLedger())
    const { status, error } = await send('GET', '/deliveries')
    assert.equal(status, 501)
    assert.include(error.message, 'ledger.destinations')
  })
})
