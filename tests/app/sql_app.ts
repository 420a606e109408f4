import { stores } from 'adonisjs-tenant-quotas'
import { ledgerTablesV1, ledgerTablesV2, storeTablesV1 } from 'adonisjs-tenant-quotas/schema'
import { bootApp } from './boot.js'

/** An app with the SQL store and the ledger on `connection`, which has a pool of one. */
export function bootWithLucid(connection: object, more: object = {}) {
  return bootApp(
    {
      store: stores.database(),
      ledger: { flushEvery: 50 },
      resilience: { timeout: 20_000 },
      plans: { defaultPlan: 'free', definitions: { free: { limits: { calls: 100 } } } },
      ...more,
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
}

/** The same, with the quota tables and one of the app's own. */
export async function bootOnSql(connection: object, more: object = {}) {
  const booted = await bootWithLucid(connection, more)
  const db = await booted.app.container.make('lucid.db')
  for (const tables of [storeTablesV1, ledgerTablesV1, ledgerTablesV2])
    await tables.create(db.connection().schema)
  await db.rawQuery('create table orders (id integer)')
  return { ...booted, db }
}
