import { PLENTY } from './app.js'
import type { Load } from './service_worker.js'

/** `against` replaces the peer with another load of ours. `trips` is the round trips of one call. */
export type Row = {
  name: string
  /** `npm run bench -- headline` runs these. */
  headline?: true
  target?: number
  load: Load
  against?: Load
  on?: string
  trips?: number
}

// Long enough that no window ends, and no bucket refills, before the counts are checked.
const window = '3000 days'
const mode = (name: string, more = {}) => ({ quotas: { api: { mode: name, ...more } } })
const fixed = mode('fixed-window', { window })
const three = {
  quotas: { api: {}, fixed: fixed.quotas.api, sliding: { mode: 'sliding-window', window } },
}
const fifty = Object.fromEntries(Array.from({ length: 50 }, (_, index) => [`quota${index}`, {}]))

const crowded = (name: string, load: Load): Row => ({
  name: `10,000 ${name}, against 10`,
  load: { ...load, tenants: 1, crowd: 10_000 },
  against: { ...load, tenants: 1, crowd: 10 },
})

// A window that all tenants share makes the fastest plain `consume`, and so the strictest ratio.
const yearly = { mode: 'fixed-window', window: 'year' }
const rollover = { ...yearly, rollover: { periods: 2 } }

/** Against a plain `consume` in the same mode. Both have the ledger on. */
const priced = (name: string, target: number, load: Load, plain: object = yearly): Row => ({
  name: `pricing: ${name}`,
  target,
  load: { ...load, ledger: true, charged: 1 },
  against: { ledger: true, quotas: { api: plain } },
  on: 'ledger',
})

const headline = (name: string, target: number, load: Load, more = {}): Row => ({
  name,
  headline: true,
  target,
  load,
  ...more,
})

const SQL = { postgres: 'PostgreSQL', mysql: 'MySQL', sqlite: 'SQLite' }

// Fewer tenants, because filling the store takes a transaction for each.
const lightSql = Object.entries(SQL).flatMap(([on, name]) =>
  [1, 8].map((inFlight): Row => ({
    name: `SQL store, ${name}, ${inFlight} in flight`,
    headline: true,
    load: { store: 'database', inFlight, tenants: 500 },
    on,
  }))
)

export const ROWS: Row[] = [
  headline('one call at a time', 0.9, { inFlight: 1 }),
  headline('4 calls in flight', 1.4, { inFlight: 4 }),
  headline('8 calls in flight', 1.4, { inFlight: 8 }),
  headline('24 calls in flight', 3, { inFlight: 24 }),
  headline('rolling-day: reserve and commit', 1.5, { call: 'reserve' }, { trips: 2 }),
  headline('consume with an idempotency key', 2, { call: 'keyed' }),
  headline('ledger on, against the peer', 3.5, { ledger: true }, { on: 'ledger' }),
  headline('memory store', 1, { store: 'memory' }),
  headline('consume, many tenants', 4.5, {}),
  headline('consume, one hot tenant', 7, { tenants: 1 }),
  headline('attempt, three limits', 5.5, { ...three, call: 'attempt' }),
  headline('3-master Cluster', 2.5, {}, { on: 'cluster' }),
  ...lightSql,

  { name: 'consume, rolling-day with a full day', target: 4, load: { fullDay: true } },
  { name: 'consume, fixed-window', target: 4, load: fixed },
  { name: 'PostgreSQL, 10,000 tenants', target: 4, load: { store: 'database' }, on: 'postgres' },
  {
    name: 'PostgreSQL, one tenant',
    target: 20,
    load: { store: 'database', tenants: 1 },
    on: 'postgres',
  },

  { name: 'mode billing-period', target: 2, load: mode('billing-period') },
  { name: 'mode sliding-window', target: 2, load: mode('sliding-window', { window }) },
  { name: 'mode sliding-log', target: 2, load: mode('sliding-log', { window: 'hour' }) },
  { name: 'mode token-bucket', target: 2, load: mode('token-bucket', { window: 'day' }) },
  {
    name: 'mode leaky-bucket',
    target: 2,
    load: { ...mode('leaky-bucket', { window: 'day' }), call: 'attempt' },
  },
  { name: 'mode snapshot', target: 2, load: mode('snapshot') },
  {
    name: 'mode concurrency',
    target: 2,
    load: { ...mode('concurrency'), call: 'reserve' },
    trips: 2,
  },
  { name: 'snapshot() of three quotas', target: 2, load: { ...three, call: 'snapshot' } },

  crowded('open holds', { call: 'reserve' }),
  crowded('idempotency keys', { call: 'replay' }),
  crowded('users of one tenant', { call: 'perUser', quotas: { api: { per: 'user' } } }),
  {
    name: 'ledger on, against off',
    target: 0.8,
    load: { ledger: true },
    against: {},
    on: 'ledger',
  },
  {
    name: 'overview fed, against not',
    target: 0.95,
    load: { limit: 10_000 },
    against: { limit: 10_000, watchlist: false },
  },

  priced('a pool', 0.5, {
    quotas: { api: { ...yearly, draws: { from: 'pool', cost: 3 } }, pool: yearly },
  }),
  priced('three prices by model, from a pool with rollover and lowBalance', 0.5, {
    quotas: {
      api: {
        ...yearly,
        dimensions: ['model'],
        draws: { from: 'pool', per: 1000, cost: 'by model' },
      },
      pool: { ...rollover, lowBalance: [1000] },
    },
    call: 'byModel',
    usedBefore: 1,
  }),
  priced(
    'two dimensions',
    0.7,
    { quotas: { api: { dimensions: ['model', 'region'] } }, call: 'byModelAndRegion' },
    {}
  ),
  priced('rollover being spent', 0.9, { quotas: { api: rollover }, usedBefore: 1 }),
  priced('rollover used up', 0.9, { quotas: { api: rollover }, usedBefore: PLENTY - 1 }),
  priced('10,000 stored overrides', 0.9, { quotas: { api: yearly }, overridden: true }),

  { name: '4,096 in flight', load: { inFlight: 4096 } },
  { name: 'skewed tenants', load: { skewed: true } },
  { name: '50 quotas in the plan', load: { quotas: fifty, charged: 1 } },
  { name: 'ids of 1,000 characters', load: { idLength: 1000 } },
  { name: '1 ms of network delay', load: {}, on: 'delayed' },
  { name: '1,000,000 tenants', load: { tenants: 1_000_000 } },
  {
    name: '1,000,000 tenants, against 100,000',
    target: 1 / 1.2,
    load: { tenants: 1_000_000 },
    against: { tenants: 100_000 },
  },
]

type Route = Pick<Row, 'name' | 'headline' | 'target'> & {
  names: string[]
  against: 'limiter' | 'bare'
  limit?: number
  /** Ours is then the AI route of `http_worker.ts`, with the ledger on. */
  ai?: true
}

const one = { names: ['a'], against: 'limiter' } as const satisfies Partial<Route>
const stacked = { names: ['a', 'b', 'c'], against: 'limiter' } as const satisfies Partial<Route>

export const ROUTES: Route[] = [
  { name: 'HTTP, one limit', headline: true, target: 3, ...one },
  { name: 'HTTP, one limit, against the bare route', target: 0.9, ...one, against: 'bare' },
  { name: 'HTTP, three limits', target: 4.5, ...stacked },
  { name: 'HTTP, a flood of refusals', headline: true, target: 2.5, ...one, limit: 1 },
  { name: 'HTTP, a whole AI route', headline: true, ...stacked, ai: true },
]
