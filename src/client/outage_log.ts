import { setTimeout as sleep } from 'node:timers/promises'
import { entryWith, moveToTime, pastTime } from '../core/entries.js'
import { DependencyRecovered } from '../core/events.js'
import type { Entry, Operation, Outcome } from '../core/operations.js'
import type { Reporter } from '../core/reporter.js'
import type { CircuitBreaker } from './circuit_breaker.js'
import { compensationsAfter, type Cancellation } from './compensation.js'
import { DeferredRefunds } from './deferred_refunds.js'
import { OutageBuffer } from './outage_buffer.js'
import {
  LOGGED_AT_ONCE,
  correctSkew,
  logLost,
  sumUnits,
  type PendingOperation,
} from './pending_operation.js'
import type { StoreClient } from './store_client.js'
import { Unanswered } from './unanswered.js'

/** Over all partitions. */
const MOST_BYTES = 64 * 2 ** 20

/** How long a shutdown waits for an unreachable store, and for calls that keep coming. */
const LAST_CHANCE = 3000
const LONGEST_SHUTDOWN = 15_000

/** The most summed charges that are sent at once, and that a new call waits behind. */
const PAGE = 20_000

const NOT_COUNTED: Outcome['verdict'][] = ['refused', 'conflict', 'again']

type Outage = { since: number; replayed: number; amount: number; dropped: number }

/** Keeps the operations that the store did not answer, and sends them once when it is back. */
export class OutageLog {
  readonly deferredRefunds = new DeferredRefunds((refund) => this.add(refund))

  #client: StoreClient
  #reporter: Reporter
  #onDelivered: (entries: Entry[], outcome: Outcome) => void
  #buffers = new Map<CircuitBreaker, OutageBuffer>()
  #inDoubt = new Set<PendingOperation>()
  #outage: Outage | undefined

  /** `onDelivered` is told of usage that reached the store late. */
  constructor(
    client: StoreClient,
    reporter: Reporter,
    onDelivered: (entries: Entry[], outcome: Outcome) => void
  ) {
    this.#client = client
    this.#reporter = reporter
    this.#onDelivered = onDelivered
    client.listener = {
      opened: (error) => this.#startOutage(error),
      closed: (breaker) => void this.#catchUp(breaker),
    }
    client.clock.onSkewKnown = (skew) => {
      for (const buffer of this.#buffers.values()) buffer.correctSkew(skew)
      for (const pending of this.#inDoubt) correctSkew(pending, skew)
    }
  }

  /** The operations and sums that wait for the store. */
  get size(): number {
    return this.#inDoubt.size + this.deferredRefunds.size + this.#sum('size')
  }

  get downSince(): number | undefined {
    return this.#outage?.since
  }

  /** The caller went ahead at `at`, so the operation must take effect once, whether or not it ran. */
  keep(pending: PendingOperation, reply: Unanswered, at: number): void {
    const { inDoubt } = reply
    at = pastTime(pending.operation) ?? at
    const operation = { ...pending.operation, at } as Operation
    if (operation.type === 'charge' && operation.enforcement === 'enforce') {
      operation.enforcement = 'force'
      operation.entries = operation.entries.map((entry) =>
        Object.assign(entryWith(entry, entry.amount, entry.held, at), { unchecked: entry.amount })
      )
    }
    const late = { ...pending, operation }
    this.#whenKnown(late, reply, (outcome) => {
      if (outcome && !NOT_COUNTED.includes(outcome.verdict)) return this.#delivered(late, outcome)
      moveToTime(operation, pastTime(operation)!)
      this.add(late, inDoubt)
    })
  }

