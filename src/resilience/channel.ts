import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { moveToTime, type Order } from '../accounting/charge.js'
import { QuotaError } from '../errors.js'
import type { Batch, BatchResult, QuotaStore } from '../stores/contract.js'
import { receiptKey } from '../stores/keys.js'
import { Waiter, type CallQueue } from './call_queue.js'
import { Deadlines } from './deadlines.js'
import { Miss, type Answer } from './miss.js'
import { Queues } from './queues.js'
import type { StoreClock } from './store_clock.js'

const FIRST_CONNECT = 2000
const RESEND_AFTER = 20
const PROBE_EVERY = 200

const CATCHING_UP = Object.assign(new Error('The outage buffer is being charged'), {
  code: 'EAGAIN',
})

const MOST_LATE = 2
const TOO_SLOW = Object.assign(
  new Error('The store takes longer to answer than the window lasts'),
  { code: 'ETIMEDOUT' }
)

type Flight = { batch: Batch; queue: CallQueue; calls: Waiter[]; ticksLeft: number; error?: Error }
type Doubt = { batch: Batch; queue: CallQueue; misses: Miss[] }

/** A store that reports a fault is there, and the next call should get that error. */
function unlessOutage(error: unknown): null {
  if (error instanceof QuotaError) return null
  throw error
}

/** What has to be done to a partition before its first batch. */
export type Preparation = {
  isReady(partition: number): boolean
  prepare(partition: number): Promise<unknown>
}

export type ChannelOptions = {
  preparation: Preparation
  store: QuotaStore
  /** Any shard of the partition. */
  shard: number
  clock: StoreClock
  timeout: number
  /** Shared by the partitions: only the process's first connect gets longer than a deadline. */
  contact: { made: boolean }
  onDown(error: Error): void
  /** Called once every doubt is resolved, before any new call is taken. */
  onUp(): void
}

/**
 * The way to one partition of the store. It gathers the calls of an event-loop turn into batches
 * and resends them until their deadline. After a miss it answers at once, until a probe gets through.
 */
export class Channel {
  /** Set while the store is away. */
  failure: Error | undefined
  /** While there is one, batches go one at a time: a resend could put a refund before its charge. */
  replays = 0
  /** Set while a backlog goes first that is too long for a new call to wait behind. */
  catchingUp = false

  #partition: number
  #options: ChannelOptions
  #deadlines: Deadlines<Flight>
  #queues: Queues
  #sequence = 0
  #scheduled = false
  #doubts: Doubt[] = []
  #closed = false

