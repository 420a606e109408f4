import { IgnitorFactory } from '@adonisjs/core/factories'
import { QuotaService } from '../../src/service/quota_service.js'
import { freshTmp } from '../helpers/tmp.js'
import { STOCK } from './stock.js'

/** A real app in this process, which writes its log to `onLog`. `tmp` is an absolute path. */
export async function startApp(
  { redis, database, multitenancy, tmp = freshTmp() }: Record<string, any>,
  onLog: (line: any) => void
) {
  const destination = { write: (line: string) => onLog(JSON.parse(line)) }
  const main = 'clusters' in redis ? redis : { ...STOCK, ...redis }
  const app = new IgnitorFactory()
    .withCoreConfig()
    .withCoreProviders()
    .merge({
      rcFileContents: {
        directories: { tmp },
        providers: [
          () => import('@adonisjs/redis/redis_provider'),
          ...(database ? [() => import('@adonisjs/lucid/database_provider')] : []),
          () => import('../../providers/quotas_provider.js'),
        ],
      },
      config: {
        multitenancy,
        redis: { connection: 'main', connections: { main } },
        database: { connection: 'main', connections: { main: database } },
        logger: { default: 'app', loggers: { app: { enabled: true, level: 'info', destination } } },
      },
    })
    .create(new URL('./', import.meta.url))
    .createApp('console')
  await app.init()
  await app.boot()
  await app.start(() => {})
  app.listen('SIGTERM', () => app.terminate())
  return { app, quotas: (await app.container.make(QuotaService)) as any }
}
