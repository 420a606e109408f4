import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { multitenancyAdminRoutes } from 'adonisjs-tenant-quotas/admin'
import { QuotaService } from 'adonisjs-tenant-quotas/services'
import { HOST, startRedis } from '../tests/helpers/servers.js'
import { boot, quotaConfig, quotasProvider } from './app.js'
import { inParallel } from './callers.js'
import { median } from './compare.js'

const PAGES: [string, (data: any) => boolean][] = [
  ['/overview', (data) => data.nearest.data[0].meter.used === 1000 && data.refused.length > 0],
  ['/refusals?page=9', (data) => data.length === 20],
  ['/search?text=9999', (data) => data.length === 19],
  ['/subjects?per=ip&subject=10.0.0.1', (data) => data.counted],
]

/** The dashboard's lists over HTTP, with 100,000 tenants. A tenth are refused, and 300 addresses. */
export async function overview() {
  const redis = await startRedis(['--slowlog-log-slower-than', '0', '--slowlog-max-len', '10000'])
  const tenants = Array.from({ length: 100_000 }, (_, id) => ({ id: String(id) }))
  const search = async (text: string) => tenants.filter(({ id }) => id.includes(text))
  const find = async (id: string) => ({ id })
  const config = quotaConfig({ limit: 1000 }, { tenants: { find, search } })
  Object.assign(config.quotas, { login: { per: 'ip', tenantless: true, limit: 1 } })
  const app = await boot({ redis: redis.config }, { multitenancy: config }, [quotasProvider])
  const quotas = await app.container.make(QuotaService)
  await inParallel([...Array(100_000).keys()], (id) =>
    quotas.attempt({ id }, { api: 1 + (id % 1111) })
  )
  await inParallel([...Array(600).keys()], (call) => {
    const ip = `10.0.${(call % 300) >> 8}.${(call % 300) & 255}`
    return quotas.attempt(null, { login: 1 }, { subjects: { ip } })
  })

  const server = await app.container.make('server')
  multitenancyAdminRoutes({ middleware: [(_ctx, next) => next()] })
  await server.boot()
  const http = createServer(server.handle.bind(server)).listen(0, HOST)
  await once(http, 'listening')
  await redis.call('slowlog', 'reset')

  const url = `http://${HOST}:${(http.address() as AddressInfo).port}/admin/multitenancy`
  const figures = []
  for (const [path, isRight] of PAGES) {
    const times = []
    while (times.length < 30) {
      const startedAt = performance.now()
      const { data } = (await (await fetch(url + path)).json()) as { data: unknown }
      times.push(performance.now() - startedAt)
      if (!isRight(data)) throw new Error(`Wrong reply to ${path}`)
    }
    const [usual, most] = [median(times), Math.max(...times)].map((time) => time.toFixed(1))
    figures.push(`${path.split('?')[0]} median ${usual} ms, slowest ${most} ms`)
  }
  const slowest = Math.max(
    ...(await redis.call('slowlog', 'get', -1)).map((entry: number[]) => entry[2])
  )

  http.close()
  await app.terminate()
  await redis.stop()
  return `${figures.join('; ')}; longest Redis command ${slowest} µs`
}
