import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { IgnitorFactory } from '@adonisjs/core/factories'
import { ExceptionHandler, type Router } from '@adonisjs/core/http'
import type { ApplicationService } from '@adonisjs/core/types'
import { ApiClient } from '@japa/api-client'
import { getActiveTestOrFail } from '@japa/runner'
import { QuotaService } from 'adonisjs-tenant-quotas/services'
import { HOST } from '../helpers/servers.js'
import { freshTmp } from '../helpers/tmp.js'

type Options = {
  /** More config files, by name. */
  config?: Record<string, unknown>
  providers?: (() => Promise<any>)[]
  routes?: (router: Router, app: ApplicationService) => unknown
}

export async function createApp(
  environment: 'web' | 'console',
  multitenancy: unknown,
  { config, providers = [] }: Options
) {
  const logs: any[] = []
  const destination = { write: (line: string) => void logs.push(JSON.parse(line)) }
  const app = new IgnitorFactory()
    .withCoreConfig()
    .withCoreProviders()
    .merge({
      rcFileContents: {
        directories: { tmp: freshTmp() },
        providers: [...providers, () => import('adonisjs-tenant-quotas/quotas_provider')],
      },
      config: {
        multitenancy,
        logger: { default: 'app', loggers: { app: { enabled: true, level: 'info', destination } } },
        ...config,
      },
    })
    .create(new URL('./', import.meta.url))
    .createApp(environment)
  await app.init()
  await app.boot()
  return { app, logs }
}

/** Boots a real app on the built package, serves it on a free port, and ends it with the test. */
export async function bootApp(multitenancy: unknown, { routes, ...options }: Options = {}) {
  const { app, logs } = await createApp('web', multitenancy, options)
  const server = await app.container.make('server')
  const router = await app.container.make('router')
  server.errorHandler(async () => ({
    default: class extends ExceptionHandler {
      debug = false
    },
  }))
  router.use([() => import('@adonisjs/core/bodyparser_middleware')])
  await app.start(async () => {
    await routes?.(router, app)
    await server.boot()
  })

  const http = createServer(server.handle.bind(server)).listen(0, HOST)
  await once(http, 'listening')
  const test = getActiveTestOrFail()
  test.cleanup(async () => {
    http.close().closeAllConnections()
    await app.terminate()
  })

  const url = `http://${HOST}:${(http.address() as AddressInfo).port}`
  return {
    app,
    router,
    url,
    logs,
    client: new ApiClient(url, test.context.assert),
    quotas: await app.container.make(QuotaService),
  }
}
