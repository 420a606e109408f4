import knex from 'knex'
import { ledgerTablesV1, ledgerTablesV2, storeTablesV1 } from 'adonisjs-tenant-quotas/schema'
import {
  startCluster,
  startMysql,
  startPostgres,
  startRedis,
  startSqlite,
} from '../tests/helpers/servers.js'
import { spawn } from './child.js'
import type { Row } from './rows.js'

const SQL_SERVERS = {
  postgres: () => startPostgres([]),
  ledger: () => startPostgres([]),
  mysql: startMysql,
  sqlite: startSqlite,
}

export async function startServers(on: Row['on']) {
  const redis = on === 'cluster' ? await startCluster() : await startRedis()
  const sql = await SQL_SERVERS[on as keyof typeof SQL_SERVERS]?.()
  const link = on === 'delayed' ? await spawn('delay_worker.ts', redis.config) : undefined
  if (sql) {
    const db = knex(sql.config)
    if (on === 'sqlite') await db.raw('pragma journal_mode = wal')
    for (const tables of [storeTablesV1, ledgerTablesV1, ledgerTablesV2])
      await tables.create(db.schema)
    await db.destroy()
  }
  async function info(section: string) {
    const nodes = 'nodes' in redis ? redis.nodes : [redis]
    return (await Promise.all(nodes.map((node) => node.call('info', section)))).join()
  }
  return {
    config: { redis: link?.ready ?? redis.config, sql: sql?.config },
    info,
    async redisMicros() {
      return [...(await info('cpu')).matchAll(/used_cpu_(?:sys|user):([\d.]+)/g)].reduce(
        (sum, match) => sum + 1e6 * +match[1],
        0
      )
    },
    stop: () => Promise.all([link?.stop(), redis.stop(), sql?.stop()]),
  }
}
