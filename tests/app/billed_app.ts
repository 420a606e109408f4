import { getActiveTestOrFail } from '@japa/runner'
import { migrate } from '../helpers/migrate.js'
import type { startPostgres } from '../helpers/servers.js'
import { bootAce } from './ace.js'

export const acme = { id: 'acme' }
export const DAY = 86_400_000

const PRICES: Record<string, number> = { small: 1, large: 10 }

/** A monthly quota, and a pool with rollover that a quota with dimensions draws on. */
const BILLED = {
  tenants: { find: (id: string) => ({ id, name: id === 'acme' ? 'Acme Ltd' : undefined }) },
  plans: {
    defaultPlan: 'pro',
    definitions: { pro: { limits: { calls: 100, pool: 1000, seats: 5 } } },
  },
  quotas: {
    calls: { mode: 'billing-period', label: 'API calls', timeZone: 'Europe/Paris' },
    pool: { mode: 'billing-period', rollover: { periods: 1 } },
    tokens: {
      mode: 'billing-period',
      dimensions: ['model'],
      draws: { from: 'pool', cost: ({ dimensions }: any) => PRICES[dimensions.model] },
    },
    seats: { mode: 'snapshot' },
    perUser: { mode: 'fixed-window', window: 'hour', per: 'user', limit: 2 },
  },
}

type Sql = { config: object } & Pick<Awaited<ReturnType<typeof startPostgres>>, 'stop'>

/** `start` starts the ledger's database. Without it, the ledger is off. */
export async function bootBilled(
  start?: () => Promise<Sql>,
  { multitenancy, providers = [], config, ...rest }: Parameters<typeof bootAce>[0] = {}
) {
  const sql = await start?.()
  if (sql) {
    getActiveTestOrFail().cleanup(async () => void (await sql.stop()))
    await migrate(sql.config)
  }
  return bootAce({
    ...rest,
    multitenancy: { ...BILLED, ...(sql && { ledger: { flushEvery: 50 } }), ...multitenancy },
    providers: sql ? [...providers, () => import('@adonisjs/lucid/database_provider')] : providers,
    config: {
      ...config,
      ...(sql && { database: { connection: 'main', connections: { main: sql.config } } }),
    },
  })
}
