import { fork } from 'node:child_process'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually, startPostgres } from '../helpers/servers.js'
import { migrate } from '../helpers/migrate.js'
import { TOPOLOGIES } from './topologies.js'
import { addUnits, GRANT, quotasFor, seeded, type Tally } from './workload.js'

export type Options = {
  topology: keyof typeof TOPOLOGIES
  seed: number
  /** How many the store has to answer. Degraded calls and 503s come on top. */
  decisions: number
  faults: number
  processes?: number
  /** Takes the ids off the batches, to show that the check can fail. */
  unprotected?: boolean
}

function startWorker(settings: object) {
  const child = fork(new URL('worker.ts', import.meta.url), [JSON.stringify(settings)], {
    execArgv: ['--import=@poppinss/ts-exec'],
  })
  const exit = once(child, 'exit')
  const crash = exit.then(([code]) => Promise.reject(new Error(`A process exited with ${code}`)))
  const reply = async () => (await Promise.race([once(child, 'message'), crash]))[0]
  return {
    child,
    exit,
    /** AdonisJS tells the parent when the app is ready. */
    started: reply(),
    ask(request: string) {
      child.send(request, () => {})
      return reply()
    },
  }
}

/** Compares what the clients were told with what Redis and the ledger hold. */
function reconcile(tallies: Tally[], stored: Record<string, any>, decisions: number) {
  const expected: Tally['units'] = {}
  for (const [counter, amount] of tallies.flatMap(({ units }) => Object.entries(units))) {
    expected[counter] = (expected[counter] ?? 0) + amount
  }
  const keyed: Tally['keyed'] = Object.assign({}, ...tallies.map((tally) => tally.keyed))
  for (const job of Object.values(keyed)) addUnits(expected, job)

  const grants = Object.values<number>(Object.assign({}, ...tallies.map((tally) => tally.grants)))

  const total = (name: keyof Tally) => tallies.reduce((sum, one) => sum + Number(one[name]), 0)
  const quotas: Record<string, { limit: number; onOutage: string }> = quotasFor(decisions)
  const counts = {
    decisions: total('decisions'),
    refused: total('refused'),
    degraded: total('degraded'),
    unavailable: total('unavailable'),
    units: 0,
    atLimit: 0,
    credits: 0,
    overage: 0,
  }
  const errors = {
    storeOff: 0,
    ledgerOff: 0,
    creditsOff: 0,
    overageOff: 0,
    held: 0,
    overLimit: total('overLimit'),
    lost: total('lost'),
  }
  const wrong: string[] = []

  for (const counter of new Set([...Object.keys(expected), ...Object.keys(stored)])) {
    const tally = expected[counter] ?? 0
    // The ledger is for tenants' usage, and has no total for a global counter.
    const { used = 0, held = 0, recorded = tally, row, ...status } = stored[counter] ?? {}
    const [quota, tenant] = counter.split(' ')
    const { limit, onOutage } = quotas[quota]

    // Each credit is spent or left. What the highest plan and credits do not pay for is overage, and
    // the other quotas have a hard limit, so nothing that an outage let through is.
    const { usage = 0, credits = 0, overage = 0 } = row ?? {}
    const isMetered = quota === 'metered'
    const granted = isMetered ? GRANT * grants.filter((id) => `${id}` === tenant).length : 0
    const owed = isMetered ? Math.max(0, tally - (granted - status.credits) - limit) : 0
    const creditsOff = Math.abs(granted - credits - (status.credits ?? 0))
    const overageOff = tenant ? Math.abs(overage - owed) + Math.abs(status.overage - owed) : 0
    counts.credits += credits
    counts.overage += overage
    errors.creditsOff += creditsOff
    errors.overageOff += overageOff
    if (creditsOff + overageOff > 0) {
      wrong.push(
        `${counter}: owed ${owed}, billed ${overage}, status ${status.overage}; granted ${granted}, spent ${credits}, left ${status.credits}`
      )
    }

    counts.units += tally
    errors.storeOff += Math.abs(used - tally)
    errors.ledgerOff += Math.max(Math.abs(recorded - tally), tenant ? Math.abs(usage - tally) : 0)
    errors.held += held
    if (onOutage === 'fail-closed' && Math.max(used, tally) > limit) errors.overLimit++
    if (onOutage === 'fail-closed' && used === limit) counts.atLimit++
    if (used !== tally || recorded !== tally || held > 0) {
      wrong.push(`${counter}: tally ${tally}, store ${used}, ledger ${recorded}, held ${held}`)
    }
  }
  return { counts, errors, wrong }
}

export async function runChaos(options: Options) {
  const { seed, decisions, unprotected, processes = 3 } = options
  const [postgres, topology] = await Promise.all([
    startPostgres(),
    TOPOLOGIES[options.topology](processes),
  ])
  await migrate(postgres.config)

  const workers = topology.configs.map((redis, index) =>
    startWorker({
      redis,
      database: postgres.config,
      seed: 100 * seed + index,
      decisions,
      unprotected,
    })
  )
  const askAll = (request: string) => Promise.all(workers.map(({ ask }) => ask(request)))
  const answered = async () => (await askAll('progress')).reduce((sum, count) => sum + count)

  try {
    await Promise.all(workers.map(({ started }) => started))
    const random = seeded(seed)
    const faults: Record<string, number> = {}
    let kinds: string[] = []
    for (let done = 0; done <= options.faults; done++) {
      // The faults are spread evenly over the decisions, and each kind has its turn.
      const due = (decisions * (done + 1)) / (options.faults + 1)
      await eventually(async () => (await answered()) >= due, 120_000)
      if (done === options.faults) break
      if (kinds.length === 0) kinds = Object.keys(topology.faults)
      const [kind] = kinds.splice(random(kinds.length), 1)
      faults[kind] = (faults[kind] ?? 0) + 1
      await topology.faults[kind](random)
      await sleep(random(400))
    }

    const tallies = await askAll('drain')
    const stored = await workers[0].ask('read')
    for (const { child } of workers) child.disconnect()
    await Promise.all(workers.map(({ exit }) => exit))
    return { faults, ...reconcile(tallies, stored, decisions) }
  } finally {
    for (const { child } of workers) child.kill('SIGKILL')
    await Promise.all([topology.stop(), postgres.stop()])
  }
}
