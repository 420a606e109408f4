import { setTimeout as sleep } from 'node:timers/promises'
import { entryWith, moveToTime, pastTime } from '../core/entries.js'
import { StoreRefusal } from '../core/errors.js'
import { DependencyRecovered } from '../core/events.js'
import type { Entry, Operation, Outcome } from '../core/operations.js'
import type { Reporter } from '../core/reporter.js'
import { Adoption } from './adoption.js'
import { Backlog, type BacklogParts } from './backlog.js'
import { Bundler } from './bundle.js'
import type { CircuitBreaker } from './circuit_breaker.js'
import { compensationsAfter } from './compensation.js'
import { DeferredRefunds } from './deferred_refunds.js'
import { Delivery, hasCounted } from './delivery.js'
import {
  describeUsage,
  logLost,
  sumUnits,
  type Cancellation,
  type PendingOperation,
} from './pending_operation.js'
import type { SentBundles } from './sent_bundles.js'
import type { Spool } from './spool.js'
import type { StoreClient } from './store_client.js'
import type { Unanswered } from './unanswered.js'

/** What is kept in memory, compressed, for a spool that cannot be written. */
const MOST_UNSAVED_BYTES = 64 * 2 ** 20
/** A buffer of this size is saved at once, so that no one save holds up the app for long. */
const MOST_BUFFERED = 10_000

/** How long a shutdown waits for an unreachable store, and for calls that keep coming. */
const LAST_CHANCE = 3000
const LONGEST_SHUTDOWN = 15_000

type Outage = { since: number; replayed: number; amount: number; dropped: number }

type Parts = {
  client: StoreClient
  spool: Spool
  sent: SentBundles
  reporter: Reporter
  /** Is told of usage that reached the store late. */
  onDelivered(entries: Entry[], outcome: Outcome): void
}

/** Keeps and saves the operations that the store did not answer, and sends them when it is back. */
export class OutageLog {
  readonly deferredRefunds: DeferredRefunds
  readonly adoption: Adoption

  #parts: Parts
  #backlogParts: BacklogParts
  #backlogs = new Map<CircuitBreaker, Backlog>()
  #outage: Outage | undefined
  /** The slots whose units are in the outage's `amount`. A bundle may be sent more than once. */
  #counted = new Map<string, boolean[]>()
  #isClosed = false

  constructor(parts: Parts) {
    const { client, spool, sent, reporter } = (this.#parts = parts)
    const bundler = new Bundler()
    const delivery = new Delivery(client, {
      delivered: (pending, verdict, outcome) => this.#delivered(pending, verdict, outcome),
      follows: (pending) => this.add(pending),
    })
    this.#backlogParts = {
      ...{ bundler, spool, sent, delivery, clock: client.clock },
      onSaveFailed: (error) =>
        spool.hasPlaces && reporter.failureOnce('Pending quota usage cannot be saved', error),
      onFaults: (faults, isSaved) => {
        for (const [pending, error] of faults) {
          if (isSaved) reporter.failureOnce(`Quota usage has to wait: ${error.message}`, error)
          else this.#logLost([pending], error.message)
        }
      },
    }
    this.deferredRefunds = new DeferredRefunds(bundler, spool, (refund) => {
      this.add(refund)
      const backlog = this.#backlog(refund.operation.shard)
      return backlog.drain().then(() => backlog.save())
    })
    const isOwn = (id: string): boolean =>
      this.deferredRefunds.has(id) || this.#all.some((backlog) => backlog.has(id))
    this.adoption = new Adoption({ ...parts, delivery, isOwn })
    client.listener = {
      opened: (breaker) => this.#opened(breaker),
      closed: (breaker) => {
        breaker.catchingUp = true
        this.#drain(this.#backlog(breaker.shard))
      },
    }
  }

  /** The operations and sums of this process that wait for the store. */
  get size(): number {
    return this.#all.reduce((total, { size }) => total + size, this.deferredRefunds.size)
  }

  get downSince(): number | undefined {
    return this.#outage?.since
  }

