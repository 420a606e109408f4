import { RedisClusterConnection, RedisConnection } from '@adonisjs/redis'
import type { RedisClusterConnectionConfig, RedisConnectionConfig } from '@adonisjs/redis/types'
import { StoreFault, StoreRefusal } from '../../core/errors.js'
import { SHARD_TAGS } from '../../core/keys.js'
import { requireAccess } from './access.js'
import { asRefusal, withoutSecrets } from './refusals.js'
import type { Script } from './scripts.js'
import { evalsha } from './wire.js'

export type ConnectionConfig = RedisConnectionConfig | RedisClusterConnectionConfig
type Node = RedisConnection['ioConnection']
type Client = Node | RedisClusterConnection['ioConnection']

const RECONNECT_AFTER = 100
const SILENT_TICKS = 10

/** Cluster errors that may go away on a retry. */
const TRANSIENT = /TRYAGAIN|CLUSTERDOWN|non local key/

/** The first retry is immediate, so that one dropped connection does not miss a deadline. */
const retryStrategy = (attempt: number): number => (attempt > 1 ? RECONNECT_AFTER : 0)

const isFromReplica = (error: Error): boolean => error.message.startsWith('READONLY')

function createClient(config: ConnectionConfig, patience: number): Client {
  // The caller retries and has its own deadline, so ioredis must not retry or queue.
  const options = {
    keyPrefix: '',
    lazyConnect: true,
    enableAutoPipelining: false,
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    commandTimeout: undefined,
    connectTimeout: patience,
    socketTimeout: undefined,
    disconnectTimeout: 0,
    maxLoadingRetryTime: RECONNECT_AFTER,
  }

  if ('clusters' in config) {
    return new RedisClusterConnection('quotas', config.clusters as never, {
      ...config.clusterOptions,
      ...options,
      scaleReads: 'master',
      enableReadyCheck: false,
      enableOfflineQueue: true,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      retryDelayOnTryAgain: 10,
      maxRedirections: 6,
      clusterRetryStrategy: retryStrategy,
      slotsRefreshTimeout: patience,
      redisOptions: { ...config.clusterOptions?.redisOptions, ...options },
    }).ioConnection
  }

  return new RedisConnection('quotas', {
    ...config,
    ...options,
    enableOfflineQueue: false,
    retryStrategy,
    role: 'master',
    // Leave a demoted master at once: it accepts writes for a while, and then loses them.
    failoverDetector: 'sentinels' in config,
    sentinelCommandTimeout: patience,
    sentinelRetryStrategy: () => RECONNECT_AFTER,
    // After a failover, the old address can lead to what is now a replica.
    reconnectOnError: isFromReplica,
  }).ioConnection
}

/** The store's own connection, made from the app's settings. It reconnects forever. */
export class Connection {
  /** Counts lost sockets. After each one, the server may be a different one. */
  breaks = 0

  /** The start of every key. */
  readonly prefix: string

  #client: Client
  #lastError: Error | undefined
  /** Why the server turned this connection attempt down. It outranks the errors that follow from it. */
  #refusal: Error | undefined
  /** For each script and slot that has been refused, the keys that it had. */
  #refusedRuns = new Map<string, string[]>()
  #connecting: Promise<void> | undefined
  #refreshedAt = 0
  #watchdog: NodeJS.Timeout
  #silences = new WeakMap<object, { bytesRead: number; ticks: number }>()
  #closed = false