  constructor(partition: number, options: ChannelOptions) {
    this.#partition = partition
    this.#options = options
    this.#queues = new Queues(options.store)
    this.#deadlines = new Deadlines(options.timeout, (flight) => {
      const missed = new Error(`The store did not answer within ${options.timeout} ms`)
      this.#open(flight.error ?? Object.assign(missed, { code: 'ETIMEDOUT' }))
    })
  }

  get isAway(): boolean {
    return this.failure !== undefined || this.catchingUp
  }

  get isBusy(): boolean {
    return this.#queues.hasCalls || this.#deadlines.running.length > 0
  }

  send(order: Order, owed: boolean): Promise<Answer> {
    // With no turn of the event loop, a caller that loops would keep the probe from running.
    if (this.failure) return nextTurn(new Miss(this.failure))
    if (this.catchingUp && !owed) return nextTurn(new Miss(CATCHING_UP))
    const queue = this.#queues.for(order)
    return new Promise((resolve, reject) => {
      queue.add(new Waiter(order, resolve, reject))
      if (queue.length === this.#options.store.batchSize) this.#dispatch(queue)
      else this.#schedule()
    })
  }

  /** Gives up on whatever is under way. */
  close(): void {
    this.#closed = true
    this.#open(new Error('The app has shut down'))
  }

  #schedule(): void {
    if (this.#scheduled) return
    this.#scheduled = true
    setImmediate(() => {
      this.#scheduled = false
      for (const queue of this.#queues.all) this.#dispatch(queue)
    })
  }

  #dispatch(queue: CallQueue): void {
    if (this.#queues.mustWait(queue)) return
    const { store, timeout, contact } = this.#options
    const unused = this.replays > 0 ? store.lanes - 1 : 0
    while (queue.length > 0 && queue.idleLanes.length > unused) {
      const calls = queue.take(store.batchSize)
      const orders = calls.map((call) => call.order)
      const batch = this.#batch(queue.idleLanes.pop()!, orders)
      const flight: Flight = { batch, queue, calls, ticksLeft: 0 }
      this.#deadlines.start(flight, contact.made ? timeout : Math.max(timeout, FIRST_CONNECT))
      void this.#fly(flight)
    }
  }

  #batch(lane: string, operations: Order[]): Batch {
    return {
      lane,
      sequence: ++this.#sequence,
      partition: this.#partition,
      now: undefined,
      operations,
    }
  }

  async #fly(flight: Flight): Promise<void> {
    const { store, clock, preparation } = this.#options
    const sentAt = Date.now()
    while (this.#deadlines.running.includes(flight)) {
      let result: BatchResult
      try {
        if (!preparation.isReady(this.#partition)) {
          await preparation.prepare(this.#partition)
          // The store has just answered, and the batch has not had its turn yet.
          this.#deadlines.renew(flight)
          continue
        }
        flight.batch.now = clock.override
        result = await store.apply(flight.batch)
      } catch (error) {
        // A programming error must never pass for an outage, which could let requests through.
        if (error instanceof QuotaError) {
          if (this.#land(flight)) for (const call of flight.calls) call.reject(error)
          return
        }
        flight.error = error as Error
        this.#deadlines.shorten(flight)
        await sleep(RESEND_AFTER)
        continue
      }

      clock.learn(result.now, sentAt)
      // Replies that arrive together get a turn each, so the store has new work while Node reads on.
      if (this.#deadlines.running.length > 1) await nextTurn()
      if (this.#land(flight)) this.#deliver(flight, result)
      return
    }
  }

  #land(flight: Flight): boolean {
    if (!this.#deadlines.stop(flight)) return false
    this.#options.contact.made = true
    const { queue } = flight
    queue.idleLanes.push(flight.batch.lane)
    // On a narrow link, later batches were only waiting for this one.
    for (const other of this.#deadlines.running) {
      if (other.batch.sequence > flight.batch.sequence) this.#deadlines.renew(other)
    }
    if (queue.length >= this.#options.store.batchSize) this.#dispatch(queue)
    else if (this.#queues.hasCalls) this.#schedule()
    return true
  }

  #deliver({ calls, queue }: Flight, { now, outcomes }: BatchResult): void {
    let again: Waiter[] | undefined
    for (let index = 0; index < calls.length; index++) {
      const call = calls[index]
      if (outcomes[index].verdict !== 'again') call.resolve(outcomes[index])
      else if (!outcomes[index].text && ++call.lateBy > MOST_LATE)
        call.resolve(new Miss(TOO_SLOW, 'queued'))
      else {
        moveToTime(call.order, now)
        ;(again ??= []).push(call)
      }
    }
    if (!again) return
    // They go first, or a long queue could outlast their new window too.
    queue.addFirst(again)
    this.#schedule()
  }

  #open(error: Error): void {
    const wasUp = !this.failure
    this.failure = error
    this.#options.contact.made = true
    if (wasUp && !this.#closed) this.#options.onDown(error)

    for (const flight of this.#deadlines.running) {
      this.#deadlines.stop(flight)
      const misses = flight.calls.map(() => new Miss(error, 'sent'))
      this.#doubts.push({ batch: flight.batch, queue: flight.queue, misses })
      flight.calls.forEach((call, index) => call.resolve(misses[index]))
    }
    const queued = new Miss(error, 'queued')
    for (const call of this.#queues.all.flatMap((queue) => queue.take(Infinity)))
      call.resolve(queued)
    if (wasUp && !this.#closed) void this.#recover()
  }

  async #recover(): Promise<void> {
    await sleep(RESEND_AFTER)
    while (!this.#closed && !(await this.#probe()))
      await sleep(PROBE_EVERY, undefined, { ref: false })
    if (this.#closed) return
    this.failure = undefined
    this.#options.onUp()
  }

  /** The probe is the question that has to be asked anyway: did these batches run? */
  async #probe(): Promise<boolean> {
    const { store, clock, shard, preparation } = this.#options
    try {
      // No batch is sent to a partition that is not prepared, so none of them ran.
      const isReady = (await preparation.prepare(this.#partition).catch(unlessOutage)) !== null
      while (this.#doubts.length > 0) {
        const [{ batch, queue, misses }] = this.#doubts
        const result = isReady ? await store.cancel(batch).catch(unlessOutage) : null
        if (this.#closed) return false
        misses.forEach((miss, index) => miss.resolve(result?.outcomes[index] ?? null))
        queue.idleLanes.push(batch.lane)
        this.#doubts.shift()
      }
      // A process that began in the outage has timed its buffer by its own clock.
      if (isReady && !clock.isKnown) {
        const sentAt = Date.now()
        const read: Order = { type: 'note', shard, entries: [], key: receiptKey(shard, 'note', '') }
        const result = await store
          .apply(this.#batch(this.#queues.all[0].idleLanes[0], [read]))
          .catch(unlessOutage)
        if (result) clock.learn(result.now, sentAt)
      }
      return true
    } catch {
      return false
    }
  }
}
