import { mkdirSync, readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import pg from 'pg'
import { migrate } from '../helpers/migrate.js'
import { startProxy } from '../helpers/proxy.js'
import { eventually, scratch, startPostgres } from '../helpers/servers.js'
import type { Scene } from './faults/scene.js'
import { startFleet, type Fleet } from './fleet.js'
import { reconcile } from './reconcile.js'
import type { Run } from './runs.js'
import { total } from './tally.js'
import { startTimeline } from './timeline.js'
import { seeded } from './workload.js'

export type Options = Run & {
  seed: number
  processes?: number
  /** Takes the ids off the batches, to show that the check can fail. */
  unprotected?: boolean
}

/** How many decisions Redis must answer after a fault, to have something to lose in the next. */
const AT_STAKE = 500

const UNDEFINED_TABLE = '42P01'

/** The faults are spread evenly over the decisions, and each kind has its turn. */
async function injectFaults(scene: Scene, { kinds, faults, decisions, forgets }: Run) {
  const { fleet, random, note } = scene
  const injected: Record<string, number> = {}
  let turns: string[] = []
  for (let done = 0; ; done++) {
    const least = forgets ? (await fleet.answered()) + AT_STAKE : 0
    const due = Math.max(least, (decisions * (done + 1)) / (faults + 1))
    // A process that has crashed ends the run at once, which it would not in `eventually`.
    for (const until = Date.now() + 120_000; (await fleet.answered()) < due; await sleep(25)) {
      if (Date.now() > until) throw new Error('The store has stopped answering')
    }
    if (done === faults) return injected

    if (turns.length === 0) turns = Object.keys(kinds)
    const [kind] = turns.splice(random(turns.length), 1)
    injected[kind] = (injected[kind] ?? 0) + 1
    note(`Fault ${done + 1}: ${kind}`)
    await kinds[kind](scene)
    note('Healed')
    await sleep(random(400))
  }
}

async function countPendingRows(connection: pg.ClientConfig) {
  const client = new pg.Client(connection)
  await client.connect()
  try {
    return (await client.query('select 1 from quota_pending')).rows.length
  } catch (error: any) {
    if (error.code === UNDEFINED_TABLE) return 0
    throw error
  } finally {
    await client.end()
  }
}

/** Ends the load, and waits until no usage is pending in any process, file or table. */
async function settle(fleet: Fleet, tmp: string, connection: pg.ClientConfig) {
  await fleet.drain()
  await eventually(async () => {
    const entries = readdirSync(tmp, { recursive: true, withFileTypes: true })
    const files = entries.filter((entry) => !entry.isDirectory()).length
    const rows = await countPendingRows(connection)
    if (files + rows > 0) throw new Error(`Usage is still pending in ${files} files, ${rows} rows`)
  }, 90_000)

  // Only grants that were never confirmed are repeated, so a lost one stays lost.
  const { asked, granted } = total(fleet.lives().flatMap(({ deltas }) => deltas))
  for (const [id, tenant] of Object.entries(asked)) {
    if (!(id in granted)) await fleet.grant(id, tenant)
  }
  // A process may still be charging what it took from a file or the table.
  await fleet.drain()
}

export async function runChaos(options: Options) {
  const { seed, decisions, unprotected, processes = 3 } = options
  const [postgres, topology] = await Promise.all([startPostgres(), options.start(processes)])
  await migrate(postgres.config)
  const sql = await startProxy(postgres.port)
  const { connection } = postgres.config
  const database = { ...postgres.config, connection: { ...connection, ...sql.config } }

  const folder = scratch()
  const tmp = join(folder, 'tmp')
  mkdirSync(tmp)
  const { note, print } = startTimeline()
  const app = { database, tmp, decisions, unprotected }
  const fleet = startFleet({ configs: topology.configs, folder, seed, app, note })

  try {
    await fleet.started()
    const scene = { ...topology, sql, fleet, note, random: seeded(seed) }
    const faults = await injectFaults(scene, options)
    note('The load ends')
    await settle(fleet, tmp, connection)
    note('Nothing is pending')
    const stored = await fleet.read()
    await fleet.stopAll()
    const lives = fleet.lives()
    return { faults, ...reconcile(lives, stored, options), timeline: print(lives) }
  } catch (cause) {
    throw new Error(`The run did not finish:\n${print(fleet.lives())}`, { cause })
  } finally {
    await fleet.killAll()
    await Promise.all([topology.stop(), sql.stop(), postgres.stop()])
    rmSync(folder, { recursive: true, force: true })
  }
}
