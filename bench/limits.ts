// What a call costs at each limit of size: against the same call on a small counter, and against a
// plain `consume` with as many in flight.
import { DatabaseStore } from '../src/stores/database/store.js'
import { RedisStore } from '../src/stores/redis/store.js'
import { migrate } from '../tests/helpers/migrate.js'
import {
  has,
  startMysql,
  startPostgres,
  startRedis,
  startSqlite,
} from '../tests/helpers/servers.js'
import { median } from './compare.js'
import { CASES, ROUNDS, type Case } from './limit_cases.js'
import { newTenants, openScene, range } from '../tests/stores/large_scene.js'

const PATIENT = { timeout: 60_000 }

const SERVERS = {
  redis: () => startRedis(['--slowlog-log-slower-than', '50', '--slowlog-max-len', '10000']),
  postgres: () => startPostgres([]),
  mysql: startMysql,
  sqlite: startSqlite,
}
const PROGRAMS: Record<string, string> = { postgres: 'initdb', mysql: 'mysqld' }

type Row = Case & { store: keyof typeof SERVERS }

function plainCase(inFlight: number): Omit<Case, 'name' | 'sizes'> {
  return {
    ...{ quotas: { plain: { limit: 1e9 } }, inFlight },
    async prepare({ quotas }) {
      const tenants = newTenants(inFlight)
      for (let count = 0; count < 200; count++)
        await Promise.all(tenants.map((tenant) => quotas.consume(tenant, 'plain')))
      return (index) => quotas.consume(tenants[index], 'plain')
    },
  }
}

/** The ms that the scripts have taken since the last look, at the longest. */
async function longestScript(redis: any): Promise<number> {
  const log: any[] = await redis.call('slowlog', 'get', -1)
  await redis.call('slowlog', 'reset')
  const scripts = log.filter((entry) => /^eval/i.test(entry[3][0]))
  return Math.max(0, ...scripts.map((entry) => entry[2] / 1000))
}

async function measure(row: Row): Promise<string[]> {
  const server: any = await SERVERS[row.store]()
  const isRedis = row.store === 'redis'
  if (!isRedis) await migrate(server.config)

  const contenders = []
  for (const [one, size] of [
    [plainCase(row.inFlight), 0],
    [row, row.sizes[0]],
    [row, row.sizes[1]],
  ] as const) {
    const store = isRedis
      ? await RedisStore.create(server.config, { ...PATIENT, prefix: `c${contenders.length}` })
      : new DatabaseStore(server.config, { ...PATIENT, now: () => 0 })
    const scene = openScene(store, one.quotas)
    const call = await one.prepare(scene, size)
    contenders.push({ scene, call, micros: [] as number[], scripts: [] as number[] })
  }

  if (isRedis) await longestScript(server)
  for (const round of range(ROUNDS)) {
    for (const { scene, call, micros, scripts } of contenders) {
      scene.clock.time++
      const startedAt = performance.now()
      await Promise.all(range(row.inFlight).map((index) => call(index, round)))
      micros.push((1000 * (performance.now() - startedAt)) / row.inFlight)
      if (isRedis) scripts.push(await longestScript(server))
    }
  }
  for (const { scene } of contenders) await scene.components.close()
  await server.stop()

  const [plain, small, large] = contenders.map(({ micros }) => median(micros))
  const [first, ...later] = contenders[2].scripts
  return [
    large.toFixed(1),
    row.sizes[0] < row.sizes[1] ? `${(large / small).toFixed(1)}×` : '',
    `${(large / plain / (row.worth ?? 1)).toFixed(1)}×`,
    isRedis ? [first, median(later), Math.max(...later)].map((ms) => ms.toFixed(1)).join(', ') : '',
  ]
}

export const LIMITS: Row[] = CASES.flatMap((one) =>
  (one.on ?? ['redis' as const])
    .filter((store) => !PROGRAMS[store] || has(PROGRAMS[store]))
    .map((store) => ({ ...one, store, name: `sizes, ${store}, ${one.name}` }))
)

export async function printLimits(rows: Row[]): Promise<void> {
  if (rows.length === 0) return
  const scripts = "A round's longest script in ms: the first, the median, the most"
  console.log(`\n| Work | µs a call | Against a small one | Against a plain charge | ${scripts} |`)
  console.log('| --- '.repeat(5) + '|')
  for (const row of rows) console.log(`| ${[row.name, ...(await measure(row))].join(' | ')} |`)
}
