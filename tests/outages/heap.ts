// Measures the outage buffer: node --expose-gc --import=@poppinss/ts-exec tests/outages/heap.ts
import { RedisStore } from '../../src/stores/redis/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { eventually, startRedis } from '../helpers/servers.js'

const [CHARGES, TENANTS, AT_ONCE] = [1_000_000, 10_000, 1000]
const MOST_MEGABYTES = 20

function heap() {
  gc!()
  return process.memoryUsage().heapUsed
}

async function measure(mode: object, hours: number) {
  const redis = await startRedis()
  let time = Date.parse('2030-05-10T00:00:00Z')
  const { quotas, components, logs } = createHarness(await RedisStore.create(redis.config), {
    plans: { defaultPlan: 'free', definitions: { free: { limits: { api: Infinity } } } },
    quotas: { api: mode as never },
    clock: hours ? { now: () => time } : undefined,
  })
  components.reporter.emit = () => {}
  await redis.kill()
  const before = heap()

  for (let done = 0; done < CHARGES; done += AT_ONCE) {
    time += (hours * 3_600_000 * AT_ONCE) / CHARGES
    await Promise.all(
      Array.from({ length: AT_ONCE }, (_, index) =>
        quotas.consume({ id: (done + index) % TENANTS }, 'api')
      )
    )
  }
  const megabytes = (heap() - before) / 1e6

  await redis.start()
  const started = performance.now()
  await eventually(() => components.outageLog.downSince === undefined, 120_000)
  const replaySeconds = (performance.now() - started) / 1000
  await components.close()
  await redis.stop()

  const { amount } = logs.at(-1)!.fields
  if (megabytes >= MOST_MEGABYTES || amount !== CHARGES) process.exitCode = 1
  return {
    mode: Object.values(mode).join(' '),
    outage: hours ? `${hours} h, moved clock` : 'real time',
    megabytes: Number(megabytes.toFixed(1)),
    replayed: amount,
    replaySeconds: Number(replaySeconds.toFixed(1)),
  }
}

const rows = []
for (const mode of [{ mode: 'rolling-day' }, { mode: 'fixed-window', window: 'month' }]) {
  for (const hours of [0, 1, 48]) rows.push(await measure(mode, hours))
}
console.table(rows)
