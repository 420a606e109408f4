// Measures pending usage: node --import=@poppinss/ts-exec tests/outages/backlog.ts
import { mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { RedisStore } from '../../src/stores/redis/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { eventually, startRedis } from '../helpers/servers.js'

const [CHARGES, TENANTS, AT_ONCE] = [1_000_000, 10_000, 1000]

function bytesIn(folder: string) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, `${name}`))
  return paths.reduce((bytes, path) => bytes + statSync(path).size, 0)
}

async function measure(mode: object, hours: number) {
  const redis = await startRedis()
  let time = Date.parse('2030-05-10T00:00:00Z')
  const folder = mkdtempSync(join(tmpdir(), 'quotas-'))
  const { quotas, components, logs } = createHarness(
    await RedisStore.create(redis.config),
    {
      plans: { defaultPlan: 'free', definitions: { free: { limits: { api: Infinity } } } },
      quotas: { api: mode as never },
      clock: hours ? { now: () => time } : undefined,
    },
    undefined,
    folder
  )
  components.reporter.emit = () => {}
  await redis.kill()

  for (let done = 0; done < CHARGES; done += AT_ONCE) {
    time += (hours * 3_600_000 * AT_ONCE) / CHARGES
    await Promise.all(
      Array.from({ length: AT_ONCE }, (_, index) =>
        quotas.consume({ id: (done + index) % TENANTS }, 'api')
      )
    )
  }
  await components.outageLog.save()
  const savedMegabytes = bytesIn(folder) / 1e6

  await redis.start()
  const started = performance.now()
  await eventually(() => components.outageLog.downSince === undefined, 600_000)
  const replaySeconds = (performance.now() - started) / 1000
  let amount = 0
  for (let id = 0; id < TENANTS; id++) amount += await quotas.getUsage({ id }, 'api')
  await components.close()
  await redis.stop()
  rmSync(folder, { recursive: true })

  const reported = logs.at(-1)!.fields.amount
  // After a longer outage, a rolling day has let the first charges go.
  if (reported !== CHARGES || (hours === 0 && amount !== CHARGES)) process.exitCode = 1
  return {
    mode: Object.values(mode).join(' '),
    outage: hours ? `${hours} h, moved clock` : 'real time',
    savedMegabytes: Number(savedMegabytes.toFixed(1)),
    used: amount,
    reported,
    replaySeconds: Number(replaySeconds.toFixed(1)),
  }
}

const rows = []
for (const mode of [{ mode: 'rolling-day' }, { mode: 'fixed-window', window: 'month' }]) {
  for (const hours of [0, 48]) rows.push(await measure(mode, hours))
}
console.table(rows)
