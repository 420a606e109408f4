import type { StoreClient } from '../client/store_client.js'
import { detached } from '../core/detached.js'
import { QuotaError } from '../core/errors.js'
import { SHARED_SHARD } from '../core/keys.js'
import type { Reporter } from '../core/reporter.js'
import type { Send } from './records.js'
import type { Replica } from './replica.js'
import { NoAnswer, backgroundSender, backupSender, foregroundSender } from './senders.js'

const POLL_EVERY = 400
/** A longer gap between ticks means that the process was blocked or frozen, or has been resting. */
const LONGEST_GAP = 900
/** An app with no overrides stops polling after a minute with no calls. */
const IDLE_TICKS = 60_000 / POLL_EVERY

/** Keeps the replica within a second of the store, from the first time that it is needed. */
export class Poller {
  #replica: Replica
  #client: StoreClient
  #reporter: Reporter
  #timeout: number
  #foreground: Send
  #background: Send
  #timer: NodeJS.Timeout | undefined
  #tickedAt = -Infinity
  #idleTicks = 0
  #polling: Promise<unknown> | undefined
  #catchingUp: Promise<void> | undefined

  constructor(replica: Replica, client: StoreClient, reporter: Reporter, timeout: number) {
    this.#replica = replica
    this.#client = client
    this.#reporter = reporter
    this.#timeout = timeout
    this.#foreground = foregroundSender(client)
    this.#background = backgroundSender(client, timeout)
  }

  /** A promise only if no poll has been keeping the replica current. An outage ends the wait. */
  ready(): Promise<void> | undefined {
    this.#idleTicks = 0
    if (this.#catchingUp || (this.#replica.isLoaded && !this.#hasGap)) return this.#catchingUp
    return (this.#catchingUp = this.#catchUp().finally(() => (this.#catchingUp = undefined)))
  }

  /** Stops polling until the replica is needed again. Resolves once no poll is in flight. */
  async rest(): Promise<void> {
    clearInterval(this.#timer)
    this.#timer = undefined
    this.#tickedAt = -Infinity
    await this.#polling
  }

  get #hasGap(): boolean {
    return performance.now() - this.#tickedAt > LONGEST_GAP
  }

  async #catchUp(): Promise<void> {
    try {
      await this.#replica.update(this.#foreground)
    } catch (error) {
      // Deciding without the overrides would bill by the wrong limits.
      if (!(error instanceof NoAnswer) && !this.#replica.isLoaded) throw error
      this.#report(error)
      // Later tries are the timer's, so that calls do not keep waiting for an unreachable ledger.
      if (!this.#timer) await this.#readBackups()
    }
    this.#tickedAt = performance.now()
    this.#timer ??= detached(() => setInterval(() => this.#tick(), POLL_EVERY).unref())
  }

  #tick(): void {
    const isIdle = ++this.#idleTicks > IDLE_TICKS && this.#replica.tenants.size === 0
    if (isIdle || this.#client.isStopped) return void this.rest()
    const startedAt = performance.now()
    // After a gap, calls have to wait until a read has got through.
    if (!this.#hasGap) this.#tickedAt = startedAt
    const { failure } = this.#client.breakers.get(this.#client.partitionOf(SHARED_SHARD)) ?? {}
    if (this.#catchingUp) return
    this.#polling ??= (failure ? this.#readBackups() : this.#replica.update(this.#background))
      .then(
        () => this.#timer && (this.#tickedAt = Math.max(this.#tickedAt, startedAt)),
        (error) => this.#report(error)
      )
      .finally(() => (this.#polling = undefined))
  }

  /** For a process that has started during an outage. */
  async #readBackups(): Promise<void> {
    const send = this.#replica.isLoaded ? undefined : backupSender(this.#client, this.#timeout)
    if (send) await this.#replica.update(send).catch(() => {})
  }

  /** Calls report an outage themselves. */
  #report(error: unknown): void {
    if (error instanceof QuotaError && this.#replica.tenants.size > 0)
      this.#reporter.failureOnce('Overrides cannot be read, so the last known ones hold', error)
  }
}
