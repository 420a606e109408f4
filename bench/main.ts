// npm run bench [-- part of a row's name ...]
// `headline` stands for the main rows. BENCH_ROUNDS, BENCH_TURN_MS and BENCH_MS shorten a run.
// With BENCH_AGAINST set to another built checkout, that takes the place of the peer.
import { cpus } from 'node:os'
import { startRedis } from '../tests/helpers/servers.js'
import { ARRIVALS, printArrivals } from './arrivals.js'
import { ROUNDS, TURN, compareRoutes, compareServices } from './compare.js'
import { EXTRAS } from './extras.js'
import { LIMITS, printLimits } from './limits.js'
import { ROUTES, ROWS } from './rows.js'
import { startServers } from './servers.js'

const checkout = process.env.BENCH_AGAINST
const filters = process.argv.slice(2)
const wanted = ({ name, headline }: { name: string; headline?: boolean }) =>
  filters.length === 0 ||
  filters.some((part) => name.includes(part) || (headline && part === 'headline'))
// A turn has to take in the ledger's flushes.
const LEDGER_TURN = Number(process.env.BENCH_MS ?? 10_000)
const whole = (value: number) => Math.round(value).toLocaleString('en-US')

function print(
  name: string,
  target: number | undefined,
  { ours, other }: any,
  ratio: number,
  note: string
) {
  const verdict =
    target && !checkout ? `${+target.toFixed(2)}× ${ratio >= target ? 'met' : 'missed'}` : ''
  console.log(
    `| ${[name, whole(ours.perSecond), whole(other.perSecond), `${ratio.toFixed(2)}×`, verdict, note].join(' | ')} |`
  )
}

const probe = await startRedis()
const [, version] = /redis_version:(\S+)/.exec(await probe.call('info', 'server'))!
await probe.stop()
console.log(
  `${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}, Redis ${version}`
)
console.log(
  `${ROUNDS} rounds after a warm-up. A turn takes ${TURN} ms, ${1.5 * TURN} over HTTP, and ${LEDGER_TURN} with the ledger on.\n`
)
console.log(
  '| Work | Ours, per second | The other | Ratio | Target | Note |\n' + '| --- '.repeat(6) + '|'
)

for (const { name, target, load, against, on, trips = 1 } of ROWS.filter(wanted)) {
  const { config, redisMicros, stop } = await startServers(on)
  const settings = load.store ? (['default'] as const) : (['default', 'auto-pipelined'] as const)
  const others = against ? [against] : settings.map((peer) => ({ ...load, peer, ledger: false }))
  const loads = [load, ...(checkout ? [{ ...load, checkout }] : others)]
  const timing = on === 'ledger' ? { duration: LEDGER_TURN } : {}
  // Two contenders must not share a journal.
  const apart = loads[1].ledger ? await startServers(on) : undefined
  const result = await compareServices(
    loads.map((one, index) => ({ ...one, ...(apart && index > 0 ? apart.config : config) })),
    {
      ...timing,
      redisMicros: (index) => (apart && index > 0 ? apart.redisMicros() : redisMicros()),
    }
  )
  const micros = (key: string) =>
    `${result.ours[key].toFixed(1)} against ${result.other[key].toFixed(1)}`
  const note = `µs of CPU a call: Node ${micros('nodeMicros')}${load.store ? '' : `, Redis ${micros('redisMicros')}`}`
  const dip = load.ledger
    ? `. Slowest half second: ${whole(100 * result.ours.slowest)}% of the median`
    : ''
  print(name, target, result, result.ratio * (checkout ? 1 : trips), note + dip)
  await Promise.all([stop(), apart?.stop()])
}

for (const { name, target, against, ai, ...route } of ROUTES.filter(wanted)) {
  const { config, stop } = await startServers(ai && 'ledger')
  const variants: object[] = against === 'bare' ? [{}] : [{}, { pipelined: true }]
  if (route.limit) variants.push({ pipelined: true, blocksInMemory: true })
  const others = variants.map((one) => ({ ...one, guard: against }))
  const ours = ai ? { guard: 'ai', ledger: true } : { guard: 'ours' }
  const setups = [ours, ...(checkout ? [{ ...ours, checkout }] : others)]
  const result = await compareRoutes(
    setups.map((one) => ({ ...one, ...route, ...config })),
    route.limit ? 100 : 10_000
  )
  print(
    name,
    target,
    result,
    result.ratio,
    `p99 ${result.ours.p99.toFixed(1)} ms against ${result.other.p99.toFixed(1)}`
  )
  await stop()
}

if (wanted(ARRIVALS)) await printArrivals(checkout)

// Filling the store takes minutes, so these run only when asked for.
if (filters.length > 0) await printLimits(LIMITS.filter(wanted))

for (const extra of EXTRAS.filter((one) => wanted(one) && (filters.length > 0 || !one.slow))) {
  console.log(`\n${extra.name}: ${await extra.measure()}`)
}
