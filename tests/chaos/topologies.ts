import { setTimeout as sleep } from 'node:timers/promises'
import { SHARD_TAGS } from '../../src/core/keys.js'
import { startProxy, type Proxy } from '../helpers/proxy.js'
import { startSentinel } from '../helpers/sentinel.js'
import { eventually, startRedis } from '../helpers/servers.js'
import { startProxiedCluster } from '../outages/cluster.js'

type Random = (bound: number) => number
type Node = Awaited<ReturnType<typeof startRedis>>

export type Topology = {
  /** The connection of each process. */
  configs: object[]
  /** Each resolves once it has been healed. */
  faults: Record<string, (random: Random) => Promise<unknown>>
  stop(): Promise<unknown>
}

const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'always']

/** From well within the deadline to past the point at which a silent socket is given up. */
const aWhile = (random: Random) => sleep([50, 300, 600, 700, 1300][random(5)])

function faultsOf(nodes: Node[], proxies: Proxy[]): Topology['faults'] {
  const onLink = (harm: (proxy: Proxy) => unknown) => async (random: Random) => {
    const chosen = random(3) ? [proxies[random(proxies.length)]] : proxies
    chosen.forEach(harm)
    await aWhile(random)
    chosen.forEach((proxy) => proxy.heal())
  }
  const onNode = (harm: (node: Node, random: Random) => Promise<unknown>) => (random: Random) =>
    harm(nodes[random(nodes.length)], random)

  return {
    'lost reply': onLink((proxy) => proxy.dropNextReply(/evalsha/)),
    'stalled replies': onLink((proxy) => proxy.stall('replies')),
    'stalled requests': onLink((proxy) => proxy.stall()),
    'cut': onLink((proxy) => proxy.cut()),
    'black hole': onLink((proxy) => proxy.blackHole()),
    'script flush': onNode((node) => node.call('script', 'flush')),
    'frozen server': onNode(async ({ child }, random) => {
      child.kill('SIGSTOP')
      await aWhile(random)
      child.kill('SIGCONT')
    }),
    'restart': onNode(async (node, random) => {
      await node.kill()
      await aWhile(random)
      await node.start()
    }),
  }
}

export const TOPOLOGIES = {
  async standalone(processes: number): Promise<Topology> {
    const redis = await startRedis(DURABLE)
    const proxies = await Promise.all(
      Array.from({ length: processes }, () => startProxy(redis.port))
    )
    return {
      configs: proxies.map(({ config }) => config),
      faults: faultsOf([redis], proxies),
      stop: () => Promise.all([redis, ...proxies].map((one) => one.stop())),
    }
  },

  async cluster(processes: number): Promise<Topology> {
    const { config, nodes, proxies, move, stop } = await startProxiedCluster(DURABLE)
    // A node that has just restarted takes no keys until it has found the others.
    const resharding = async (random: Random) => {
      const shard = random(4) ? random(SHARD_TAGS.length) : 0
      const pause = random(900)
      for (const node of nodes) {
        await eventually(async () => /state:ok/.test(await node.call('cluster', 'info')))
      }
      await move(shard, () => sleep(pause))
    }
    const faults = { ...faultsOf(nodes, proxies), resharding }
    return { configs: Array(processes).fill(config), faults, stop }
  },

  async sentinel(processes: number): Promise<Topology> {
    const { config, master, promoted, stop } = await startSentinel()
    const failover = async () => {
      await master.kill()
      await promoted()
      await sleep(2000)
    }
    return { configs: Array(processes).fill(config), faults: { failover }, stop }
  },
}