  /** Whether a new operation on this shard could overtake one that is pending. */
  isBehind(shard: number): boolean {
    return !this.#parts.client.breaker(shard).turnsAway && this.#backlog(shard).size > 0
  }

  /** The caller went ahead at `at`, so the operation must take effect once, whether or not it ran. */
  keep(pending: PendingOperation, reply: Unanswered, at: number): void {
    at = pastTime(pending.operation) ?? at
    const operation = { ...pending.operation, at } as Operation
    if (operation.type === 'charge' && operation.enforcement === 'enforce') {
      operation.enforcement = 'force'
      operation.entries = operation.entries.map((entry) =>
        Object.assign(entryWith(entry, entry.amount, entry.held, at), { unchecked: entry.amount })
      )
    }
    const late = { ...pending, operation }
    if (reply.doubt) return this.add({ ...late, doubt: reply.doubt })
    reply.whenKnown((outcome) => {
      if (!hasCounted(outcome)) {
        moveToTime(operation, at)
        return this.add(late)
      }
      if (outcome.verdict === late.next?.verdict) this.add(late.next.pending)
      this.#delivered(late, outcome.verdict, outcome)
    })
  }

  /** The caller was turned away, so the charge is undone if it ran. */
  cancel(cancellation: Cancellation, reply: Unanswered): void {
    const [{ operation }, { doubt }] = [cancellation, reply]
    if (!doubt) {
      return reply.whenKnown((outcome) => {
        for (const undo of compensationsAfter(cancellation, outcome)) this.add(undo)
      })
    }
    const now = this.#parts.client.clock.now()
    const charged = operation.enforcement === 'check' ? [] : operation.entries
    const entries = charged.map((entry) => entryWith(entry, -entry.amount, 0, now))
    this.add({ operation: { ...operation, entries }, cancellation, doubt })
  }

