import { SHARD_TAGS, shardFor } from '../../src/core/keys.js'
import { startProxy } from '../helpers/proxy.js'
import { HOST, startCluster } from '../helpers/servers.js'

/** Three masters, each of which clients reach through a proxy. */
export async function startProxiedCluster(args: string[] = []) {
  const cluster = await startCluster(args)
  const { nodes } = cluster
  const proxies = await Promise.all(nodes.map(({ port }) => startProxy(port)))
  const natMap = Object.fromEntries(
    nodes.map(({ port }, index) => [`${HOST}:${port}`, proxies[index].config])
  )
  const ids: string[] = await Promise.all(nodes.map((node) => node.call('cluster', 'myid')))
  const slots: number[] = []
  for (const tag of SHARD_TAGS) slots.push(await nodes[0].call('cluster', 'keyslot', tag))
  const owners = slots.map((slot) => Math.floor((3 * slot) / 16_384))

  return {
    nodes,
    proxies,
    /** For each shard, the position of its node. */
    owners,
    config: { clusters: proxies.map(({ config }) => config), clusterOptions: { natMap } },

    /** A tenant on this node, in another slot than the counters that belong to no tenant. */
    tenantOn(node: number) {
      for (let id = 1; ; id++) {
        const shard = shardFor(String(id))
        if (shard > 0 && owners[shard] === node) return { id }
      }
    },

    /** Moves a shard's slot to the next node. `halfway` runs while its keys are on both. */
    async move(shard: number, halfway: () => Promise<unknown>) {
      const [slot, from, to] = [slots[shard], owners[shard], (owners[shard] + 1) % 3]
      const migrate = async (count: number) => {
        const keys = await nodes[from].call('cluster', 'getkeysinslot', slot, count)
        if (keys.length === 0) return false
        return nodes[from].call('migrate', HOST, nodes[to].port, '', 0, 10_000, 'keys', ...keys)
      }
      await nodes[to].call('cluster', 'setslot', slot, 'importing', ids[from])
      await nodes[from].call('cluster', 'setslot', slot, 'migrating', ids[to])
      await migrate(Math.ceil((await nodes[from].call('cluster', 'countkeysinslot', slot)) / 2))
      await halfway()
      while (await migrate(1000));
      for (const index of [to, from, 3 - to - from]) {
        await nodes[index].call('cluster', 'setslot', slot, 'node', ids[to])
      }
      owners[shard] = to
    },

    stop: () => Promise.all([cluster.stop(), ...proxies.map((proxy) => proxy.stop())]),
  }
}
