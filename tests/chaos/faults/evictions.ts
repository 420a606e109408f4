// Faults in which a running Redis loses single keys.
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '../../helpers/servers.js'
import { pick, type Faults, type Scene } from './scene.js'

const evict = (policy: string) => async (scene: Scene) => {
  const [node] = scene.nodes
  const stat = async (name: string) =>
    Number((await node.call('info')).match(`\n${name}:(\\d+)`)[1])
  const before = await stat('evicted_keys')
  const share = pick(scene, [0.05, 0.3, 0.8])

  // Buffers come and go, so one cut can pass without an eviction.
  await eventually(async () => {
    const room = (await stat('used_memory')) - share * (await stat('used_memory_dataset'))
    await node.call('config', 'set', 'maxmemory-policy', policy, 'maxmemory', Math.round(room))
    return (await stat('evicted_keys')) > before
  })
  await sleep(scene.random(300))
  await node.call('config', 'set', 'maxmemory', 0, 'maxmemory-policy', 'noeviction')
  scene.note(`${(await stat('evicted_keys')) - before} keys were evicted`)
}

/** Most keys are markers, so the type is drawn first, and then a key of that type. */
async function deleteKeys(scene: Scene) {
  const [node] = scene.nodes
  const types: Record<string, string[]> = {}
  for (const key of await node.call('keys', 'quotas:*')) {
    const type = key.replace(/\{..\}/, '').split(':')[2]
    ;(types[type] ??= []).push(key)
  }
  const draw = () => pick(scene, types[pick(scene, Object.keys(types).sort())])
  const keys = Array.from({ length: 2 + scene.random(5) }, draw)
  await node.call('del', ...keys)
  scene.note(`Deleted ${keys.join(' ')}`)
}

export const EVICTION_FAULTS: Faults = {
  'volatile-lru': evict('volatile-lru'),
  'allkeys-lru': evict('allkeys-lru'),
  'allkeys-random': evict('allkeys-random'),
  'deleted-keys': deleteKeys,
}
