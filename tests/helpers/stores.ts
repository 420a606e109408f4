import { afterAll, beforeAll, describe } from 'vitest'
import type { QuotaStore } from '../../src/stores/contract.js'
import { DatabaseStore } from '../../src/stores/database/store.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { migrate } from './migrate.js'
import { has, startCluster, startMysql, startPostgres, startRedis, startSqlite } from './servers.js'

export { migrate }

/** Generous, since the tests share two cores and are not about deadlines. */
export const PATIENT = { timeout: 20_000 }

const redis = (start: () => Promise<any>) => async () => {
  const server = await start()
  return { server, create: () => RedisStore.create(server.config, PATIENT) }
}

const sql = (start: () => Promise<any>) => async () => {
  const server = await start()
  await migrate(server.config)
  return {
    server,
    create: async (now: () => number) => new DatabaseStore(server.config, { ...PATIENT, now }),
  }
}

const BACKENDS = {
  memory: [
    true,
    async () => ({ server: null, create: async (now: () => number) => new MemoryStore(now) }),
  ],
  redis: [has('redis-server'), redis(startRedis)],
  valkey: [has('valkey-server'), redis(() => startRedis([], 'valkey-server'))],
  cluster: [has('redis-server'), redis(startCluster)],
  postgres: [has('initdb'), sql(startPostgres)],
  mysql: [has('mysqld'), sql(startMysql)],
  sqlite: [true, sql(startSqlite)],
} as const

export type Backend = { name: string; server: any; create(now?: () => number): Promise<QuotaStore> }

/** Declares the tests once for each store, each on a server of its own. */
export function onStores(
  names: (keyof typeof BACKENDS)[] | 'all',
  declare: (backend: Backend) => void
) {
  for (const name of names === 'all'
    ? (Object.keys(BACKENDS) as (keyof typeof BACKENDS)[])
    : names) {
    const [available, start] = BACKENDS[name]
    describe.skipIf(!available)(name, () => {
      const backend = { name } as Backend
      beforeAll(async () => void Object.assign(backend, await start()))
      afterAll(() => backend.server?.stop())
      declare(backend)
    })
  }
}
