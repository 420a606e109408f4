import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { blankRead } from '../core/entries.js'
import { QuotaError, StoreRefusal } from '../core/errors.js'
import type { Operation } from '../core/operations.js'
import { Batcher, RESEND_AFTER, type InDoubtBatch, type StoreLink } from './batcher.js'
import { Unanswered, type Reply } from './unanswered.js'

const PROBE_EVERY = 200

const CATCHING_UP = Object.assign(new Error('The outage buffer is being charged'), {
  code: 'EAGAIN',
})

export type BreakerListener = {
  /** Called again if the store goes on to refuse the app. */
  opened(breaker: CircuitBreaker): void
  /** Called once no batch is in doubt any more, before any new operation is sent. */
  closed(breaker: CircuitBreaker): void
}

/** A store that reports a fault is reachable, and the next call should get that error. */
function unlessOutage(error: unknown): null {
  if (error instanceof QuotaError) return null
  throw error
}

/**
 * Guards one partition of the store. It opens when a batch misses its deadline, and then answers at
 * once that the store is unreachable, until a probe gets through.
 */
export class CircuitBreaker {
  readonly batcher: Batcher
  readonly partition: number
  /** Any shard of the partition. */
  readonly shard: number
  /** Set while it is open. */
  failure: Error | undefined
  /** Set while a backlog is sent that is too long for new operations to wait behind. */
  catchingUp = false

  #link: StoreLink
  #listener: BreakerListener
  #inDoubt: InDoubtBatch[] = []
  #stopped = false

  constructor(link: StoreLink, partition: number, shard: number, listener: BreakerListener) {
    this.batcher = new Batcher(link, partition, (error) => this.#open(error))
    this.#link = link
    this.partition = partition
    this.shard = shard
    this.#listener = listener
  }

  get turnsAway(): boolean {
    return this.failure !== undefined || this.catchingUp
  }

  send(operation: Operation, isPending: boolean): Promise<Reply> {
    // With no turn of the event loop, a caller that loops would keep the probe from running.
    if (this.failure) return nextTurn(new Unanswered(this.failure))
    if (this.catchingUp && !isPending) return nextTurn(new Unanswered(CATCHING_UP))
    return this.batcher.send(operation)
  }

  /** Opens for good, and gives up on whatever is in flight. */
  stop(): void {
    this.#stopped = true
    this.#open(new Error('The app has shut down'))
  }

  #open(error: Error): void {
    const opens = !this.failure && !this.#stopped
    this.failure = error
    if (opens) this.#listener.opened(this)
    this.#inDoubt.push(...this.batcher.abort(error))
    if (opens) void this.#recover()
  }

  async #recover(): Promise<void> {
    await sleep(RESEND_AFTER)
    while (!this.#stopped && !(await this.#probe().catch((error) => this.#stillOpen(error)))) {
      await sleep(PROBE_EVERY, undefined, { ref: false })
    }
    if (this.#stopped) return
    this.failure = undefined
    this.#listener.closed(this)
  }

  #stillOpen(error: Error): false {
    const isNews = error instanceof StoreRefusal && !(this.failure instanceof StoreRefusal)
    if (!isNews || this.#stopped) return false
    this.failure = error
    this.#listener.opened(this)
    return false
  }

  /** Cancels the batches in doubt. That shows the store is back, and whether each of them ran. */
  async #probe(): Promise<boolean> {
    const { store, clock, preparation } = this.#link
    // No batch is sent to a partition that is not prepared, so then none of them ran.
    const isReady = (await preparation.prepare(this.partition).catch(unlessOutage)) !== null
    while (this.#inDoubt.length > 0) {
      const [{ batch, resolve }] = this.#inDoubt
      const result = isReady ? await store.cancel(batch).catch(unlessOutage) : null
      if (this.#stopped) return false
      resolve(result)
      this.#inDoubt.shift()
    }
    if (isReady && !clock.isKnown) await this.#readClock()
    return true
  }

  /** A process that started during the outage has timed its buffer by its own clock. */
  async #readClock(): Promise<void> {
    const { store, clock } = this.#link
    const [batch, sentAt] = [this.batcher.createBatch([blankRead(this.shard)]), Date.now()]
    const result = await store.apply(batch).catch(unlessOutage)
    if (result) clock.learn(result.now, sentAt)
  }
}
