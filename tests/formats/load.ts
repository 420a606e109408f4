import { readFileSync } from 'node:fs'
import { ledgerTablesV2 } from '../../src/stores/sql/schema.js'
import { RELEASED, migrate } from '../helpers/migrate.js'
import type { startRedis } from '../helpers/servers.js'
import { withKnex } from '../ledger/setup.js'

export type RedisServer = Awaited<ReturnType<typeof startRedis>>

export const fixture = (kind: string) =>
  JSON.parse(readFileSync(new URL(`v1/${kind}.json`, import.meta.url), 'utf8'))

export async function loadKeys(redis: RedisServer, keys: object) {
  await redis.call('flushall')
  for (const [key, { hex, list, zset }] of Object.entries<any>(keys)) {
    if (list) await redis.call('rpush', key, ...list)
    else if (zset) await redis.call('zadd', key, ...zset.toReversed())
    else await redis.call('set', key, Buffer.from(hex, 'hex') as never)
  }
}

/** Replaces the tables with those of release 0.1, and fills them. */
export async function loadTables(sql: any, tables: Record<string, any[]>) {
  await withKnex(sql, async (db) => {
    if (await db.schema.hasTable('quota_totals')) await ledgerTablesV2.drop(db.schema)
    for (const step of RELEASED) await step.drop(db.schema)
  })
  await migrate(sql, RELEASED)
  await withKnex(sql, async (db) => {
    for (const [name, rows] of Object.entries(tables)) {
      // A serial id is left to the server, whose sequence would not know of it.
      for (const { id, ...row } of rows)
        await db(name).insert(typeof id === 'string' ? { id, ...row } : row)
    }
  })
}

export const migrateToV2 = (sql: any) => migrate(sql, [ledgerTablesV2])
