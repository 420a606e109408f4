// An app with one route, behind this package, @adonisjs/limiter or nothing.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { ExceptionHandler, type HttpContext } from '@adonisjs/core/http'
import { defineConfig as defineLimiter, stores as limiterStores } from '@adonisjs/limiter'
import { enforceQuota, reserveQuota } from 'adonisjs-tenant-quotas/middleware'
import { QuotaService } from 'adonisjs-tenant-quotas/services'
import { MODELS, PLENTY, boot, flushLedger, quotaConfig, quotasProvider } from './app.js'
import { given, serve } from './child.js'

const { guard, names, limit = PLENTY, redis, sql, pipelined, blocksInMemory } = given()
const idOf = ({ request }: HttpContext) => request.header('x-api-key')!

async function withQuotas() {
  const quotas = Object.fromEntries(names.map((name: string) => [name, {}]))
  const tenants = { resolve: (ctx: HttpContext) => ({ id: idOf(ctx), plan: 'pro' }) }
  const app = await boot({ redis }, { multitenancy: quotaConfig({ quotas, limit }, { tenants }) }, [
    quotasProvider,
  ])
  const service = await app.container.make(QuotaService)
  return {
    app,
    middleware: [enforceQuota(names)],
    count: (id: string) => service.getUsage({ id }, names[0]),
  }
}

const TOKENS = 700

/** A rate limit, a slot, and a hold on tokens that a pool pays for at each model's price. */
async function withAiQuotas() {
  const quotas = {
    requests: { mode: 'sliding-window', window: 'minute' },
    slots: { mode: 'concurrency' },
    tokens: {
      mode: 'fixed-window',
      window: 'year',
      dimensions: ['model'],
      draws: { from: 'pool', per: 1000, cost: 'by model' },
    },
    pool: { mode: 'fixed-window', window: 'year' },
  }
  const tenants = { resolve: (ctx: HttpContext) => ({ id: idOf(ctx), plan: 'pro' }) }
  const multitenancy = quotaConfig({ quotas, ledger: true }, { tenants })
  const app = await boot({ redis, sql }, { multitenancy }, [quotasProvider])
  const service = await app.container.make(QuotaService)
  let serial = 0
  const dimensions = () => ({ model: MODELS[serial++ % 3] })
  return {
    app,
    middleware: [
      enforceQuota(['requests', 'slots']),
      reserveQuota('tokens', { amount: 4000, actual: () => TOKENS, dimensions }),
    ],
    count: async (id: string) => (await service.getUsage({ id }, 'tokens')) / TOKENS,
  }
}

async function withLimiter() {
  const blocking = blocksInMemory ? { inMemoryBlockOnConsumed: limit + 1 } : {}
  const config = defineLimiter({
    default: 'redis',
    stores: { redis: limiterStores.redis(blocking) },
  })
  const app = await boot(
    { redis: { ...redis, enableAutoPipelining: !!pipelined } },
    { limiter: config },
    [() => import('@adonisjs/limiter/limiter_provider')]
  )
  const limiter = await app.container.make('limiter.manager')
  const terms = { requests: limit, duration: 86_400 }
  return {
    app,
    middleware: names.map((name: string) =>
      limiter.define(name, (ctx) => limiter.allowRequests(limit).every(86_400).usingKey(idOf(ctx)))
    ),
    count: async (id: string) =>
      Math.min(limit, (await limiter.use(terms).get(`${names[0]}_${id}`))?.consumed ?? 0),
  }
}

const bare = async () => ({ app: await boot({ redis }, {}, []), middleware: [], count: undefined })
const guards = { ours: withQuotas, ai: withAiQuotas, limiter: withLimiter, bare }
const { app, middleware, count } = await guards[guard as 'bare']()

const server = await app.container.make('server')
server.errorHandler(async () => ({
  default: class extends ExceptionHandler {
    debug = false
    ignoreStatuses = [429]
  },
}))
server
  .getRouter()
  .get('/', async () => ({ hello: 'world' }))
  .use(middleware)
await server.boot()
const http = createServer(server.handle.bind(server)).listen(0, '127.0.0.1')
await once(http, 'listening')

serve(
  {
    async flush() {
      const startedAt = performance.now()
      await flushLedger(app)
      return performance.now() - startedAt
    },
    async total(ids: string[]) {
      if (!count) return -1
      const counts: number[] = await Promise.all(ids.map(count))
      return counts.reduce((sum, used) => sum + used)
    },
  },
  http.address()
)
