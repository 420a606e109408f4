// Makes calls as fast as it can when asked to, and checks the counts afterwards.
import { hash } from 'node:crypto'
import { listenForArrivals } from './arrival_listener.js'
import { inParallel, ours, prepare, theirs, type Tenant, type Work } from './callers.js'
import { given, serve } from './child.js'

export type Load = Work & {
  seed?: string
  startedAt?: number
  tenants?: number
  inFlight?: number
  idLength?: number
  skewed?: boolean
}

const load: Load = given()
const { tenants: size = 10_000, inFlight = 256, idLength = 36, startedAt = Date.now() } = load

// Ids have the form of a UUID, and come through JSON so that they are flat, as from a database.
const idOf = (index: number) =>
  hash('md5', `${load.seed} ${index}`)
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
    .padEnd(idLength, 'x')
const ids: string[] = JSON.parse(JSON.stringify([...Array(size).keys()].map(idOf)))
const tenants = ids.map((id, index): Tenant => {
  const period = { anchor: new Date(startedAt - 86_400_000 - index * 997), every: 'month' }
  return { id, plan: index % 2 ? 'pro' : 'free', period }
})
const made = new Uint32Array(size)
const caller = await (load.peer ? theirs(load) : ours(load))

let turn = 0
function nextIndex() {
  // Skewed: the busiest 1% of tenants make half of the calls.
  return load.skewed ? Math.floor(size ** Math.random()) - 1 : (turn = (turn + 7919) % size)
}

const SLICE = 500

/** The calls of the slowest whole slice of a run, as a share of the median slice's. */
function slowestShare(slices: number[]) {
  const sorted = Array.from(slices.slice(0, -1), (calls) => calls ?? 0).sort((a, b) => a - b)
  return sorted[0] / sorted[sorted.length >> 1] || 0
}

async function run(stop: () => boolean) {
  let [calls, done] = [0, false]
  const [began, cpu] = [performance.now(), process.cpuUsage()]
  const slices: number[] = []
  const worker = async () => {
    while (!done) {
      const index = nextIndex()
      made[index]++
      if (++calls % 64 === 0) {
        const slice = Math.floor((performance.now() - began) / SLICE)
        slices[slice] = (slices[slice] ?? 0) + 64
        done = stop()
      }
      await caller.call(tenants[index])
    }
  }
  await Promise.all(Array.from({ length: inFlight }, worker))
  const { user, system } = process.cpuUsage(cpu)
  const perSecond = (calls * 1000) / (performance.now() - began)
  if (load.ledger) await caller.flush?.()
  return { calls, perSecond, nodeMicros: (user + system) / calls, slowest: slowestShare(slices) }
}

let arrivals: Awaited<ReturnType<typeof listenForArrivals>>

serve({
  async listen() {
    arrivals = await listenForArrivals(() => {
      const index = nextIndex()
      made[index]++
      return caller.call(tenants[index])
    })
    return arrivals.port
  },
  latencies: (count: number) => arrivals.latencies(count),
  prepare: () => prepare(load, tenants),
  run(duration: number) {
    const until = performance.now() + duration
    return run(() => performance.now() > until)
  },
  fill(calls: number) {
    return run(() => (calls -= 64) <= 0)
  },
  heap() {
    globalThis.gc!()
    return process.memoryUsage().heapUsed
  },
  async verify() {
    await inParallel([...tenants.keys()], async (index) => {
      const [count, expected] = [
        await caller.count(tenants[index]),
        caller.leavesNoUsage ? 0 : made[index],
      ]
      if (count !== expected) throw new Error(`A count is ${count}, not ${expected}`)
    })
  },
})
