// The ways in which Redis is deployed.
import { startProxy, type Proxy } from '../helpers/proxy.js'
import { QUICK_SYNC, startSentinel } from '../helpers/sentinel.js'
import {
  eventually,
  startCluster,
  startClusterNode,
  startRedis,
  type RedisServer,
} from '../helpers/servers.js'
import { startProxiedCluster } from '../outages/cluster.js'

export type Topology = {
  /** The connection of each process. */
  configs: object[]
  nodes: RedisServer[]
  /** Between the processes and Redis. There are none with replicas. */
  proxies: Proxy[]
  /** Moves a shard to another node. */
  move?(shard: number, halfway: () => Promise<unknown>): Promise<void>
  replication?: {
    /** A master and its replica, in either order. */
    pairs: RedisServer[][]
    /** Whether those who elect a master know of every replica, and take no node for dead. */
    canElect(): Promise<boolean>
  }
  stop(): Promise<unknown>
}

export const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'always']

export const standalone =
  (args: string[] = []) =>
  async (processes: number): Promise<Topology> => {
    const redis = await startRedis(args)
    const proxies = await Promise.all(
      Array.from({ length: processes }, () => startProxy(redis.port))
    )
    return {
      configs: proxies.map(({ config }) => config),
      nodes: [redis],
      proxies,
      stop: () => Promise.all([redis, ...proxies].map((one) => one.stop())),
    }
  }

export async function cluster(processes: number): Promise<Topology> {
  const { config, ...rest } = await startProxiedCluster(DURABLE)
  return { configs: Array(processes).fill(config), ...rest }
}

export async function sentinel(processes: number): Promise<Topology> {
  const { config, master, replica, knowsReplica, stop } = await startSentinel()
  const nodes = [master, replica]
  const replication = { pairs: [nodes], canElect: knowsReplica }
  return { configs: Array(processes).fill(config), nodes, proxies: [], replication, stop }
}

export async function replicatedCluster(processes: number): Promise<Topology> {
  const args = [
    ...['--cluster-node-timeout', '1000', ...QUICK_SYNC],
    // A replica stays with its master, and takes over however far behind it is.
    ...['--cluster-allow-replica-migration', 'no', '--cluster-replica-validity-factor', '0'],
  ]
  const pairs: RedisServer[][] = []
  for (const master of (await startCluster(args)).nodes) {
    const replica = await startClusterNode(args)
    await replica.join(master)
    const id = await master.call('cluster', 'myid')
    await eventually(() => replica.call('cluster', 'replicate', id))
    pairs.push([master, replica])
  }

  const nodes = pairs.flat()
  async function canElect() {
    const views: string[] = await Promise.all(nodes.map((node) => node.call('cluster', 'nodes')))
    return views.every((view) => view.match(/slave/g)?.length === 3 && !view.includes('fail'))
  }
  await eventually(canElect)
  return {
    configs: Array(processes).fill({ clusters: nodes.map(({ config }) => config) }),
    nodes,
    proxies: [],
    replication: { pairs, canElect },
    stop: () => Promise.all(nodes.map((node) => node.stop())),
  }
}
