import { detached } from '../../core/detached.js'
import { StoreFault, StoreRefusal } from '../../core/errors.js'
import { SHARD_TAGS } from '../../core/keys.js'
import { requireAccess } from './access.js'
import {
  RECONNECT_AFTER,
  createClient,
  hasOldLogin,
  isFromReplica,
  nodeOptions,
  type Client,
  type ConnectionConfig,
  type Node,
} from './client.js'
import type { LoginSources } from './login.js'
import { CROSS_SLOT, asRefusal, withoutSecrets } from './refusals.js'
import { script as toScript, type Script } from './scripts.js'
import { evalsha } from './wire.js'

export type ConnectionSettings = { prefix: string; timeout: number; logins: LoginSources }

const SILENT_TICKS = 10

/** Cluster errors that may go away on a retry. */
const TRANSIENT = /TRYAGAIN|CLUSTERDOWN|non local key/

const EMPTY_SCRIPT = toScript('return 1')

function blankIfDenied(error: Error): string {
  if (error.name === 'ReplyError') return ''
  throw error
}

/** The store's own connection, made from the app's settings. It reconnects forever. */
export class Connection {
  /** Counts lost sockets. After each one, the server may be a different one. */
  breaks = 0

  /** The start of every key. */
  readonly prefix: string

  /** A cluster may be behind one address, so this is false until `findLayout` says otherwise. */
  isCluster: boolean
  isLayoutKnown: boolean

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

  constructor(config: ConnectionConfig, { prefix, timeout, logins }: ConnectionSettings) {
    const patience = Math.max(timeout, 1000)
    this.prefix = prefix
    const client = (this.#client = createClient(config, patience, logins))
    this.isCluster = client.isCluster
    this.isLayoutKnown = client.isCluster || !!nodeOptions(config).sentinels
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

  /** Only a cluster objects to a script that has keys on every shard. */
  async findLayout(): Promise<void> {
    if (this.isLayoutKnown) return
    await this.#send(EMPTY_SCRIPT, SHARD_TAGS, [], this.prefix).catch((error: Error) => {
      if (!CROSS_SLOT.test(error.message)) throw error
      this.isCluster = true
    })
    this.isLayoutKnown = true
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

  /** The reply to `INFO` from each master, which is blank if it is denied. */
  async info(): Promise<string[]> {
    if (!this.#isReady) await this.#ready()
    const masters = 'nodes' in this.#client ? this.#client.nodes('master') : [this.#client]
    return Promise.all(masters.map((master) => master.info().catch(blankIfDenied)))
  }

  close(): void {
    this.#closed = true
    clearInterval(this.#watchdog)
    this.#client.disconnect()
  }

  get #isReady(): boolean {
    return this.#client.status === 'ready' && !this.#refusal
  }

  get #nodes(): Node[] {
    return 'nodes' in this.#client ? this.#client.nodes() : [this.#client]
  }

  async #send(
    script: Script,
    keys: string[],
    args: (string | Buffer)[],
    prefix: string
  ): Promise<unknown> {
    if (!this.#isReady) await this.#ready()
    const sendSource = (): Promise<unknown> => {
      const named = keys.map((key) => prefix + key)
      return this.#client.callBuffer('eval', script.source, keys.length, ...named, ...args)
    }
    try {
      // It is shorter than its digest, and a new server would cost it a second round trip.
      if (script === EMPTY_SCRIPT) return await sendSource()
      const command = evalsha(script.sha, prefix, keys, args)
      return await (this.#client.sendCommand(command) as Promise<unknown>).catch((error: Error) => {
        if (!error.message.startsWith('NOSCRIPT')) throw error
        return sendSource()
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
    for (const { stream, commandQueue } of this.#nodes) {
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
    if (refusal) {
      // The user that the app has moved on from may have lost its permissions.
      for (const { stream } of this.#nodes.filter(hasOldLogin)) stream.destroy()
      return refusal
    }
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
      if (client.status === 'wait' || client.status === 'end')
        detached(() => client.connect()).catch(() => {})
    }))
  }
}
