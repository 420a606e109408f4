import { randomUUID } from 'node:crypto'
import knex from 'knex'
import { DatabaseStore } from '../../src/stores/database/store.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { Database } from '../../src/stores/sql/database.js'
import { ledgerTablesV2 } from '../../src/stores/sql/schema.js'
import { createHarness } from '../../src/testing/harness.js'

export const START = Date.parse('2031-01-15T12:00:00Z')
export const EVER = { from: '2030-01-01', to: '2040-01-01', step: 'month' } as const
export const UNAVAILABLE = { code: 'E_DEPENDENCY_UNAVAILABLE', status: 503 }

export type Options = {
  /** A Redis or SQL connection, or a store to share. Left out, a memory store. */
  store?: any
  /** The ledger's connection. Left out, it is off. */
  sql?: any
  prefix?: string
  clock?: { time: number }
  ledger?: object
  resilience?: object
  /** More than the usual ones. */
  quotas?: object
  find?: (id: string) => any
  /** Where pending usage is saved without a ledger. */
  folder?: string
  /** Of each of the ledger's statements. */
  timeout?: number
}

export const ledgerOn = (sql: any, timeout = 20_000) => ({
  database: new Database(sql, ledgerTablesV2, timeout),
  hasMigration: () => true,
})

/** One process's service. It flushes only when told to, unless `ledger.flushEvery` is given. */
export async function open({
  store: config,
  sql,
  prefix,
  clock = { time: START },
  ...rest
}: Options) {
  const now = () => clock.time
  const resilience = { timeout: 20_000, ...rest.resilience }
  const { timeout } = resilience
  const store: any =
    !config || config instanceof MemoryStore
      ? (config ?? new MemoryStore(now))
      : config.client
        ? new DatabaseStore(config, { timeout, now })
        : await RedisStore.create(config, { timeout, prefix })

  const harness = createHarness(
    store,
    {
      clock: { now },
      resilience,
      tenants: { find: rest.find },
      ledger: sql && { flushEvery: '1 day', ...rest.ledger },
      plans: {
        defaultPlan: 'only',
        definitions: { only: { limits: { plain: 100 } } },
        getLimits: (tenant) => tenant.limits,
        getBillingPeriod: (tenant) => tenant.period,
      },
      quotas: {
        calls: { mode: 'fixed-window', window: 'month', limit: 100, grace: 0.5 },
        tokens: { mode: 'billing-period', limit: 100 },
        seats: { mode: 'snapshot', limit: 100 },
        perUser: { mode: 'sliding-window', window: 'minute', per: 'user', limit: 100 },
        ...rest.quotas,
      },
      subjects: { user: () => null },
    },
    sql && ledgerOn(sql, rest.timeout),
    rest.folder
  )
  const { components, quotas } = harness

  return {
    ...harness,
    store,
    clock,
    ledger: components.ledger!,
    setTime: (iso: string) => void (clock.time = Date.parse(iso)),
    /** All that the ledger has of a tenant's usage. */
    async recorded(tenant: any, quota = 'calls') {
      const points = await quotas.history(tenant, quota, EVER)
      return points.reduce((sum, { amount }) => sum + amount, 0)
    },
    rows: (tenant: any) => Array.fromAsync(quotas.exportUsage({ tenantId: tenant.id })),
  }
}

export const newTenant = (more = {}): any => ({ id: randomUUID(), ...more })

export const through = (proxy: { port: number }, config: any) => ({
  ...config,
  connection: { ...config.connection, port: proxy.port },
})

/** Runs something on a connection of its own. */
export async function withKnex<T>(config: any, work: (db: knex.Knex) => PromiseLike<T>) {
  const db = knex({ ...config, connection: { ...config.connection } })
  try {
    return await work(db)
  } finally {
    await db.destroy()
  }
}

export const countRows = (config: any, table: string) =>
  withKnex(config, async (db) => Number((await db(table).count({ rows: '*' }))[0].rows))
