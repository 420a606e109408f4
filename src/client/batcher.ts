import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { detached } from '../core/detached.js'
import { moveToTime } from '../core/entries.js'
import { QuotaError, StoreFault } from '../core/errors.js'
import type { Operation } from '../core/operations.js'
import type { Batch, BatchResult, QuotaStore } from '../stores/contract.js'
import { fitsPartition, listPartitions } from '../stores/partitions.js'
import { Deadlines } from './deadlines.js'
import { QueuedOperation, type OperationQueue } from './operation_queue.js'
import { Queues, newProducerId } from './queues.js'
import type { StoreClock } from './store_clock.js'
import { Unanswered, type Reply } from './unanswered.js'

/** The deadline of a process's first batch, which has to connect. */
const FIRST_CONNECT = 2000
export const RESEND_AFTER = 20

const MOST_TIMES_LATE = 2
const TOO_SLOW = Object.assign(
  new Error('The store takes longer to answer than the window lasts'),
  { code: 'ETIMEDOUT' }
)

function damagedKey(key: string): StoreFault {
  return new StoreFault(`The store's key ${key} has a damaged value: delete it`)
}

/** What has to be done to a partition before its first batch. */
export type Preparation = {
  isReady(partition: number): boolean
  prepare(partition: number): Promise<unknown>
}

/** What the partitions of one store share. */
export type StoreLink = {
  store: QuotaStore
  clock: StoreClock
  preparation: Preparation
  timeout: number
  /** False until any batch has been answered or has missed its deadline. */
  hasConnected: boolean
  /** For an operation from before the store divided. Not set if the store cannot divide. */
  forward: ((operation: Operation) => Promise<Reply>) | undefined
}

type InFlightBatch = {
  batch: Batch
  queue: OperationQueue
  items: QueuedOperation[]
  ticksLeft: number
  error?: Error
}

/** A batch that was sent and not answered. Call `resolve` once it is known whether it ran. */
export type InDoubtBatch = { batch: Batch; resolve(result: BatchResult | null): void }

/** Gathers one partition's operations into batches, and resends each until its deadline. */
export class Batcher {
  /** While the outage buffer drains, batches go one at a time: a resend could put a refund before its charge. */
  drains = 0

  #link: StoreLink
  #partition: number
  #inFlight: Deadlines<InFlightBatch>
  #queues: Queues
  #sequence = 0
  #scheduled = false

