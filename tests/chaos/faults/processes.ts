// Faults in which an app process ends during an outage, and a new one takes its place.
import { setTimeout as sleep } from 'node:timers/promises'
import { redisCut } from './redis.js'
import { restartFromDump } from './restarts.js'
import { within, type Faults, type Outage, type Scene } from './scene.js'
import { sqlCut } from './sql.js'

type Ending = (scene: Scene, position: number) => Promise<void>

const ENDINGS: Record<string, Ending> = {
  sigterm: ({ fleet }, position) => fleet.stop(position),
  // With its last second, that is at least 1.5 s into the outage.
  sigkill: ({ fleet, random }, position) => fleet.kill(position, 500 + random(500)),
}

/** Without SQL, pending usage can only go to a file. */
const OUTAGES: Record<string, Outage> = {
  'cut': redisCut,
  'restart': restartFromDump,
  'sql-cut+cut': within(sqlCut, redisCut),
  'sql-cut+restart': within(sqlCut, restartFromDump),
}

const replaceDuring = (outage: Outage, end: Ending) => (scene: Scene) =>
  outage(scene, async () => {
    const { fleet, random } = scene
    const position = random(fleet.size)
    await sleep(random(1000))
    await end(scene, position)
    fleet.replace(position)
    // The new process boots in the outage, or after it.
    if (random(2)) await fleet.started()
  })

export const PROCESS_FAULTS: Faults = Object.fromEntries(
  Object.entries(OUTAGES).flatMap(([during, outage]) =>
    Object.entries(ENDINGS).map(([how, end]) => [`${during}+${how}`, replaceDuring(outage, end)])
  )
)
