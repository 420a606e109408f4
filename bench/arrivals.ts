// Requests that come at random times, at a fixed rate, to 8 processes that share one Redis.
import { once } from 'node:events'
import { connect } from 'node:net'
import { sharedNow } from './arrival_listener.js'
import { TURN, alternate, medians, startWorker, type Result } from './compare.js'
import { startServers } from './servers.js'
import type { Load } from './service_worker.js'

export const ARRIVALS = { name: 'random arrivals', headline: true }

const PROCESSES = 8
const TENANTS_EACH = 1250
const RATES = [5000, 20_000]
/** The turns alone give a process too few calls for V8 to optimise its code. */
const WARM_UP_CALLS = 15_000

async function startProcess(load: Load) {
  const worker = await startWorker({ ...load, tenants: TENANTS_EACH, inFlight: 2 })
  await worker.ask('fill', WARM_UP_CALLS)
  const socket = connect({ port: await worker.ask('listen'), host: '127.0.0.1', noDelay: true })
  await once(socket, 'connect')
  return { worker, socket }
}

type Process = Awaited<ReturnType<typeof startProcess>>

/**
 * Returns how many requests each process got. It sleeps with `Atomics.wait`, because a timer would
 * bunch them into whole ms, and that would favour batching.
 */
function sendAtRandom(processes: Process[], rate: number) {
  const sent = processes.map(() => 0)
  const sleeper = new Int32Array(new SharedArrayBuffer(4))
  const until = sharedNow() + TURN
  for (
    let dueAt = sharedNow();
    dueAt < until;
    dueAt -= (Math.log(1 - Math.random()) * 1000) / rate
  ) {
    const early = dueAt - sharedNow()
    if (early > 0) Atomics.wait(sleeper, 0, 0, early)
    const index = Math.floor(Math.random() * processes.length)
    const request = Buffer.allocUnsafe(8)
    request.writeDoubleLE(dueAt)
    processes[index].socket.write(request)
    sent[index]++
  }
  return sent
}

async function turn(processes: Process[], rate: number, redisMicros: () => Promise<number>) {
  const before = await redisMicros()
  const sent = sendAtRandom(processes, rate)
  const answers = processes.map(({ worker }, index) => worker.ask('latencies', sent[index]))
  const latencies: number[] = (await Promise.all(answers)).flat().sort((a, b) => a - b)
  return {
    redisMicros: ((await redisMicros()) - before) / latencies.length,
    p50: latencies[latencies.length >> 1],
    p99: latencies[Math.floor(latencies.length * 0.99)],
  }
}

/** The peer's figure is that of its better setting, for each measure. */
export async function printArrivals(checkout: string | undefined) {
  const { config, redisMicros, stop } = await startServers(undefined)
  const others = checkout ? [{ checkout }] : [{ peer: 'default' }, { peer: 'auto-pipelined' }]
  const contenders: Process[][] = []
  for (const load of [{}, ...others]) {
    const starts = Array.from({ length: PROCESSES }, () => startProcess({ ...load, ...config }))
    contenders.push(await Promise.all(starts))
  }

  console.log(
    `\n| Random arrivals in ${PROCESSES} processes | Redis, µs of CPU a decision | p50, ms | p99, ms |`
  )
  console.log('| --- '.repeat(4) + '|')
  for (const rate of RATES) {
    const turns = contenders.map((processes) => () => turn(processes, rate, redisMicros))
    const [ours, ...theirs]: Result[] = (await alternate(turns)).map(medians)
    const cells = ['redisMicros', 'p50', 'p99'].map((key) => {
      const best = Math.min(...theirs.map((one) => one[key]))
      return `${ours[key].toFixed(2)} against ${best.toFixed(2)}`
    })
    console.log(`| ${rate.toLocaleString('en-US')} a second | ${cells.join(' | ')} |`)
  }

  for (const { worker, socket } of contenders.flat()) {
    socket.end()
    await worker.ask('verify').finally(worker.stop)
  }
  await stop()
}
