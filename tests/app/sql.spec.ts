import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { startLibsql } from '../helpers/libsql.js'
import {
  HOST,
  eventually,
  has,
  startMysql,
  startPostgres,
  startSqlite,
} from '../helpers/servers.js'
import { bootOnSql, bootWithLucid } from './sql_app.js'

const boot = (connection: object, timeout = 20_000) =>
  bootOnSql(connection, { resilience: { timeout } })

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

  for (const [name, startServer, mode] of [
    ['SQLite', startSqlite, 'delete'],
    ['SQLite', startSqlite, 'wal'],
    ['libsql', startLibsql, 'delete'],
    ['libsql', startLibsql, 'wal'],
  ] as const) {
    test(`${name}, ${mode} mode: a transaction that starts during a batch can read and then write`, async ({
      assert,
      cleanup,
    }) => {
      const server = await startServer()
      cleanup(() => server.stop())
      const { db, quotas } = await boot(server.config)
      await eventually(() => db.rawQuery(`pragma journal_mode = ${mode}`))

      for (let id = 1; id <= 20; id++) {
        const charged = quotas.consume(tenant, 'calls')
        for (let turn = 0; turn < id; turn++) await nextTurn()
        await db.transaction(async (transaction) => {
          await transaction.from('orders')
          await transaction.table('orders').insert({ id })
        })
        assert.equal(await charged, id)
      }
    })

    test(`${name}, ${mode} mode: the app's transactions and the store take turns`, async ({
      assert,
      cleanup,
    }) => {
      const server = await startServer()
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

  const mssql = { client: 'mssql', connection: { server: HOST, port: 1 } }
  const remote = {
    client: 'libsql',
    connection: { filename: `libsql://${HOST}:1?authToken=secret` },
  }
  test('the app does not boot with {0}, and says why')
    .with([
      ['the store on mssql', mssql, {}, /"store.connection": "main" .* is mssql.*stores.redis/],
      [
        'the ledger on mssql',
        mssql,
        { store: stores.memory() },
        /"ledger.connection": "main" .* is mssql.*PostgreSQL, MySQL or SQLite/,
      ],
      ['a remote libsql', remote, {}, /^(?!.*secret).* is libsql without a "file:" URL/],
    ] as [string, object, object, RegExp][])
    .run(({ assert }, [, connection, config, message]) =>
      assert.rejects(() => bootWithLucid(connection, config), message)
    )
})
