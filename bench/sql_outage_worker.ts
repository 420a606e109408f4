// Keeps 50,000 tenants busy for 72 hours of a moved clock while SQL is away, and then brings it back.
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import { HOUR } from '../src/core/windows/duration.js'
import { migrate } from '../tests/helpers/migrate.js'
import { startProxy } from '../tests/helpers/proxy.js'
import { eventually, startPostgres, startRedis } from '../tests/helpers/servers.js'
import { newTenant, open, through, withKnex } from '../tests/ledger/setup.js'

const [TENANTS, HOURS, CALLS_PER_HOUR, AT_ONCE] = [50_000, 72, 100_000, 250]

const [redis, postgres] = [await startRedis(), await startPostgres([])]
await migrate(postgres.config)
const proxy = await startProxy(postgres.port)
const { quotas, ledger, clock, components, events } = await open({
  store: redis.config,
  sql: through(proxy, postgres.config),
  // Over ten ticks to the hour.
  ledger: { flushEvery: 50 },
  resilience: { timeout: 500 },
  quotas: { calls: { mode: 'billing-period', limit: Infinity } },
})
const tenants = Array.from({ length: TENANTS }, () => newTenant())
await quotas.track(tenants[0], 'calls', 0)
await ledger.flush()
await redis.call('config', 'set', 'slowlog-log-slower-than', 2000, 'slowlog-max-len', 100_000)
proxy.cut()

const delays = monitorEventLoopDelay({ resolution: 5 })
let heap = 0
const timer = setInterval(() => (heap = Math.max(heap, process.memoryUsage().heapUsed)), 50)
const field = async (name: string) =>
  Number(new RegExp(`${name}:(\\d+)`).exec(await redis.call('info', 'memory'))![1])

async function watch(work: () => Promise<unknown>) {
  const startedAt = performance.now()
  await redis.call('slowlog', 'reset')
  delays.reset()
  delays.enable()
  heap = 0
  await work()
  const slow: number[][] = await redis.call('slowlog', 'get', -1)
  return {
    seconds: Math.round((performance.now() - startedAt) / 1000),
    longestStallMs: Math.round(delays.max / 1e6),
    longestScriptMs: Math.round(Math.max(2000, ...slow.map((entry) => entry[2])) / 1000),
    heapMb: Math.round(heap / 1e6),
    redisMb: Math.round((await field('used_memory')) / 1e6),
  }
}

async function day() {
  for (let call = 0; call < 24 * CALLS_PER_HOUR; call += AT_ONCE) {
    const some = tenants.slice(call % TENANTS, (call % TENANTS) + AT_ONCE)
    await Promise.all(some.map((tenant) => quotas.track(tenant, 'calls')))
    clock.time += (HOUR * AT_ONCE) / CALLS_PER_HOUR
  }
}

const figures: Record<string, unknown> = {}
for (let count = 1; count <= HOURS / 24; count++) figures[`day ${count}`] = await watch(day)
await sleep(500)
proxy.heal()
figures.recovery = await watch(() => eventually(() => ledger.flush(), 900_000))
clearInterval(timer)

const [{ sum }] = await withKnex(postgres.config, (db) => db('quota_usage').sum('amount'))
figures.unitsOff = Number(sum) - HOURS * CALLS_PER_HOUR
figures.degradedCalls = events.filter((event) => 'policy' in event).length
await components.close()
await Promise.all([proxy.stop(), redis.stop(), postgres.stop()])
console.log(JSON.stringify(figures))