  constructor(link: StoreLink, partition: number, onMissedDeadline: (error: Error) => void) {
    this.#link = link
    this.#partition = partition
    this.#queues = new Queues(link.store)
    this.#inFlight = new Deadlines(link.timeout, ({ error }) => {
      const late = new Error(`The store did not answer within ${link.timeout} ms`)
      onMissedDeadline(error ?? Object.assign(late, { code: 'ETIMEDOUT' }))
    })
  }

  get isBusy(): boolean {
    return this.#queues.hasOperations || this.#inFlight.running.length > 0
  }

  /** The operation leaves with the others of this event-loop turn, or when a batch is full. */
  send(operation: Operation): Promise<Reply> {
    const queue = this.#queues.for(operation)
    return new Promise((resolve, reject) => {
      queue.add(new QueuedOperation(operation, resolve, reject))
      if (queue.length === this.#link.store.batchSize) this.#dispatch(queue)
      else this.#schedule()
    })
  }

  /** Tells every waiting caller that there is no answer. Returns the batches that may have run. */
  abort(error: Error): InDoubtBatch[] {
    this.#link.hasConnected = true
    const inDoubt = this.#inFlight.running.map((inFlight): InDoubtBatch => {
      this.#inFlight.stop(inFlight)
      const { batch, queue, items } = inFlight
      const replies = items.map((_, index) => new Unanswered(error, { batch, index }))
      items.forEach((item, index) => item.resolve(replies[index]))
      return {
        batch,
        resolve(result) {
          replies.forEach((reply, index) => reply.resolve(result?.outcomes[index] ?? null))
          // The old id is retired, so that the store can go on telling what became of its batch.
          queue.idleProducers.push(newProducerId())
        },
      }
    })
    const queued = new Unanswered(error, 'queued')
    for (const queue of this.#queues.all)
      for (const item of queue.take(Infinity)) item.resolve(queued)
    return inDoubt
  }

  /** Without `producer`, it uses an idle one. Do that only while nothing else is sending. */
  createBatch(
    operations: Operation[],
    producer: string = this.#queues.all[0].idleProducers[0]
  ): Batch {
    return {
      producer,
      sequence: ++this.#sequence,
      partition: this.#partition,
      now: undefined,
      operations,
    }
  }

  #schedule(): void {
    if (this.#scheduled) return
    this.#scheduled = true
    setImmediate(() => {
      this.#scheduled = false
      for (const queue of this.#queues.all) this.#dispatch(queue)
    })
  }

  #dispatch(queue: OperationQueue): void {
    if (this.#queues.mustWait(queue)) return
    const { store, timeout, hasConnected } = this.#link
    const keptIdle = this.drains > 0 ? store.producers - 1 : 0
    while (queue.length > 0 && queue.idleProducers.length > keptIdle) {
      const items = queue.take(store.batchSize)
      const operations = items.map((item) => item.operation)
      const batch = this.createBatch(operations, queue.idleProducers.pop())
      const inFlight: InFlightBatch = { batch, queue, items, ticksLeft: 0 }
      this.#inFlight.start(inFlight, hasConnected ? timeout : Math.max(timeout, FIRST_CONNECT))
      // Under steady load each batch starts the next, and would pass its request's context on.
      void detached(() => this.#sendUntilDeadline(inFlight))
    }
  }

  async #sendUntilDeadline(inFlight: InFlightBatch): Promise<void> {
    const { store, clock, preparation } = this.#link
    const sentAt = Date.now()
    while (this.#inFlight.running.includes(inFlight)) {
      let result: BatchResult
      try {
        if (!preparation.isReady(this.#partition)) {
          await preparation.prepare(this.#partition)
          // The store has just answered, and the batch itself has not been sent yet.
          this.#inFlight.renew(inFlight)
          continue
        }
        if (this.#link.forward && this.#forwardStrays(inFlight)) return
        inFlight.batch.now = clock.override
        result = await store.apply(inFlight.batch)
      } catch (error) {
        // A programming error must never pass for an outage, which could let requests through.
        if (error instanceof QuotaError) {
          if (this.#finish(inFlight)) for (const item of inFlight.items) item.reject(error)
          return
        }
        inFlight.error = error as Error
        this.#inFlight.shorten(inFlight)
        await sleep(RESEND_AFTER)
        continue
      }

      clock.learn(result.now, sentAt)
      // Replies that arrive together get a turn each, so the store has new work while Node reads on.
      if (this.#inFlight.running.length > 1) await nextTurn()
      if (this.#finish(inFlight)) this.#deliver(inFlight, result)
      return
    }
  }

  /** Gives up a batch that has not been sent, if it has other partitions' operations. */
  #forwardStrays(inFlight: InFlightBatch): boolean {
    const { store, forward } = this.#link
    const isOwn = ({ operation }: QueuedOperation): boolean =>
      fitsPartition(store, operation, this.#partition)
    if (listPartitions(store).length === 1) this.#link.forward = undefined
    if (inFlight.items.every(isOwn)) return false
    if (!this.#finish(inFlight)) return true
    for (const item of inFlight.items)
      if (!isOwn(item)) forward!(item.operation).then(item.resolve, item.reject)
    inFlight.queue.addFirst(inFlight.items.filter(isOwn))
    this.#schedule()
    return true
  }

  /** False if the batch has been aborted. */
  #finish(inFlight: InFlightBatch): boolean {
    if (!this.#inFlight.stop(inFlight)) return false
    this.#link.hasConnected = true
    const { queue, batch } = inFlight
    queue.idleProducers.push(batch.producer)
    // On a slow link, later batches were only waiting for this one.
    for (const other of this.#inFlight.running) {
      if (other.batch.sequence > batch.sequence) this.#inFlight.renew(other)
    }
    if (queue.length >= this.#link.store.batchSize) this.#dispatch(queue)
    else if (this.#queues.hasOperations) this.#schedule()
    return true
  }

  #deliver({ items, queue }: InFlightBatch, { now, outcomes }: BatchResult): void {
    let again: QueuedOperation[] | undefined
    for (let index = 0; index < items.length; index++) {
      const item = items[index]
      const outcome = outcomes[index]
      if (outcome.verdict === 'damaged') item.reject(damagedKey(outcome.text))
      else if (outcome.verdict !== 'again') item.resolve(outcome)
      else if (!outcome.text && ++item.timesLate > MOST_TIMES_LATE) {
        item.resolve(new Unanswered(TOO_SLOW, 'queued'))
      } else {
        moveToTime(item.operation, now)
        ;(again ??= []).push(item)
      }
    }
    if (!again) return
    // They go first, or a long queue could outlast their new window too.
    queue.addFirst(again)
    this.#schedule()
  }
}