  /** Counts a call for `DependencyRecovered`, however many operations it left. */
  countCall(): void {
    if (this.#outage) this.#outage.replayed++
  }

  /** Sends it now or, if its partition is unreachable, when that is back. */
  add(pending: PendingOperation): void {
    const { shard } = pending.operation
    const backlog = this.#backlog(shard)
    backlog.add(pending)
    if (this.#isClosed) void this.#saveForGood(backlog)
    else if (backlog.buffer.size >= MOST_BUFFERED) void backlog.save()
    else if (!this.#parts.client.breaker(shard).turnsAway && !backlog.isDraining)
      this.#drain(backlog)
  }

  /** Takes back a plain charge that is still in the buffer. False if it has left. */
  withdraw(entry: Entry, at: number): boolean {
    return this.#backlog(entry.shard).buffer.withdraw(entry, at)
  }

  /** Saves what is pending, and sends what could not be sent before. */
  tick(): void {
    for (const [breaker, backlog] of this.#backlogs) {
      if (backlog.isEmpty) continue
      for (const dropped of backlog.dropUnsaved(MOST_UNSAVED_BYTES / this.#backlogs.size)) {
        if (this.#outage) this.#outage.dropped += sumUnits(dropped)
        this.#logLost(dropped, 'it cannot be saved, and memory for it is full')
      }
      void backlog.save()
      if (!breaker.failure) this.#drain(backlog)
    }
  }

  /** Waits for what is in flight or pending, and stops the client. */
  async stop(): Promise<void> {
    const { client } = this.#parts
    const breakers = (): CircuitBreaker[] => [...client.breakers.values()]
    const isBusy = ({ failure, batcher }: CircuitBreaker): boolean => !failure && batcher.isBusy
    let unreachable = 0
    for (let waited = 0; waited < LONGEST_SHUTDOWN && unreachable < LAST_CHANCE; waited += 10) {
      await sleep(10)
      if (waited === LAST_CHANCE / 2) void this.deferredRefunds.handOver()
      if (this.size === 0 && !breakers().some(isBusy)) break
      if (!breakers().some(isBusy)) unreachable += 10
    }
    client.stop()
    await sleep(0)
    await this.deferredRefunds.handOver()
  }

  async save(): Promise<void> {
    await Promise.all([this.#parts.sent.saved(), ...this.#all.map((backlog) => backlog.save())])
  }

  /** Saves what is left, or else logs it. `savesRetained`: also what the ledger does not have yet. */
  async close(savesRetained: boolean): Promise<void> {
    this.#isClosed = true
    if (savesRetained) {
      for (const breaker of this.#parts.client.breakers.values())
        if (!this.#backlog(breaker.shard).hasRetained) this.#addRetained(breaker)
    }
    await Promise.all(this.#all.map((backlog) => this.#saveForGood(backlog)))
    await this.#parts.sent.saved()

    // A container's files may go with it, and then the log is all that is left.
    const { client, reporter } = this.#parts
    for (const [folder, list] of this.#all.flatMap((backlog) => [...backlog.inFiles()])) {
      for (const saved of describeUsage(list, client.clock.now()))
        reporter.logger.warn(
          { folder, saved },
          'Quota usage waits in files for the next process: keep that folder'
        )
    }
  }

  get #all(): Backlog[] {
    return [...this.#backlogs.values()]
  }

  #backlog(shard: number): Backlog {
    const breaker = this.#parts.client.breaker(shard)
    if (!this.#backlogs.has(breaker))
      this.#backlogs.set(breaker, new Backlog(this.#backlogParts, breaker))
    return this.#backlogs.get(breaker)!
  }

  async #saveForGood(backlog: Backlog): Promise<void> {
    await backlog.save()
    for (const left of backlog.dropUnsaved(0)) this.#logLost(left, 'the app shut down')
  }

  #addRetained({ shard, partition }: CircuitBreaker): void {
    const { client, spool, sent } = this.#parts
    sent.saveAgain()
    const parts = spool.hasPlaces ? client.store.retention?.(partition).export() : []
    for (const part of parts ?? []) this.#backlog(shard).addRetained(part)
  }

  /** The store may come back without its latest writes, and this process may be gone by then. */
  #opened(breaker: CircuitBreaker): void {
    const { client, reporter } = this.#parts
    const { failure: err } = breaker
    this.#addRetained(breaker)
    if (this.#outage && !(err instanceof StoreRefusal)) return
    this.#outage ??= { since: Date.now(), replayed: 0, amount: 0, dropped: 0 }
    const { dependency } = client.store
    reporter.logger.error({ err, dependency }, 'The quota store is unavailable')
  }

  #drain(backlog: Backlog): void {
    void backlog.drain().then(() => {
      const { client, reporter } = this.#parts
      const goesOn = [...this.#backlogs].some(([one, own]) => one.turnsAway || own.isDraining)
      if (!this.#outage || goesOn) return
      const { since, ...counts } = this.#outage
      const fields = { dependency: client.store.dependency, downFor: Date.now() - since, ...counts }
      this.#outage = undefined
      this.#counted.clear()
      reporter.logger.info(fields, 'The quota store is back')
      reporter.emit(DependencyRecovered, fields)
    })
  }

  #delivered(pending: PendingOperation, verdict: Outcome['verdict'], outcome?: Outcome): void {
    if (verdict === 'overflow' && outcome)
      this.#logLost([pending], 'the counter cannot go that high')
    if (verdict !== 'applied' || pending.isCompensation) return
    if (this.#outage && this.#isFirstCount(pending)) this.#outage.amount += sumUnits([pending])
    if (outcome) this.#parts.onDelivered(pending.operation.entries, outcome)
  }

  #isFirstCount({ operation: { slot } }: PendingOperation): boolean {
    if (!slot) return true
    const counted = this.#counted.get(slot.key) ?? []
    if (counted[slot.index]) return false
    counted[slot.index] = true
    this.#counted.set(slot.key, counted)
    return true
  }

  #logLost(list: PendingOperation[], reason: string): void {
    logLost(this.#parts.reporter, list, reason, this.#parts.client.clock.now())
  }
}
