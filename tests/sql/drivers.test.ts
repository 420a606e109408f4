import { createRequire } from 'node:module'
import pg from 'pg'
import { expect, onTestFinished, test } from 'vitest'
import { Database } from '../../src/stores/sql/database.js'
import { storeTablesV1 } from '../../src/stores/sql/schema.js'
import { startLibsql } from '../helpers/libsql.js'
import { startSqlite } from '../helpers/servers.js'
import { migrate, onStores } from '../helpers/stores.js'
import { start } from '../ledger/scenes.js'
import { newTenant } from '../ledger/setup.js'

const require = createRequire(import.meta.url)
const { INT2, INT4, INT8, NUMERIC, TEXT, VARCHAR } = pg.types.builtins
const LARGE = 2 ** 52 + 1

/** Counts, flushes, closes and exports, with an amount that a careless parser would round. */
async function expectToWork(config: object) {
  const { quotas, ledger, recorded, rows, setTime, events } = await start({
    store: config,
    sql: config,
  })
  const tenant = newTenant({ limits: { calls: LARGE } })
  expect(await quotas.consume(tenant, 'calls', LARGE)).toBe(LARGE)
  await quotas.grant(tenant, 'calls', 5, { id: 'pack' })
  expect(await quotas.consume(tenant, 'calls', 2)).toBe(LARGE + 2)
  await ledger.flush()
  expect(await recorded(tenant)).toBe(LARGE + 2)
  expect(await ledger.changes(tenant)).toMatchObject([{ action: 'grant', amount: 5 }])

  setTime('2031-02-02T00:00:00Z')
  expect(await rows(tenant)).toMatchObject([
    { tenantId: tenant.id, usage: LARGE + 2, credits: 2, limit: LARGE, revision: 0 },
  ])
  expect(events).toMatchObject([{ action: 'grant' }])
}

const withOptions = (config: any, options: object) => ({
  ...config,
  connection: { ...config.connection, ...options },
})

const boxed = (text: string) => ({ text })

onStores(['postgres'], (backend) => {
  test.each([
    ['int8 as BigInt', [INT8], BigInt],
    ['every number as BigInt', [INT2, INT4, INT8, NUMERIC], BigInt],
    ['numbers as objects', [INT2, INT4, INT8, NUMERIC], boxed],
    ['text as objects', [VARCHAR], boxed],
  ])('pg parses %s for the whole process', async (_, types, parse) => {
    for (const type of types) {
      const before = pg.types.getTypeParser(type)
      onTestFinished(() => pg.types.setTypeParser(type, before))
      pg.types.setTypeParser(type, parse as never)
    }
    await expectToWork(backend.server.config)
  })

  test('pg has parsers of its own for the connection', async () => {
    const types = { getTypeParser: (type: number) => (type === TEXT ? String : boxed) }
    await expectToWork(withOptions(backend.server.config, { types }))
  })
})

onStores(['mysql'], (backend) => {
  const toBigInt = (field: any, next: () => unknown) => {
    if (!/LONGLONG|DECIMAL/.test(field.type)) return next()
    const text = field.string()
    return text === null ? text : BigInt(text)
  }
  test.each([
    { supportBigNumbers: true, bigNumberStrings: true },
    { decimalNumbers: true },
    { typeCast: toBigInt },
    { typeCast: false },
    { rowsAsArray: true },
    { nestTables: true },
    { namedPlaceholders: true },
  ])('mysql2 with %o', (options) => expectToWork(withOptions(backend.server.config, options)))
})

onStores(['sqlite'], (backend) => {
  test('better-sqlite3 with safeIntegers', () =>
    expectToWork(withOptions(backend.server.config, { options: { safeIntegers: true } })))

  test('better-sqlite3 with safe integers from afterCreate', () => {
    const afterCreate = (db: any, done: () => void) => (db.defaultSafeIntegers(true), done())
    return expectToWork({ ...backend.server.config, pool: { afterCreate } })
  })
})

test('libsql on a file', async () => {
  const { config, stop } = await startLibsql()
  onTestFinished(stop)
  const client = require('../../node_modules/@adonisjs/lucid/build/src/clients/libsql.cjs')
  await migrate({ ...config, client })
  await expectToWork(config)
})

test('libsql in memory needs no migration', async () => {
  const { config, stop } = await startLibsql()
  onTestFinished(stop)
  await expectToWork(withOptions(config, { filename: 'file::memory:' }))
})

test('libsql without the sqlite3 package names it', async () => {
  const { config, stop } = await startSqlite()
  onTestFinished(stop)
  const filename = `file:${config.connection.filename}`
  const database = new Database(
    { client: 'libsql', connection: { filename } },
    storeTablesV1,
    20_000
  )
  onTestFinished(() => database.close())
  await expect(database.query('select 1')).rejects.toMatchObject({
    name: 'StoreRefusal',
    message: expect.stringMatching(/lacks a package.*'sqlite3'/),
  })
})
