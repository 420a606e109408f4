// Makes an ioredis client from the app's settings, except for those that the store depends on.
import { RedisClusterConnection, RedisConnection } from '@adonisjs/redis'
import type {
  RedisClusterConnectionConfig,
  RedisConnectionConfig,
  RedisService,
} from '@adonisjs/redis/types'
import { Login, type LoginSources } from './login.js'
import { NodeTimeout } from './node_timeout.js'

export type ConnectionConfig = RedisConnectionConfig | RedisClusterConnectionConfig
export type Node = RedisConnection['ioConnection']
type Cluster = RedisClusterConnection['ioConnection']
export type Client = Node | Cluster

export const RECONNECT_AFTER = 100

/** That of ioredis. */
const DEFAULT_CONNECT_TIMEOUT = 10_000

const FIXED_OPTIONS = {
  keyPrefix: '',
  lazyConnect: true,
  stringNumbers: false,
  monitor: false,
  // The caller retries and has its own deadline, so ioredis must not retry or queue.
  enableAutoPipelining: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  maxLoadingRetryTime: RECONNECT_AFTER,
}

/** The first retry is immediate, so that one dropped connection does not miss a deadline. */
const retryStrategy = (attempt: number): number => (attempt > 1 ? RECONNECT_AFTER : 0)

export const isFromReplica = (error: Error): boolean => error.message.startsWith('READONLY')

/** The settings for each connection to a server. */
export function nodeOptions(config: ConnectionConfig): RedisConnectionConfig {
  return 'clusters' in config ? (config.clusterOptions?.redisOptions ?? {}) : config
}

/** An app changes its login in the config, or on its own connection if that is open. */
export function loginSources(manager: RedisService, name: string): LoginSources {
  return () => {
    const configs: Record<string, ConnectionConfig> = manager.managerConfig.connections
    const open: Record<string, { ioConnection: Client } | undefined> = manager.activeConnections
    const client = open[name]?.ioConnection
    const options = client && ('nodes' in client ? client.options.redisOptions : client.options)
    // The config goes last, since the connection may only have an earlier copy of it.
    return [options, nodeOptions(configs[name])]
  }
}

function connectTimeoutOf(config: ConnectionConfig, patience: number): number {
  return Math.max(patience, nodeOptions(config).connectTimeout || DEFAULT_CONNECT_TIMEOUT)
}

function createCluster(
  config: RedisClusterConnectionConfig,
  patience: number,
  login: Login
): Cluster {
  const given = config.clusterOptions?.redisOptions
  const redisOptions = { ...given, ...FIXED_OPTIONS, connectTimeout: patience }
  login.supply(redisOptions)
  const cluster = new RedisClusterConnection('quotas', config.clusters as never, {
    ...config.clusterOptions,
    ...FIXED_OPTIONS,
    scaleReads: 'master',
    enableReadyCheck: false,
    enableOfflineQueue: true,
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    retryDelayOnTryAgain: 10,
    maxRedirections: 6,
    clusterRetryStrategy: retryStrategy,
    slotsRefreshTimeout: patience,
    redisOptions,
  }).ioConnection

  const timeout = new NodeTimeout(patience, connectTimeoutOf(config, patience), (longer) => {
    cluster.options.slotsRefreshTimeout = redisOptions.connectTimeout = longer
    for (const { options } of cluster.nodes()) options.connectTimeout = longer
  })
  cluster.on('node error', (_, address: string) => timeout.timeLookup(address.replace(/:\d+$/, '')))
  cluster.on('+node', ({ options }: Node) => {
    // A node has a copy of the options, unless its entry in `clusters` has a login of its own.
    if ((options.password ?? undefined) === redisOptions.password) login.supply(options)
  })
  return cluster
}

function createNode(config: RedisConnectionConfig, patience: number, login: Login): Node {
  const connectTimeout = connectTimeoutOf(config, patience)
  const timeout = new NodeTimeout(patience, connectTimeout, (longer) => {
    node.options.sentinelCommandTimeout = longer
  })
  const node: Node = new RedisConnection('quotas', {
    ...config,
    ...FIXED_OPTIONS,
    connectTimeout,
    enableOfflineQueue: false,
    retryStrategy,
    role: 'master',
    // Leave a demoted master at once: it accepts writes for a while, and then loses them.
    failoverDetector: 'sentinels' in config,
    sentinelCommandTimeout: patience,
    sentinelRetryStrategy(): number {
      for (const { host } of config.sentinels!) timeout.timeLookup(host)
      return RECONNECT_AFTER
    },
    // After a failover, the old address can lead to what is now a replica.
    reconnectOnError: isFromReplica,
  }).ioConnection
  login.supply(node.options)
  return node
}

/** `patience` is how long a server may be silent. */
export function createClient(
  config: ConnectionConfig,
  patience: number,
  logins: LoginSources
): Client {
  const login = new Login(nodeOptions(config), logins)
  return 'clusters' in config
    ? createCluster(config, patience, login)
    : createNode(config, patience, login)
}

/** Whether the app has changed its login since this node connected. */
export function hasOldLogin({ status, condition, options: { username, password } }: Node): boolean {
  return (
    status === 'ready' &&
    `${condition?.auth ?? ''}` !== `${username ? [username, password] : (password ?? '')}`
  )
}
