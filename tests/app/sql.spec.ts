import { setTimeout as sleep } from 'node:timers/promises'
import { test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { ledgerTablesV1, ledgerTablesV2, storeTablesV1 } from 'adonisjs-tenant-quotas/schema'
import { eventually, has, startMysql, startPostgres, startSqlite } from '../helpers/servers.js'
import { bootApp } from './boot.js'

async function boot(connection: object, timeout = 20_000) {
  const booted = await bootApp(
    {
      store: stores.database(),
      ledger: { flushEvery: 50 },
      resilience: { timeout },
      plans: { defaultPlan: 'free', definitions: { free: { limits: { calls: 100 } } } },
    },
    {
      providers: [() => import('@adonisjs/lucid/database_provider')],
      config: {
        database: {
          connection: 'main',
          connections: { main: { ...connection, pool: { min: 0, max: 1 } } },
        },
      },
    }
  )
  const db = await booted.app.container.make('lucid.db')
  for (const tables of [storeTablesV1, ledgerTablesV1, ledgerTablesV2])
    await tables.create(db.connection().schema)
  await db.rawQuery('create table orders (id integer)')
  return { ...booted, db }
}

const tenant = { id: 'acme' }
const SERVERS = { initdb: startPostgres, mysqld: startMysql }

test.group('The SQL store in an app', (group) => {
  group.each.timeout(120_000)

  for (const [program, startServer] of Object.entries(SERVERS)) {
    test(`${program}: a transaction that fills the app's pool neither holds up nor undoes a charge`, async ({
      assert,
      cleanup,
    }) => {
      const server = await startServer()
      cleanup(() => server.stop())
      const { db, quotas } = await boot(server.config)

      const transaction = await db.transaction()
      await transaction.table('orders').insert({ id: 1 })
      assert.equal(await quotas.consume(tenant, 'calls', 3), 3)
      const range = { from: '2020-01-01', to: '2100-01-01', step: 'month' } as const
      await eventually(async () => (await quotas.history(tenant, 'calls', range))[0]?.amount === 3)
      await transaction.rollback()
      assert.equal(await quotas.getUsage(tenant, 'calls'), 3)
    }).skip(!has(program))
  }

  for (const mode of ['delete', 'wal']) {
    test(`SQLite, ${mode} mode: the app's transactions and the store take turns`, async ({
      assert,
      cleanup,
    }) => {
      const server = await startSqlite()
      cleanup(() => server.stop())
      const { db, quotas } = await boot(server.config)
      await eventually(() => db.rawQuery(`pragma journal_mode = ${mode}`))

      for (let id = 1; id <= 20; id++) {
        let charged!: Promise<number>
        // The timers only fire if the store waits without blocking the event loop.
        await db.transaction(async (transaction) => {
          await transaction.from('orders')
          charged = quotas.consume(tenant, 'calls')
          await sleep(10)
          await transaction.table('orders').insert({ id })
          await sleep(10)
        })
        assert.equal(await charged, id)
      }
      assert.lengthOf(await db.from('orders'), 20)
    })
  }

  test('SQLite: a charge awaited inside a write transaction is an outage, and is counted after it', async ({
    assert,
    cleanup,
  }) => {
    const server = await startSqlite()
    cleanup(() => server.stop())
    const { db, quotas } = await boot(server.config, 300)
    await db.transaction(async (transaction) => {
      await transaction.table('orders').insert({ id: 1 })
      const { degraded } = await quotas.attempt(tenant, { calls: 3 })
      assert.isTrue(degraded)
    })
    await eventually(async () => (await quotas.getUsage(tenant, 'calls')) === 3)
  })
})
