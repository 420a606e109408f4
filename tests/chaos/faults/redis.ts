// Faults in which Redis is out of reach. If it syncs every write, it loses nothing in them.
import { setTimeout as sleep } from 'node:timers/promises'
import { SHARD_TAGS } from '../../../src/core/keys.js'
import type { Proxy } from '../../helpers/proxy.js'
import { eventually } from '../../helpers/servers.js'
import { aWhile, briefly, onLinks, pick, type Faults, type Outage, type Scene } from './scene.js'

const oneOrAll = (scene: Scene) => (scene.random(3) ? [pick(scene, scene.proxies)] : scene.proxies)
const onSomeLinks = (harm: (proxy: Proxy) => unknown) => briefly(onLinks(oneOrAll, harm))

export const onAllLinks = (harm: (proxy: Proxy) => unknown) =>
  onLinks(({ proxies }) => proxies, harm)

export const redisCut = onAllLinks((proxy) => proxy.cut())

export const restart: Outage = async (scene, meanwhile) => {
  const node = pick(scene, scene.nodes)
  await node.kill()
  scene.note('Redis is killed')
  await meanwhile()
  await node.start()
  scene.note('Redis is up')
}

export const REDIS_FAULTS: Faults = {
  'lost-reply': onSomeLinks((proxy) => proxy.dropNextReply(/evalsha/)),
  'stalled-replies': onSomeLinks((proxy) => proxy.stall('replies')),
  'stalled-requests': onSomeLinks((proxy) => proxy.stall()),
  'cut': onSomeLinks((proxy) => proxy.cut()),
  'black-hole': onSomeLinks((proxy) => proxy.blackHole()),
  'script-flush': (scene) => pick(scene, scene.nodes).call('script', 'flush'),
  'frozen-server': async (scene) => {
    const { child } = pick(scene, scene.nodes)
    child.kill('SIGSTOP')
    await aWhile(scene)
    child.kill('SIGCONT')
  },
  'restart': briefly(restart),
}

export async function resharding({ nodes, move, random }: Scene) {
  const shard = random(4) ? random(SHARD_TAGS.length) : 0
  const pause = random(900)
  // A node that has just restarted takes no keys until it has found the others.
  for (const node of nodes) {
    await eventually(async () => /state:ok/.test(await node.call('cluster', 'info')))
  }
  await move!(shard, () => sleep(pause))
}
