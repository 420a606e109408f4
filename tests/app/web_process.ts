// A web process that handles a failed start as `bin/server.ts` does.
import { IgnitorFactory } from '@adonisjs/core/factories'
import { stores } from 'adonisjs-tenant-quotas'

const { redis, mode } = JSON.parse(process.argv[2])
const app = new IgnitorFactory()
  .withCoreConfig()
  .withCoreProviders()
  .merge({
    rcFileContents: {
      providers: [
        () => import('@adonisjs/redis/redis_provider'),
        () => import('adonisjs-tenant-quotas/quotas_provider'),
      ],
    },
    config: {
      redis: { connection: 'main', connections: { main: redis } },
      multitenancy: {
        store: stores.redis(),
        plans: { defaultPlan: 'free', definitions: { free: { limits: { calls: 1 } } } },
      },
    },
  })
  .create(new URL('./', import.meta.url))
  .createApp(mode === 'console' ? 'console' : 'web')

try {
  if (mode === 'warmup') app.setMode('warmup')
  await app.init()
  await app.boot()
  await (mode === 'warmup' ? app.warmUp() : app.start(() => {}))
  console.log('started')
  await app.terminate()
} catch (error) {
  process.exitCode = 1
  console.error(error)
}
