import { test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { enforceQuota } from 'adonisjs-tenant-quotas/middleware'
import { startProxy } from '../helpers/proxy.js'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { bootApp } from './boot.js'
import { NOW, acme, ok } from './quota_app.js'

test('in an outage, a request past the limit gets a whole 429', async ({ assert, cleanup }) => {
  const redis = await startRedis()
  cleanup(() => redis.stop())
  const proxy = await startProxy(redis.port)
  cleanup(() => proxy.stop())
  const { url, quotas } = await bootApp(
    {
      store: stores.redis(),
      clock: { now: () => NOW },
      tenants: { resolve: () => acme },
      plans: { defaultPlan: 'free', definitions: { free: { limits: { api: 2 } } } },
      quotas: { api: { mode: 'fixed-window', window: 'minute' } },
    },
    {
      providers: [() => import('@adonisjs/redis/redis_provider')],
      config: { redis: { connection: 'main', connections: { main: proxy.config } } },
      routes: (router) => router.get('/', ok).use(enforceQuota('api')),
    }
  )
  const remaining = ({ status, headers }: Response) => [
    status,
    headers.get('x-ratelimit-remaining'),
  ]

  assert.deepEqual(remaining(await fetch(url)), [200, '1'])
  proxy.cut()
  assert.deepEqual(remaining(await fetch(url)), [200, null])
  const refused = await fetch(url)
  assert.deepEqual(remaining(refused), [429, '0'])
  assert.equal(refused.headers.get('retry-after'), '30')
  assert.containsSubset(await refused.json(), {
    errors: [{ code: 'E_TENANT_QUOTA_EXCEEDED', quota: 'api', limit: 2, used: 2, retryAfter: 30 }],
  })

  proxy.heal()
  assert.equal(await eventually(() => quotas.getUsage(acme, 'api')), 2)
})
  .timeout(60_000)
  .skip(!has('redis-server'))
