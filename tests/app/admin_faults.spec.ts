import { test } from '@japa/runner'
import knex from 'knex'
import { eventually, has, startMysql, startPostgres } from '../helpers/servers.js'
import { bootAdmin, withLedger, withRedis } from './admin_app.js'

test.group('admin routes under faults', () => {
  test('with Redis unreachable, routes give 503 and the overview says so', async ({ assert }) => {
    const { redis, ...options } = await withRedis()
    const { send, quotas } = await bootAdmin(options)
    await quotas.track({ id: 'acme' }, 'daily', 50)
    assert.lengthOf((await send('GET', '/overview')).data.nearest.data, 1)
    await redis.kill()

    for (const [method, path, body] of [
      ['GET', '/tenants'],
      ['GET', '/tenants/acme'],
      ['GET', '/tenants/acme/quotas'],
      ['PUT', '/tenants/acme/quotas/usage', { quota: 'calls', value: 1 }],
      ['POST', '/tenants/acme/quotas/reset'],
    ] as const) {
      const { status, error, headers } = await send(method, path, body, { accept: 'text/html' })
      assert.equal(status, 503, path)
      assert.equal(headers.get('retry-after'), '1')
      assert.equal(error.message, 'The redis server is not answering. Try again shortly')
    }
    await quotas.track({ id: 'acme' }, 'daily')
    const { store } = (await send('GET', '/overview')).data.health
    assert.equal(store.state, 'down')
    assert.isString(store.downSince)
    assert.isAbove(store.buffered, 0)

    await redis.start()
    await eventually(async () => (await send('GET', '/overview')).data.health.store.state === 'up')
  }).skip(!has('redis-server'))

  test("a ledger with no tables is reported without the database's words", async ({ assert }) => {
    const { send } = await bootAdmin(await withLedger({ migrated: false }))
    assert.equal((await send('GET', '/overview')).data.health.ledger.state, 'faulty')
    const { status, error } = await send('GET', '/tenants/acme/quotas/changes')
    assert.equal(status, 500)
    assert.equal(error.message, 'The store is not set up: run "node ace quotas:doctor"')
  })

  test('what tenants.find throws is logged, not sent, and hides no other tenant', async ({
    assert,
  }) => {
    const find = (id: string) => {
      if (id === 'missing') throw Object.assign(new Error('Row not found'), { status: 404 })
      if (id === 'broken') throw new Error('select * from secret_table')
      return id === id.trim() ? { id } : null
    }
    const { send, quotas, logs } = await bootAdmin({ multitenancy: { tenants: { find } } })
    assert.equal((await send('GET', '/tenants/missing/quotas')).status, 404)
    assert.equal((await send('GET', '/tenants/%20acme%20')).data.tenant.id, 'acme')

    const { status, error } = await send('GET', '/tenants/broken/quotas')
    assert.deepEqual([status, error.code], [500, 'E_TENANT_LOOKUP_FAILED'])
    assert.notInclude(error.message, 'secret_table')
    assert.include(JSON.stringify(logs), 'secret_table')

    for (const id of ['acme', 'broken']) await quotas.track({ id }, 'daily', 50)
    assert.lengthOf((await send('GET', '/overview')).data.nearest.data, 1)
  })

  for (const [program, start] of [
    ['initdb', startPostgres],
    ['mysqld', startMysql],
  ] as const) {
    test(`text for an integer key is 404 (${program})`, async ({ assert, cleanup }) => {
      const server = await start()
      const db = knex(server.config)
      cleanup(() => db.destroy().then(() => server.stop()))
      await db.schema.createTable('teams', (table) => table.increments())
      await db('teams').insert({ id: 7 })
      const find = (id: string) => db('teams').where({ id }).first()
      const { send } = await bootAdmin({ multitenancy: { tenants: { find } } })

      assert.equal((await send('GET', '/tenants/7/quotas')).status, 200)
      for (const id of ['abc', '7abc', '9'.repeat(30), '%00']) {
        assert.equal((await send('GET', `/tenants/${id}/quotas`)).status, 404, id)
      }
    }).skip(!has(program))
  }

  test('the overview loads only the listed tenants, each once', async ({ assert }) => {
    const loaded: string[] = []
    const find = (id: string) => loaded.push(id) && { id }
    const { send, quotas } = await bootAdmin({ multitenancy: { tenants: { find } } })
    for (let id = 0; id < 5000; id++)
      await quotas.track({ id }, 'daily', id === 3210 ? 99 : id % 90)

    const { nearest } = (await send('GET', '/overview')).data
    assert.equal(nearest.data[0].tenant.id, '3210')
    assert.lengthOf(loaded, 300)
  })
})
