import { DatabaseTestUtils } from '../../node_modules/@adonisjs/lucid/build/src/test_utils/database.js'
import { getActiveTestOrFail, test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { QuotaThresholdReached } from 'adonisjs-tenant-quotas/events'
import { startLibsql } from '../helpers/libsql.js'
import {
  eventually,
  has,
  startMysql,
  startPostgres,
  startRedis,
  startSqlite,
} from '../helpers/servers.js'
import { bootOnSql, bootWithLucid } from './sql_app.js'

const tenant = { id: 'acme' }
const EVER = { from: '2020-01-01', to: '2100-01-01', step: 'month' } as const
const QUOTAS = { quotas: { calls: { mode: 'fixed-window', window: 'month', thresholds: [0.8] } } }

async function scene(start: () => Promise<any>, more: object = {}, boot = bootOnSql) {
  const server = await start()
  getActiveTestOrFail().cleanup(() => server.stop())
  const booted = await boot(server.config, { ...QUOTAS, ...more })
  const { app, quotas } = booted
  return {
    ...booted,
    /** Runs `body` the way Japa runs a test with that setup hook. */
    async inTest(body: () => Promise<unknown>) {
      const rollBack = await new DatabaseTestUtils(app).withGlobalTransaction()
      await body().finally(rollBack)
    },
    recorded: async () => (await quotas.history(tenant, 'calls', EVER))[0]?.amount ?? 0,
  }
}

const inMemory = async () => ({
  config: {
    client: 'better-sqlite3',
    connection: { filename: ':memory:' },
    useNullAsDefault: true,
  },
  stop() {},
})

const DATABASES = [
  ['SQLite', startSqlite, true],
  ['SQLite in memory', inMemory, true],
  ['libsql', startLibsql, true],
  ['PostgreSQL', startPostgres, has('initdb')],
  ['MySQL', startMysql, has('mysqld')],
] as const

test.group('Tests in a global transaction', () => {
  for (const [name, start, isAvailable] of DATABASES) {
    test(`${name}: limits are enforced, and the store and the ledger are rolled back`, async ({
      assert,
    }) => {
      const { app, db, quotas, inTest, recorded, logs } = await scene(start)
      const thresholds: number[] = []
      const emitter = await app.container.make('emitter')
      emitter.on(QuotaThresholdReached, ({ used }) => void thresholds.push(used))
      await quotas.consume(tenant, 'calls', 5)
      await eventually(async () => (await recorded()) === 5)
      logs.length = 0

      for (let round = 0; round < 3; round++) {
        await inTest(async () => {
          await db.transaction(async (transaction) => {
            await transaction.table('orders').insert({ id: 1 })
            assert.equal(await quotas.consume(tenant, 'calls', 90), 95)
          })
          const decisions = await Promise.all(
            Array.from({ length: 20 }, () => quotas.attempt(tenant, { calls: 1 }))
          )
          assert.lengthOf(
            decisions.filter(({ allowed }) => allowed),
            5
          )
          await quotas.grant(tenant, 'calls', 10, { id: 'pack' })
          assert.equal(await quotas.consume(tenant, 'calls', 10), 110)
          await eventually(async () => (await recorded()) === 110)
          assert.containsSubset(await quotas.closePeriod(tenant), [{ usage: 110, credits: 10 }])
        })
        assert.deepEqual([await quotas.getUsage(tenant, 'calls'), await recorded()], [5, 5])
        assert.isEmpty(await Array.fromAsync(quotas.exportUsage()))
        assert.isEmpty(await db.from('orders'))
      }
      assert.deepEqual(thresholds, [95, 95, 95])
      assert.isEmpty(logs.filter(({ level }) => level >= 40))
    }).skip(!isAvailable)

    test(`${name}: work that a test leaves running is rolled back too`, async ({ assert }) => {
      const { quotas, inTest, recorded } = await scene(start, { ledger: { flushEvery: 10 } })
      for (let round = 0; round < 40; round++) {
        let left!: Promise<number>
        await inTest(async () => {
          await quotas.consume(tenant, 'calls')
          left = quotas.consume(tenant, 'calls')
          // Lets the call reach its queue, and not the store.
          await new Promise((resolve) => process.nextTick(resolve))
        })
        assert.equal(await left, 2)
      }
      assert.isEmpty(await quotas.closePeriod(tenant))
      assert.deepEqual([await quotas.getUsage(tenant, 'calls'), await recorded()], [0, 0])
    }).skip(!isAvailable)
  }

  test('SQLite in memory still needs no migration', async ({ assert }) => {
    const { quotas, inTest } = await scene(inMemory, {}, bootWithLucid as never)
    for (let round = 0; round < 2; round++)
      await inTest(async () => assert.equal(await quotas.consume(tenant, 'calls'), 1))
  })

  test('beside another store, the ledger on SQLite is written and rolled back', async ({
    assert,
  }) => {
    const { db, quotas, inTest, recorded } = await scene(startSqlite, { store: stores.memory() })
    await inTest(async () => {
      await db.table('orders').insert({ id: 1 })
      await quotas.consume(tenant, 'calls', 3)
      await quotas.grant(tenant, 'calls', 10, { id: 'pack' })
      assert.equal(await recorded(), 3)
    })
    assert.equal(await recorded(), 0)
  })

  test('beside Redis, the ledger goes on after it was rolled back', async ({ assert, cleanup }) => {
    const redis = await startRedis()
    cleanup(() => redis.stop())
    const { RedisStore } = await import('../../build/src/stores/redis/store.js' as string)
    const store = await RedisStore.create(redis.config, { timeout: 20_000 })
    const { quotas, inTest, recorded } = await scene(startSqlite, { store })
    for (let round = 1; round <= 3; round++) {
      await inTest(async () => {
        const own = { id: round }
        assert.equal(await quotas.consume(own, 'calls', 3), 3)
        assert.containsSubset(await quotas.closePeriod(own), [{ usage: 3 }])
      })
    }
    await quotas.consume(tenant, 'calls', 2)
    await eventually(async () => (await recorded()) === 2)
  }).skip(!has('redis-server'))

  test('PostgreSQL: in an aborted transaction a call fails, and is not charged later', async ({
    assert,
  }) => {
    const { db, quotas, inTest } = await scene(startPostgres)
    await inTest(async () => {
      await assert.rejects(() => db.rawQuery('select 1 / 0'))
      await assert.rejects(() => quotas.consume(tenant, 'calls'), /global transaction.*aborted/)
    })
    assert.equal(await quotas.consume(tenant, 'calls'), 1)
  }).skip(!has('initdb'))

  test('PostgreSQL: in production, usage outlasts the rollback', async ({ assert, cleanup }) => {
    const before = process.env.NODE_ENV
    cleanup(() => void (before ? (process.env.NODE_ENV = before) : delete process.env.NODE_ENV))
    process.env.NODE_ENV = 'production'
    const { quotas, inTest } = await scene(startPostgres)
    await inTest(() => quotas.consume(tenant, 'calls', 3))
    assert.equal(await quotas.getUsage(tenant, 'calls'), 3)
  }).skip(!has('initdb'))
})
