// How long `forget` blocks Redis among 1,000,000 other tenants, by the server's slow log.
import { Redis } from 'ioredis'
import { SHARD_TAGS, shardFor } from '../src/core/keys.js'
import { migrate } from '../tests/helpers/migrate.js'
import { HOST, startRedis, startSqlite } from '../tests/helpers/servers.js'
import { open } from '../tests/ledger/setup.js'

const OTHERS = 1_000_000
const OWN_KEYS = 5000

const redis = await startRedis(['--slowlog-log-slower-than', '200', '--slowlog-max-len', '100000'])
const file = await startSqlite()
await migrate(file.config)
const { quotas, ledger, components } = await open({ store: redis.config, sql: file.config })

const tenant = { id: 'erased' }
for (let from = 0; from < OWN_KEYS; from += 250) {
  const calls = Array.from({ length: 250 }, (_, index) =>
    quotas.track(tenant, 'tokens', 1, { idempotencyKey: `job-${from + index}` })
  )
  await Promise.all(calls)
}
await ledger.flush()

// The others get copies of a real counter. They are not in the ledger, which Redis does not wait for.
const client = new Redis(redis.port, HOST)
const keyOf = (id: string) => `quotas:2:${SHARD_TAGS[shardFor(id)]}cp:tokens:${id}`
const counter = (await client.getBuffer(keyOf(tenant.id)))!
for (let from = 0; from < OTHERS; from += 5000) {
  const keys = Array.from({ length: 5000 }, (_, index) => keyOf(`tenant-${from + index}`))
  await client.mset(new Map(keys.map((key) => [key, counter])))
}

await client.slowlog('RESET')
const startedAt = performance.now()
await quotas.forget(tenant, { force: true })
const seconds = (performance.now() - startedAt) / 1000
const log = (await client.slowlog('GET', -1)) as [number, number, number, string[]][]
const scripts = log.filter(([, , , [name]]) => /^eval/i.test(name)).sort((a, b) => b[2] - a[2])
const ms = (share: number) => (scripts[Math.floor(share * scripts.length)][2] / 1000).toFixed(1)

console.log(
  `Erased ${OWN_KEYS} keys in ${seconds.toFixed(1)} s. Keys left: ${await client.dbsize()}`
)
console.log(
  `${scripts.length} scripts took over 0.2 ms. Median ${ms(0.5)}, p99 ${ms(0.01)}, longest ${ms(0)} ms`
)
console.log(`Over 10 ms: ${scripts.filter(([, , micros]) => micros > 10_000).length}`)

client.disconnect()
await components.close()
await Promise.all([redis.stop(), file.stop()])
