import { inflateSync } from 'node:zlib'
import { Redis } from 'ioredis'
import { HOST } from '../helpers/servers.js'
import { start } from '../ledger/scenes.js'
import { withKnex, type Options } from '../ledger/setup.js'

export const QUOTAS = {
  tokens: { mode: 'billing-period', limit: 100, dimensions: ['model', 'user'], thresholds: [0.1] },
  perUser: { mode: 'sliding-window', window: 'minute', per: 'user', limit: 3, thresholds: [0.1] },
  active: { mode: 'billing-period', distinct: 'user', limit: 100 },
  jobs: { mode: 'concurrency', limit: 10 },
}

export const open = (options: Options) =>
  start({ ...options, quotas: { ...QUOTAS, ...options.quotas } })

export type App = Awaited<ReturnType<typeof open>>

/** Leaves every kind of record, and ends on a replay, so that a saved reply has the memo. */
export async function use({ quotas, components }: App, tenant: any, user: string) {
  const subjects = { user }
  await quotas.grant(tenant, 'tokens', 50, { id: 'pack' })
  await quotas.override(tenant, 'calls', 90, { reason: 'Launch' })
  await quotas.override(tenant, 'perUser', 2, { subjects })
  await quotas.setUsage(tenant, 'seats', 4)
  await quotas.consume(tenant, 'calls', 30)
  await quotas.consume(tenant, 'tokens', 20, { subjects, dimensions: { model: 'large' } })
  await quotas.consume(tenant, 'tokens', 5, { subjects })
  await quotas.reset(tenant, 'perUser', { subjects })
  await quotas.attempt(tenant, { perUser: 9 }, { subjects })
  for (let count = 0; count < 3; count++) await quotas.reserve(tenant, { jobs: 1 })
  await components.observer.watchlist.publish()
  const keyed = { subjects, idempotencyKey: `job-${user.length}` }
  for (let count = 0; count < 2; count++)
    await quotas.attempt(tenant, { perUser: 1, active: 1, tokens: 1 }, keyed)
}

async function dumpRedis(port: number) {
  const client = new Redis(port, HOST)
  const lines: string[] = []
  for (const key of await client.keys('*')) {
    const reads = {
      string: ['get'],
      hash: ['hgetall'],
      list: ['lrange', 0, -1],
      zset: ['zrange', 0, -1],
    } as Record<string, [string, ...number[]]>
    const [command, ...args] = reads[await client.type(key)] ?? ['exists']
    const value = await client.callBuffer(command, key, ...args)
    lines.push(`${key} ${value}`)
  }
  client.disconnect()
  return lines
}

const LIST_TABLES: Record<string, string> = {
  pg: 'select tablename as name from pg_tables',
  mysql2:
    'select table_name as name from information_schema.tables where table_schema = database()',
}

/** It asks the server for the tables, so that a new one cannot be missed. */
const dumpSql = (config: any) =>
  withKnex(config, async (db) => {
    const listed = await db.raw(
      LIST_TABLES[config.client] ?? "select name from sqlite_master where type = 'table'"
    )
    const tables = listed.rows ?? (Array.isArray(listed[0]) ? listed[0] : listed)
    const lines: string[] = []
    for (const { name } of tables.filter((one: any) => one.name.startsWith('quota_'))) {
      for (const row of await db(name)) {
        if (name === 'quota_backups') row.content = `${Buffer.from(row.content, 'base64')}`
        if (name === 'quota_pending')
          row.content = `${inflateSync(Buffer.from(row.content, 'base64'))}`
        lines.push(`${name} ${Object.values(row).join(' ')}`)
      }
    }
    return lines
  })

async function dumpMemory({ store }: App) {
  const lines: string[] = [...store.journal.lines]
  for (const key of (await Array.fromAsync<string[]>(store.scan.keys(0))).flat()) {
    const { text } = store.applyNow({ type: 'record', shard: 0, entries: [], key }, 0)
    lines.push(`${key} ${text}`)
  }
  return lines
}

/** Every key with its value, and every row, that has one of these texts. */
export async function traces(app: App, server: any, sql: any, ...texts: string[]) {
  const dumps = sql ? [dumpSql(sql)] : []
  if (!server) dumps.push(dumpMemory(app))
  else if (!server.config.client)
    dumps.push(...(server.nodes ?? [server]).map(({ port }: any) => dumpRedis(port)))
  const lines = (await Promise.all(dumps)).flat()
  return lines.filter((line) => texts.some((text) => line.includes(text)))
}
