import { moveToTime } from '../core/entries.js'
import { SHARED_SHARD } from '../core/keys.js'
import type { Operation } from '../core/operations.js'
import type { Batch, BatchResult, QuotaStore } from '../stores/contract.js'
import { fitsPartition, partitionFor } from '../stores/partitions.js'
import type { Preparation, StoreLink } from './batcher.js'
import { CircuitBreaker, type BreakerListener } from './circuit_breaker.js'
import type { StoreClock } from './store_clock.js'
import { sendInSteps } from './straddling.js'
import type { Reply } from './unanswered.js'

/** Sends each operation to its partition of the store, through that partition's circuit breaker. */
export class StoreClient {
  readonly store: QuotaStore
  readonly clock: StoreClock
  /** Those of the partitions that have been used. */
  readonly breakers = new Map<number, CircuitBreaker>()
  /** Set by the outage log. */
  listener: BreakerListener = { opened() {}, closed() {} }
  wasUsed = false
  isStopped = false

  #link: StoreLink
  /** The breaker from before the store said what its partitions are, while it stands for them all. */
  #undivided: CircuitBreaker | undefined

  constructor(store: QuotaStore, clock: StoreClock, timeout: number, preparation: Preparation) {
    this.store = store
    this.clock = clock
    this.#link = {
      ...{ store, clock, timeout, preparation, hasConnected: false },
      forward: store.mayDivide ? (operation) => this.#forward(operation) : undefined,
    }
  }

  partitionOf(shard: number): number {
    return partitionFor(this.store, shard)
  }

  /** `now` is the time that the operation's windows were computed for. */
  send(operation: Operation, now: number, isPending: boolean = false): Reply | Promise<Reply> {
    this.wasUsed = true
    if (!this.store.applyNow) return this.breaker(operation.shard).send(operation, isPending)
    const outcome = this.store.applyNow(operation, now)
    if (outcome.verdict !== 'again') return outcome
    moveToTime(operation, now)
    return this.store.applyNow(operation, now)
  }

  breaker(shard: number): CircuitBreaker {
    const first = this.#undivided
    if (!first) return this.#ownBreaker(shard)
    // Its queue and its backlog have operations of any shard, which new ones must not overtake.
    if (first.turnsAway || !this.#link.preparation.isReady(first.partition)) return first
    this.#undivided = undefined
    return this.#ownBreaker(shard)
  }

  /** What became of a batch in doubt, which may be another process's. `null` if it never ran. */
  async resultOf(batch: Batch): Promise<BatchResult | null> {
    await this.#link.preparation.prepare(batch.partition)
    return this.store.cancel({ ...batch, now: this.clock.override })
  }

  /** Takes over batches that the store acknowledged to another process, and may have lost since. */
  async adopt(shard: number, part: Uint8Array): Promise<void> {
    if (this.store.mayDivide) await this.#link.preparation.prepare(this.partitionOf(shard))
    const { partition } = this.#ownBreaker(shard)
    await this.#link.preparation.prepare(partition)
    await this.store.retention?.(partition).adopt(part)
  }

  /** From now on nothing is sent, and every operation is unanswered. */
  stop(): void {
    this.isStopped = true
    for (const breaker of this.breakers.values()) breaker.stop()
  }

  #ownBreaker(shard: number): CircuitBreaker {
    const partition = this.partitionOf(shard)
    let breaker = this.breakers.get(partition)
    if (!breaker) {
      const { mayDivide } = this.store
      // The shared shard stays in the first partition, whatever becomes of the others.
      const lastingShard = mayDivide ? SHARED_SHARD : shard
      breaker = new CircuitBreaker(this.#link, partition, lastingShard, this.listener)
      this.breakers.set(partition, breaker)
      if (mayDivide) this.#undivided = breaker
      if (this.isStopped) breaker.stop()
    }
    return breaker
  }

  #forward(operation: Operation): Promise<Reply> {
    const send = (step: Operation): Promise<Reply> => this.#ownBreaker(step.shard).send(step, true)
    const partition = this.partitionOf(operation.shard)
    return fitsPartition(this.store, operation, partition)
      ? send(operation)
      : sendInSteps(operation, send)
  }
}
