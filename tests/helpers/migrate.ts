import knex from 'knex'
import { ledgerTablesV1, ledgerTablesV2, storeTablesV1 } from '../../src/stores/sql/schema.js'

export const RELEASED = [storeTablesV1, ledgerTablesV1]

export async function migrate(config: any, steps = [...RELEASED, ledgerTablesV2]) {
  const db = knex({ ...config, connection: { ...config.connection } })
  try {
    for (const tables of steps) await tables.create(db.schema)
  } finally {
    await db.destroy()
  }
}
