import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { QuotaService } from 'adonisjs-tenant-quotas/services'
import { Cluster, Redis } from 'ioredis'
import knex from 'knex'
import mysql from 'mysql2'
import pg from 'pg'
import {
  RateLimiterMemory,
  RateLimiterMySQL,
  RateLimiterPostgres,
  RateLimiterRedis,
  RateLimiterSQLite,
  RateLimiterUnion,
} from 'rate-limiter-flexible'
import {
  MODELS,
  PLENTY,
  boot,
  flushLedger,
  quotaConfig,
  quotasProvider,
  type Setup,
} from './app.js'

const REGIONS = ['eu-west', 'us-east']

export type Tenant = { id: string; plan: string; period: object }

export type Work = Setup & {
  peer?: 'default' | 'auto-pipelined'
  call?: keyof ReturnType<typeof callsOf>
  /** What is in the store before the first run. */
  fullDay?: boolean
  crowd?: number
  /** What each tenant used of the last quota in the year before. */
  usedBefore?: number
  /** Each tenant has a stored override. */
  overridden?: boolean
  /** Only the first this many quotas are charged. */
  charged?: number
  watchlist?: false
}

/** `count` has to give the number of calls made for the tenant. */
export type Caller = {
  call(tenant: Tenant): Promise<unknown>
  count(tenant: Tenant): Promise<number>
  leavesNoUsage?: boolean
  flush?(): Promise<void>
}

export async function inParallel<T>(items: T[], work: (item: T) => Promise<unknown>) {
  const queue = items.values()
  const worker = async () => {
    for (const item of queue) await work(item)
  }
  await Promise.all(Array.from({ length: 256 }, worker))
}

function callsOf(quotas: QuotaService, names: string[]) {
  const [name] = names
  const charges = Object.fromEntries(names.map((one) => [one, 1]))
  let serial = 0
  return {
    consume: (tenant: Tenant) => quotas.consume(tenant, name),
    byModel: (tenant: Tenant) =>
      quotas.consume(tenant, name, 1, { dimensions: { model: MODELS[serial++ % 3] } }),
    byModelAndRegion: (tenant: Tenant) =>
      quotas.consume(tenant, name, 1, {
        dimensions: { model: MODELS[serial++ % 3], region: REGIONS[(serial >> 4) % 2] },
      }),
    newUser: (tenant: Tenant) =>
      quotas.consume(tenant, name, 1, { subjects: { user: randomUUID() } }),
    attempt: (tenant: Tenant) => quotas.attempt(tenant, charges),
    keyed: (tenant: Tenant) =>
      quotas.consume(tenant, name, 1, { idempotencyKey: `${process.pid}-${serial++}` }),
    replay: (tenant: Tenant, idempotencyKey = serial++ % 10) =>
      quotas.consume(tenant, name, 1, { idempotencyKey }),
    perUser: (tenant: Tenant, user = serial++ % 10) =>
      quotas.consume(tenant, name, 1, { subjects: { user } }),
    reserve: async (tenant: Tenant) => (await quotas.reserve(tenant, charges)).commit(),
    snapshot: (tenant: Tenant) => quotas.snapshot(tenant),
  }
}

async function serviceFor(work: Work, more = {}) {
  const app = await boot(work, { multitenancy: quotaConfig(work, more) }, [quotasProvider])
  return { app, quotas: await app.container.make(QuotaService) }
}

const namesOf = (work: Work) => Object.keys(work.quotas ?? { api: {} }).slice(0, work.charged)
const crowdOf = (work: Work) => [...Array(work.crowd ?? 0).keys()]