  private constructor(client: Client, prefix: string, patience: number) {
    this.prefix = prefix
    this.#client = client
    this.#watchdog = setInterval(() => this.#dropSilent(), patience / SILENT_TICKS).unref()
    // @adonisjs/redis would remove the listeners below when the connection ends.
    client.removeAllListeners('end')
    client.on('error', (error: Error) => this.#failed(error))
    // A cluster reports only its last node's error, and another node may have given the reason.
    client.on('node error', (error: Error) => {
      if (client.status !== 'ready') this.#refusal ??= asRefusal(withoutSecrets(error), prefix)
    })
    for (const event of ['connecting', 'connect'])
      client.on(event, () => (this.#refusal = undefined))
    client.on('ready', () => (this.#lastError = undefined))
    client.on('close', () => this.breaks++)
    client.on('-node', () => this.breaks++)
    client.on('+node', (node: Node) => {
      // ioredis never catches this promise, so losing a node during a slot migration would crash
      // the process.
      const asking = node.asking.bind(node)
      node.asking = () => asking().catch(() => 'OK')
    })
  }

  static create(config: ConnectionConfig, prefix: string, timeout: number): Connection {
    const patience = Math.max(timeout, 1000)
    return new Connection(createClient(config, patience), prefix, patience)
  }

  get isCluster(): boolean {
    return this.#client.isCluster
  }

  /** A `SCAN` pattern for a partition's keys: `prefix`, the shard's tag, then `rest`. */
  pattern(prefix: string, partition: number, rest: string): string {
    const tag = this.isCluster ? SHARD_TAGS[partition] : '{??}'
    return prefix.replace(/[*?[\]\\]/g, '\\$&') + tag + rest
  }

  async run(
    script: Script,
    keys: string[],
    args: (string | Buffer)[],
    prefix: string = this.prefix
  ): Promise<unknown> {
    try {
      if (this.#refusedRuns.size > 0) await this.#requireMended(script, keys, prefix)
      return await this.#send(script, keys, args, prefix)
    } catch (error) {
      if (error instanceof StoreRefusal && error !== this.#refusal) {
        const name = this.#nameOfRun(script, keys)
        if (!this.#refusedRuns.has(name)) this.#refusedRuns.set(name, keys)
      }
      throw error
    }
  }

  /** Rejects with a `StoreRefusal` unless these scripts could do all their work on these keys. */
  checkAccess(scripts: Script[], keys: string[], prefix: string = this.prefix): Promise<void> {
    return requireAccess(scripts, (script, args) => this.#send(script, keys, args, prefix))
  }

  /** The reply to `INFO` from each master. */
  async info(): Promise<string[]> {
    if (!this.#isReady) await this.#ready()
    const masters = 'nodes' in this.#client ? this.#client.nodes('master') : [this.#client]
    return Promise.all(masters.map((master) => master.info()))
  }

  close(): void {
    this.#closed = true
    clearInterval(this.#watchdog)
    this.#client.disconnect()
  }

  get #isReady(): boolean {
    return this.#client.status === 'ready' && !this.#refusal
  }

  async #send(
    script: Script,
    keys: string[],
    args: (string | Buffer)[],
    prefix: string
  ): Promise<unknown> {
    if (!this.#isReady) await this.#ready()
    const command = evalsha(script.sha, prefix, keys, args)
    try {
      return await (this.#client.sendCommand(command) as Promise<unknown>).catch((error: Error) => {
        if (!error.message.startsWith('NOSCRIPT')) throw error
        const named = keys.map((key) => prefix + key)
        return this.#client.callBuffer('eval', script.source, keys.length, ...named, ...args)
      })
    } catch (error) {
      throw this.#classified(error as Error)
    }
  }

  /**
   * A denied command stops a script midway, and its earlier writes stay. Each resend would repeat
   * them, so a script that was refused runs again only once it can finish.
   */
  async #requireMended(script: Script, keys: string[], prefix: string): Promise<void> {
    const name = this.#nameOfRun(script, keys)
    const refusedKeys = this.#refusedRuns.get(name)
    if (!refusedKeys) return
    await this.checkAccess([script], refusedKeys, prefix)
    this.#refusedRuns.delete(name)
  }

  /** Each node of a cluster has its own ACL. */
  #nameOfRun({ sha }: Script, [firstKey]: string[]): string {
    return this.isCluster ? sha + /\{..\}/.exec(firstKey)?.[0] : sha
  }

  #failed(error: Error): void {
    const isFromSelect = Reflect.get(error, 'command')?.name === 'select'
    this.#lastError = withoutSecrets(error)
    this.#refusal ??= asRefusal(error, this.prefix)
    if (!isFromSelect) return
    // ioredis would carry on in database 0.
    this.#refusal ??= error
    this.#client.disconnect(true)
  }

  /**
   * Destroys sockets that have gone silent while a reply is due. It counts timer ticks, because
   * ioredis's `socketTimeout` also ends a healthy socket after the event loop was blocked.
   */
  #dropSilent(): void {
    const client = this.#client
    for (const { stream, commandQueue } of 'nodes' in client ? client.nodes() : [client]) {
      if (!stream) continue
      const { bytesRead } = stream
      const silence = this.#silences.get(stream)
      if (commandQueue.length === 0) this.#silences.delete(stream)
      else if (silence?.bytesRead !== bytesRead) this.#silences.set(stream, { bytesRead, ticks: 1 })
      else if (++silence.ticks >= SILENT_TICKS) {
        stream.destroy(Object.assign(new Error('Redis is silent'), { code: 'ETIMEDOUT' }))
      }
    }
  }

  #classified(error: Error): Error {
    const refusal = this.#refusal ?? asRefusal(withoutSecrets(error), this.prefix)
    if (refusal) return refusal
    if (/user_script/.test(error.message) && !TRANSIENT.test(error.message)) {
      return new StoreFault(`Redis could not run the quota script: ${error.message}`, error)
    }
    if (error.name === 'MaxRetriesPerRequestError') error = this.#lost()
    else if (isFromReplica(error)) this.#lastError = error
    // The slot may have a new master by now.
    if ('nodes' in this.#client && Date.now() - this.#refreshedAt > 2 * RECONNECT_AFTER) {
      this.#refreshedAt = Date.now()
      this.#client.refreshSlotsCache()
    }
    return error
  }

  #lost(): Error {
    return this.#refusal ?? this.#lastError ?? new Error('The connection to Redis was closed')
  }

  /** Resolves or rejects when the current connection attempt ends. */
  #ready(): Promise<void> {
    const client = this.#client
    // Waiting for the next attempt could send a batch long after its caller gave up.
    if (this.#closed || ['reconnecting', 'ready'].includes(client.status))
      return Promise.reject(this.#lost())

    return (this.#connecting ??= new Promise((resolve, reject) => {
      const settle = (): void => {
        client.off('ready', settle).off('close', settle).off('error', settle)
        this.#connecting = undefined
        if (this.#isReady) resolve()
        else reject(this.#lost())
      }
      client.on('ready', settle).on('close', settle).on('error', settle)
      // ioredis stops reconnecting if a failover is announced during an attempt.
      if (client.status === 'wait' || client.status === 'end') client.connect().catch(() => {})
    }))
  }
}
