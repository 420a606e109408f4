import { randomUUID } from 'node:crypto'
import { spawn } from './child.js'
import { httpLoad } from './http_load.js'
import type { Load } from './service_worker.js'

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5)
export const TURN = Number(process.env.BENCH_TURN_MS ?? 1000)

export type Result = Record<string, number>

export const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]

export const medians = (results: Result[]): Result =>
  Object.fromEntries(
    Object.keys(results[0]).map((key) => [key, median(results.map((one) => one[key]))])
  )

/** Runs each contender once a round, in turns that rotate, after a round to warm up. */
export async function alternate(contenders: (() => Promise<Result>)[], rounds = ROUNDS) {
  const results = contenders.map((): Result[] => [])
  for (let round = 0; round <= rounds; round++) {
    for (const offset of contenders.keys()) {
      const index = (offset + round) % contenders.length
      const result = await contenders[index]()
      if (round > 0) results[index].push(result)
    }
  }
  return results
}

/** Medians of the first contender and of the fastest other, and of their ratio within a round. */
function summarise([ours, ...others]: Result[][]) {
  const best = others.reduce((a, b) => (medians(b).perSecond > medians(a).perSecond ? b : a))
  const ratio = median(ours.map((one, round) => one.perSecond / best[round].perSecond))
  return { ours: medians(ours), other: medians(best), ratio }
}

/** The store is filled by another process, whose different calls would spoil this one's compiled code. */
export async function startWorker(load: Load) {
  const seeded = { ...load, seed: randomUUID(), startedAt: Date.now() }
  if (
    !load.peer &&
    (load.fullDay || load.crowd || load.usedBefore || load.overridden || load.call === 'snapshot')
  ) {
    const filler = await spawn('service_worker.ts', seeded)
    await filler.ask('prepare').finally(filler.stop)
  }
  return spawn('service_worker.ts', seeded)
}

/** `redisMicros` is the CPU time so far of the Redis that the load at `index` uses. */
type Options = {
  duration?: number
  rounds?: number
  redisMicros?: (index: number) => Promise<number>
}

export async function compareServices(
  loads: Load[],
  { duration = TURN, rounds, redisMicros }: Options = {}
) {
  const workers = []
  for (const load of loads) {
    const worker = await startWorker(load)
    await worker.ask('fill', load.tenants ?? 10_000)
    workers.push(worker)
  }
  const results = await alternate(
    workers.map((worker, index) => async () => {
      const before = await redisMicros?.(index)
      const result = await worker.ask('run', loads[index].peer ? TURN : duration)
      return { ...result, redisMicros: ((await redisMicros?.(index))! - before!) / result.calls }
    }),
    rounds
  )
  for (const worker of workers) await worker.ask('verify').finally(worker.stop)
  return summarise(results)
}

export async function compareRoutes(
  setups: { limit?: number; ledger?: boolean }[],
  tenants: number
) {
  const contenders = []
  for (const setup of setups) {
    const ids = Array.from({ length: tenants }, () => randomUUID())
    contenders.push({ ids, setup, admitted: 0, worker: await spawn('http_worker.ts', setup) })
  }
  const results = await alternate(
    contenders.map((contender) => async () => {
      const { statuses, ...result } = await httpLoad(
        contender.worker.ready.port,
        contender.ids,
        64,
        1.5 * TURN
      )
      if (Object.keys(statuses).some((status) => status !== '200' && status !== '429')) {
        throw new Error(`Unexpected statuses: ${JSON.stringify(statuses)}`)
      }
      contender.admitted += statuses[200] ?? 0
      // A turn is too short to be sure of a flush, so each pays for one.
      if (contender.setup.ledger) {
        const flushed = await contender.worker.ask('flush')
        result.perSecond *= (1.5 * TURN) / (1.5 * TURN + flushed)
      }
      return result
    })
  )
  for (const { worker, ids, admitted } of contenders) {
    const total = await worker.ask('total', ids).finally(worker.stop)
    if (total !== -1 && total !== admitted)
      throw new Error(`${admitted} passed, but ${total} are counted`)
  }
  return summarise(results)
}