/** Puts into the store what is there before the first run. */
export async function prepare(work: Work, tenants: Tenant[]) {
  // With the ledger on, each override would wait for a flush of its own.
  const ledger = work.ledger && !work.overridden
  const clock = { hoursAgo: 0, now: () => Date.now() - clock.hoursAgo * 3_600_000 }
  const { app, quotas } = await serviceFor({ ...work, ledger }, { clock })
  const calls = callsOf(quotas, namesOf(work))
  for (clock.hoursAgo = work.fullDay ? 23 : 0; clock.hoursAgo > 0; clock.hoursAgo--) {
    await inParallel(tenants, (tenant) => quotas.track(tenant, 'api', 1000))
  }
  if (work.overridden) {
    await inParallel(tenants, (tenant) => quotas.override(tenant, 'api', 2 * PLENTY))
  }
  if (work.usedBefore) {
    clock.hoursAgo = 365 * 24
    const rolling = Object.keys(work.quotas!).at(-1)!
    await inParallel(tenants, (tenant) => quotas.track(tenant, rolling, work.usedBefore))
    clock.hoursAgo = 0
  }
  await inParallel(crowdOf(work), (index) =>
    work.call === 'reserve'
      ? quotas.reserve(tenants[0], { api: 1 }, { lease: '1 hour' })
      : calls[work.call!](tenants[0], index)
  )
  if (work.call === 'snapshot') await inParallel(tenants, calls.attempt)
  await app.terminate()
}

export async function ours(work: Work): Promise<Caller> {
  const names = namesOf(work)
  const { call = 'consume', crowd = 0, fullDay } = work
  const before =
    (fullDay ? 23_000 : 0) + (call === 'snapshot' ? 1 : 0) + (call === 'reserve' ? 0 : crowd)

  if (work.watchlist === false) {
    // No setting turns it off, so its cost is measured against a process in which it does nothing.
    const { Watchlist } = await import('../build/src/monitoring/watchlist.js')
    Watchlist.prototype.addUsage = () => {}
  }
  const { app, quotas } = await serviceFor(work)
  return {
    flush: () => flushLedger(app),
    call: callsOf(quotas, names)[call],
    leavesNoUsage:
      call === 'snapshot' || call === 'replay' || JSON.stringify(work).includes('concurrency'),
    async count(tenant) {
      const users = call === 'perUser' ? crowdOf(work) : [undefined]
      const usage = users.map((user) =>
        quotas.getUsage(tenant, names.at(-1)!, { subjects: { user } })
      )
      return (await Promise.all(usage)).reduce((sum, used) => sum + used, -before)
    },
  }
}

/** The peer gets each driver directly, with no query builder in between. */
async function sqlPeer(sql: Setup['sql']): Promise<[typeof RateLimiterPostgres, any]> {
  const { client, connection } = sql
  if (client === 'pg')
    return [RateLimiterPostgres, { storeClient: new pg.Pool({ ...connection, max: 10 }) }]
  if (client === 'mysql2') {
    const storeClient = mysql.createPool({ ...connection, connectionLimit: 10 })
    return [RateLimiterMySQL, { storeClient, storeType: 'pool', dbName: connection.database }]
  }
  const storeClient = await knex(sql).client.acquireConnection()
  return [RateLimiterSQLite, { storeClient, storeType: client }]
}

async function peerLimiter({ store, redis, sql, peer }: Work) {
  const options = (keyPrefix: string) => ({ keyPrefix, points: PLENTY, duration: 86_400 })
  if (store === 'memory') return async (name: string) => new RateLimiterMemory(options(name))
  if (store === 'database') {
    const [Limiter, client] = await sqlPeer(sql)
    return (name: string) =>
      new Promise<RateLimiterPostgres>((resolve, reject) => {
        const limiter = new Limiter({ ...options(name), ...client }, (error?: Error) =>
          error ? reject(error) : resolve(limiter)
        )
      })
  }
  const settings = { enableAutoPipelining: peer === 'auto-pipelined' }
  const storeClient = redis.clusters
    ? new Cluster(redis.clusters, settings)
    : new Redis({ ...redis, ...settings })
  await once(storeClient, 'ready')
  return async (name: string) => new RateLimiterRedis({ ...options(name), storeClient })
}

/** rate-limiter-flexible, with a key prefix for each limit as it needs. */
export async function theirs(work: Work): Promise<Caller> {
  const create = await peerLimiter(work)
  const names = work.call === 'attempt' && !work.charged ? Object.keys(work.quotas!) : ['api']
  const limiters = []
  for (const name of names) limiters.push(await create(name))
  const limiter = limiters.length > 1 ? new RateLimiterUnion(...limiters) : limiters[0]
  return {
    call: (tenant) => limiter.consume(tenant.id),
    count: async (tenant) => (await limiters.at(-1)!.get(tenant.id))?.consumedPoints ?? 0,
  }
}
