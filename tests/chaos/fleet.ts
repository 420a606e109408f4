// The app's processes, as their parent sees them.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '../helpers/servers.js'
import { readTally, type Delta } from './tally.js'
import { OWN_TENANTS, TENANTS } from './workload.js'

/** How much of a killed process's work may be lost, in ms. */
export const LAST_SECOND = 1000

/** What one process reported, from its start to its end. */
export type Life = { name: string; deltas: Delta[]; killedAt?: number }

type Settings = {
  /** The Redis connection of each process, and of those that replace it. */
  configs: object[]
  /** Where the tallies go. */
  folder: string
  seed: number
  /** The settings that all processes share. */
  app: object
  note(text: string): void
}

function startWorker(name: string, file: string, settings: object) {
  writeFileSync(file, '')
  const args = [JSON.stringify({ ...settings, file })]
  const child = fork(new URL('worker.ts', import.meta.url), args, {
    execArgv: ['--import=@poppinss/ts-exec'],
  })
  const exit = once(child, 'exit')
  const crash = exit.then(([code]) => Promise.reject(new Error(`${name} exited with ${code}`)))
  const reply = async () => (await Promise.race([once(child, 'message'), crash]))[0]
  /** AdonisJS tells the parent when the app is ready. */
  const started = reply()
  started.catch(() => {})

  return {
    name,
    file,
    started,
    answered: 0,
    killedAt: undefined as number | undefined,
    async ask(...request: unknown[]) {
      await started
      child.send(request, () => {})
      return (await reply()).result
    },
    async stop() {
      child.kill('SIGTERM')
      await eventually(() => (child.exitCode ?? child.signalCode) !== null, 60_000)
      if (child.exitCode !== 0) await crash
    },
    async kill() {
      child.kill('SIGKILL')
      await exit
    },
  }
}

export function startFleet({ configs, folder, seed, app, note }: Settings) {
  const all: ReturnType<typeof startWorker>[] = []
  let tenants = TENANTS

  function start(redis: object) {
    const number = all.length
    const settings = { ...app, redis, seed: 100 * seed + number }
    all.push(startWorker(`process ${number}`, join(folder, `${number}.jsonl`), settings))
    return all[number]
  }
  const live = configs.map(start)

  return {
    size: live.length,
    started: () => Promise.all(live.map(({ started }) => started)),
    drain: () => Promise.all(live.map(({ ask }) => ask('drain'))),
    grant: (id: string, tenant: number) => live[0].ask('grant', id, tenant),
    read: () => live[0].ask('read', tenants),

    /** How many decisions the store has answered. */
    async answered() {
      await Promise.all(live.map(async (one) => (one.answered = await one.ask('progress'))))
      return all.reduce((sum, { answered }) => sum + answered, 0)
    },

    async stop(position: number) {
      note(`SIGTERM to ${live[position].name}`)
      await live[position].stop()
    },

    /**
     * The process spends its last second, and `longer` ms before it, on tenants of its own. So what
     * a kill may lose cannot hide a difference on any other tenant, or one from another kill.
     */
    async kill(position: number, longer: number) {
      const victim = live[position]
      await victim.ask('confineTo', tenants)
      tenants += OWN_TENANTS
      await sleep(LAST_SECOND + longer)
      note(`SIGKILL to ${victim.name}, whose own tenants start at ${tenants - OWN_TENANTS}`)
      victim.killedAt = Date.now()
      await victim.kill()
    },

    replace(position: number) {
      live[position] = start(configs[position])
      note(`${live[position].name} starts`)
    },

    stopAll: () => Promise.all(live.map((one) => one.stop())),
    killAll: () => Promise.all(all.map((one) => one.kill())),
    lives: (): Life[] =>
      all.map(({ name, file, killedAt }) => ({ name, killedAt, deltas: readTally(file) })),
  }
}

export type Fleet = ReturnType<typeof startFleet>
