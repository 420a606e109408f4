import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { startRedis } from '../tests/helpers/servers.js'
import { startWorker } from './compare.js'
import { bytesPerDistinctUser } from './distinct_users.js'
import { ledgerScale } from './ledger_scale.js'
import { overview } from './overview.js'
import type { Load } from './service_worker.js'

type Redis = Awaited<ReturnType<typeof startRedis>>

async function withWorker<T>(
  load: Load,
  use: (worker: Awaited<ReturnType<typeof startWorker>>, redis: Redis) => Promise<T>
) {
  const redis = await startRedis(['--latency-tracking-info-percentiles', '99'])
  const worker = await startWorker({ ...load, redis: redis.config })
  try {
    return await use(worker, redis)
  } finally {
    await worker.stop()
    await redis.stop()
  }
}

/** What Redis gives back when the keys are flushed, so that its tables count and its scripts do not. */
function bytesPerCounter(load: Load) {
  const tenants = 50_000
  return withWorker({ ...load, tenants }, async (worker, redis) => {
    const used = async () =>
      Number(/used_memory:(\d+)/.exec(await redis.call('info', 'memory'))![1])
    await worker.ask('fill', tenants)
    const full = await used()
    await worker.ask('verify')
    await redis.call('flushdb', 'sync')
    return Math.round((full - (await used())) / tenants)
  })
}

/** Figures that are not a race. A slow one runs only when it is named. */
export const EXTRAS: { name: string; slow?: true; measure(): Promise<string> }[] = [
  {
    name: 'Redis bytes per counter',
    async measure() {
      const peer = await bytesPerCounter({ peer: 'default' })
      const fixed = await bytesPerCounter({
        quotas: { api: { mode: 'fixed-window', window: 'year' } },
      })
      const rolling = await bytesPerCounter({ fullDay: true })
      const times = (bytes: number) => `${bytes} (${(bytes / peer).toFixed(2)}×)`
      return `peer ${peer}, fixed-window ${times(fixed)}, a full rolling day ${times(rolling)}`
    },
  },
  { name: 'Redis bytes per distinct user', measure: bytesPerDistinctUser },
  {
    name: 'p99 of a script',
    measure: () =>
      withWorker({ fullDay: true }, async (worker, redis) => {
        await redis.call('config', 'resetstat')
        await worker.ask('run', 5000)
        return `${/evalsha:p99=(\d+)/.exec(await redis.call('info', 'latencystats'))![1]} µs`
      }),
  },
  { name: 'the overview with 100,000 tenants', measure: overview },
  {
    name: 'a ledger of 10,000,000 rows',
    slow: true,
    measure: async () =>
      JSON.stringify(await ledgerScale(), (_, value) =>
        typeof value === 'number' ? +value.toFixed(1) : value
      ),
  },
  {
    name: '72 hours without SQL',
    slow: true,
    async measure() {
      const worker = fileURLToPath(new URL('sql_outage_worker.ts', import.meta.url))
      const args = ['--max-old-space-size=256', '--import=@poppinss/ts-exec', worker]
      return (await promisify(execFile)(process.execPath, args)).stdout
    },
  },
  {
    name: 'heap over ten minutes',
    slow: true,
    measure: () =>
      withWorker({ tenants: 100_000 }, async (worker) => {
        const samples = []
        while (samples.length < 10) {
          await worker.ask('run', 60_000)
          samples.push(((await worker.ask('heap')) / 2 ** 20).toFixed(1))
        }
        await worker.ask('verify')
        return `${samples.join(', ')} MB`
      }),
  },
]
