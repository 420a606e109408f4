// A second process of the app in admin_app.ts. It makes the calls that it is given, and ends.
import { stores } from 'adonisjs-tenant-quotas'
import { QuotaService } from 'adonisjs-tenant-quotas/services'
import { START, quotasConfig } from './admin_app.js'
import { createApp } from './boot.js'

const { config, calls } = JSON.parse(process.argv[2])
const { app } = await createApp(
  'web',
  { ...quotasConfig({ time: START }), store: stores.redis() },
  { config, providers: [() => import('@adonisjs/redis/redis_provider')] }
)
await app.start(() => {})
const quotas = await app.container.make(QuotaService)
for (const [id, charges] of calls) await quotas.attempt({ id }, charges)
await app.terminate()
