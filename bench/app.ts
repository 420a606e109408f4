import { IgnitorFactory } from '@adonisjs/core/factories'
import { defineConfig, stores } from 'adonisjs-tenant-quotas'

/** No run gets near it. */
export const PLENTY = 1_000_000_000

export const MODELS = ['small', 'medium', 'large']
const PRICES: Record<string, number> = { small: 300, medium: 1500, large: 7000 }

/** A setup goes to its process as JSON, so `'by model'` stands for a price function. */
function withPrices({ draws, ...quota }: any) {
  if (!draws) return quota
  const byModel = ({ dimensions }: any) => PRICES[dimensions.model]
  return { ...quota, draws: { ...draws, cost: draws.cost === 'by model' ? byModel : draws.cost } }
}

export type Servers = { redis?: any; sql?: any }

export type Setup = Servers & {
  store?: 'redis' | 'database' | 'memory'
  quotas?: Record<string, object>
  limit?: number
  ledger?: boolean
}

/** Default settings, and a plan that has to be awaited. */
export function quotaConfig(
  { store = 'redis', quotas = { api: {} }, limit = PLENTY, ledger }: Setup,
  more = {}
) {
  const limits = Object.fromEntries(
    Object.entries<any>(quotas).map(([name, { mode, draws }]) => [
      name,
      /bucket/.test(mode) ? { rate: 1, burst: limit } : draws ? 0 : limit,
    ])
  )
  return defineConfig({
    store: stores[store](),
    plans: {
      defaultPlan: 'free',
      definitions: { free: { limits }, pro: { limits } },
      getPlan: async (tenant) => tenant.plan,
      getBillingPeriod: (tenant) => tenant.period,
    },
    quotas: Object.fromEntries(
      Object.entries(quotas).map(([name, one]) => [name, withPrices(one)])
    ),
    subjects: { user: () => null },
    ledger: ledger ? {} : undefined,
    ...more,
  })
}

export async function boot(
  { redis, sql }: Servers,
  config: object,
  providers: (() => Promise<any>)[]
) {
  const app = new IgnitorFactory()
    .withCoreConfig()
    .withCoreProviders()
    .merge({
      rcFileContents: { providers: [() => import('@adonisjs/redis/redis_provider'), ...providers] },
      config: {
        redis: { connection: 'main', connections: { main: redis } },
        database: sql && { connection: 'main', connections: { main: sql } },
        logger: { default: 'app', loggers: { app: { enabled: true, level: 'error' } } },
        ...config,
      },
    })
    .create(new URL('./', import.meta.url))
    .createApp('web')
  await app.init()
  await app.boot()
  return app
}

/** Writes the ledger's backlog, so that it does not take the cores in another contender's turn. */
export async function flushLedger(app: Awaited<ReturnType<typeof boot>>) {
  const { Runtime } = await import('../build/src/service/runtime.js')
  await (await app.container.make(Runtime)).real.ledger?.flush()
}

export const quotasProvider = () => import('adonisjs-tenant-quotas/quotas_provider')
