// Faults in which Redis comes back without some or all of its data.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { onAllLinks, restart } from './redis.js'
import { aWhile, briefly, within, type Faults, type Outage } from './scene.js'
import { sqlCut } from './sql.js'

/** The dump is from a moment ago, or from before an earlier restart. */
export const restartFromDump: Outage = async (scene, meanwhile) => {
  const [node] = scene.nodes
  if (scene.random(2) || !existsSync(join(node.dir, 'dump.rdb'))) {
    await node.call('save')
    scene.note('Redis has saved a dump')
    await aWhile(scene)
  }
  await restart(scene, meanwhile)
}

const stalledReplies = onAllLinks((proxy) => proxy.stall('replies'))

export const restartFaults = (forget: Outage): Faults => ({
  'restart': briefly(forget),
  // The second one comes while the processes recover from the first.
  'restart-twice': async (scene) => {
    await briefly(forget)(scene)
    await sleep(100 + scene.random(400))
    await briefly(restart)(scene)
  },
  // Replies from the old server can arrive when the new one is up.
  'stalled-replies+restart': (scene) => stalledReplies(scene, () => briefly(forget)(scene)),
  'sql-cut+restart': briefly(within(sqlCut, forget)),
})