  /** The caller was turned away, so the charge is undone if it ran. */
  cancel(cancellation: Cancellation, reply: Unanswered): void {
    const { operation } = cancellation
    const now = this.#client.clock.now()
    // These are what a shutdown logs, if it comes while the charge is still in doubt.
    const charged = operation.enforcement === 'check' ? [] : operation.entries
    const entries = charged.map((entry) => entryWith(entry, -entry.amount, 0, now))
    this.#whenKnown({ operation: { ...operation, entries } }, reply, (outcome) => {
      for (const pending of compensationsAfter(cancellation, outcome)) this.add(pending, true)
    })
  }

  /** Counts a call for `DependencyRecovered`, however many operations it left. */
  countCall(): void {
    if (this.#outage) this.#outage.replayed++
  }

  /** Sends it now or, if its partition is unreachable, when that is back. */
  add(pending: PendingOperation, isOldest: boolean = false): void {
    if (this.#client.isStopped) return this.#logLost([pending], 'the app shut down')
    const breaker = this.#client.breaker(pending.operation.shard)
    const buffer = this.#buffer(breaker)
    if (isOldest) buffer.addOldest(pending)
    else buffer.add(pending)

    if (!breaker.turnsAway) void this.#drain(breaker, buffer.take())
    else if (this.#sum('bytes') > MOST_BYTES) {
      const [largest] = [...this.#buffers.values()].sort((a, b) => b.bytes - a.bytes)
      const dropped = largest.take(LOGGED_AT_ONCE)
      this.#outage!.dropped += sumUnits(dropped)
      this.#logLost(dropped, 'the outage buffer is full')
    }
  }

  /** Takes back a plain charge that never reached the store. False if it has been sent. */
  withdraw(entry: Entry, at: number): boolean {
    return this.#buffer(this.#client.breaker(entry.shard)).withdraw(entry, at)
  }

  /** Waits for what is in flight, stops the client, and logs what the store could not be given. */
  async close(): Promise<void> {
    const isBusy = ({ failure, batcher }: CircuitBreaker): boolean =>
      failure ? this.size > 0 : batcher.isBusy
    let unreachable = 0
    for (let waited = 0; waited < LONGEST_SHUTDOWN && unreachable < LAST_CHANCE; waited += 10) {
      await sleep(10)
      if (waited >= LAST_CHANCE / 2) this.deferredRefunds.releaseAll()
      if (this.deferredRefunds.size === 0 && !this.#breakers.some(isBusy)) break
      if (this.#breakers.some(({ failure }) => failure)) unreachable += 10
    }

    this.#client.stop()
    await sleep(0)
    this.deferredRefunds.releaseAll()
    for (const buffer of this.#buffers.values()) this.#logLost(buffer.take(), 'the app shut down')
    this.#logLost([...this.#inDoubt], 'the app shut down, and the store may or may not need this')
  }

  get #breakers(): CircuitBreaker[] {
    return [...this.#client.breakers.values()]
  }

  #buffer(breaker: CircuitBreaker): OutageBuffer {
    if (!this.#buffers.has(breaker)) this.#buffers.set(breaker, new OutageBuffer())
    return this.#buffers.get(breaker)!
  }

  #sum(field: 'size' | 'bytes'): number {
    let total = 0
    for (const buffer of this.#buffers.values()) total += buffer[field]
    return total
  }

  #whenKnown(
    pending: PendingOperation,
    reply: Unanswered,
    listener: (outcome: Outcome | null) => void
  ): void {
    if (reply.inDoubt) this.#inDoubt.add(pending)
    reply.whenKnown((outcome) => {
      this.#inDoubt.delete(pending)
      listener(outcome)
    })
  }

  #startOutage(error: Error): void {
    if (this.#outage) return
    this.#outage = { since: Date.now(), replayed: 0, amount: 0, dropped: 0 }
    const { dependency } = this.#client.store
    this.#reporter.logger.error({ err: error, dependency }, 'The quota store is unavailable')
  }

  #endOutage({ since, ...counts }: Outage): void {
    this.#outage = undefined
    const { dependency } = this.#client.store
    const fields = { dependency, downFor: Date.now() - since, ...counts }
    this.#reporter.logger.info(fields, 'The quota store is back')
    this.#reporter.emit(DependencyRecovered, fields)
  }

  async #catchUp(breaker: CircuitBreaker): Promise<void> {
    const buffer = this.#buffer(breaker)
    for (let left = buffer.points; left > PAGE && !breaker.failure; left -= PAGE) {
      breaker.catchingUp = true
      await this.#drain(breaker, buffer.takeSums(PAGE))
    }
    breaker.catchingUp = false
    if (!breaker.failure) await this.#drain(breaker, buffer.take())
  }

  /** These are queued ahead of new calls, so that those see their usage. */
  async #drain({ batcher }: CircuitBreaker, list: PendingOperation[]): Promise<void> {
    batcher.drains++
    const sends = list.map(async (pending) => {
      try {
        const now = this.#client.clock.now()
        const reply = await this.#client.send(pending.operation, now, true)
        if (reply instanceof Unanswered) this.keep(pending, reply, now)
        else this.#delivered(pending, reply)
      } catch (error) {
        this.#logLost([pending], (error as Error).message)
      }
    })
    await Promise.all(sends)
    batcher.drains--

    const goesOn = (one: CircuitBreaker): boolean => one.turnsAway || one.batcher.drains > 0
    if (this.#outage && !this.#breakers.some(goesOn)) this.#endOutage(this.#outage)
  }

  #delivered(pending: PendingOperation, outcome: Outcome): void {
    if (outcome.verdict === pending.next?.verdict) this.add(pending.next.pending)
    if (outcome.verdict === 'overflow') this.#logLost([pending], 'the counter cannot go that high')
    if (outcome.verdict !== 'applied' || pending.isCompensation) return
    if (this.#outage) this.#outage.amount += sumUnits([pending])
    this.#onDelivered(pending.operation.entries, outcome)
  }

  #logLost(list: PendingOperation[], reason: string): void {
    if (list.length > 0) logLost(this.#reporter, list, reason, this.#client.clock.now())
  }
}
