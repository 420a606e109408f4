// Faults in which a master is killed, its replica takes over, and it comes back as the replica.
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually, type RedisServer } from '../../helpers/servers.js'
import { pick, type Faults, type Scene } from './scene.js'

/** Holds the replica back, and gives the function that lets it go. */
type Lag = (master: RedisServer, replica: RedisServer) => Promise<() => unknown>

/** Sentinel stands still for 30 s if it has been kept waiting for the CPU. */
const PATIENCE = 90_000

/** More than the sockets between two servers hold. */
const FILLER = 16 * 2 ** 20

const status = (node: RedisServer): Promise<string> => node.call('info', 'replication')
const isMaster = async (node: RedisServer) => /role:master/.test(await status(node))

const cut: Lag = async (master, replica) => {
  await replica.call('config', 'set', 'masteruser', 'nobody', 'masterauth', 'unknown')
  await master.call('client', 'kill', 'type', 'replica')
  return () => replica.call('config', 'set', 'masteruser', '', 'masterauth', '')
}

/** The replica stays connected. What follows the filler never leaves the master's memory. */
const stalled: Lag = async (master, replica) => {
  // In a cluster, the filler needs a slot of this master's.
  let tries = 0
  const key = await eventually(async () => {
    await master.call('exists', `filler${++tries}`)
    return `filler${tries}`
  })
  replica.child.kill('SIGSTOP')
  await master.call('set', key, 'x'.repeat(FILLER), 'px', 1)
  return () => replica.child.kill('SIGCONT')
}

const failover = (lag?: Lag) => async (scene: Scene) => {
  const { pairs, canElect } = scene.replication!
  const pair = pick(scene, pairs)
  await eventually(async () => {
    const statuses = await Promise.all(pair.map(status))
    return statuses.some((one) => /master_link_status:up/.test(one)) && canElect()
  }, PATIENCE)
  const [master, replica] = (await isMaster(pair[0])) ? pair : pair.toReversed()

  const letGo = await lag?.(master, replica)
  if (lag) {
    scene.note('The replica falls behind')
    await sleep(200 + scene.random(1600))
  }
  await master.kill()
  scene.note(`The master of pair ${pairs.indexOf(pair)} is killed`)
  await letGo?.()
  await eventually(() => isMaster(replica), PATIENCE)
  scene.note('The replica has taken over')
  await master.start()
}

export const FAILOVER_FAULTS: Faults = {
  'failover': failover(),
  'cut-replica+failover': failover(cut),
  'stalled-replica+failover': failover(stalled),
}
