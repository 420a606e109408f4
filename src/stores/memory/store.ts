import { applyOperation } from '../../core/counters/apply_operation.js'
import { detached } from '../../core/detached.js'
import type { Operation, Outcome } from '../../core/operations.js'
import type { Batch, BatchResult, QuotaStore } from '../contract.js'
import { MemoryJournal } from './journal.js'
import { MemoryRecords } from './records.js'
import { MemoryScan } from './scan.js'

const SWEEP_EVERY = 1000
const SWEPT_PER_TICK = 25_000

/** Counts in this process only. Usage is lost when the process ends. */
export class MemoryStore implements QuotaStore {
  readonly dependency = 'memory'
  readonly batchSize = 256
  readonly producers = 1
  readonly journal = new MemoryJournal()
  readonly scan: MemoryScan

  #records: MemoryRecords
  #producers = new Map<string, { sequence: number; result: BatchResult | null }>()
  #now: () => number
  #timer = detached(() =>
    setInterval(() => this.#records.sweep(SWEPT_PER_TICK), SWEEP_EVERY).unref()
  )

  /** `now` decides when data has expired. */
  constructor(now: () => number = Date.now) {
    this.#now = now
    this.#records = new MemoryRecords(this.journal, now)
    this.scan = new MemoryScan(this.#records, this.#producers)
  }

  /** How many keys it holds. */
  get size(): number {
    return this.#records.size
  }

  applyNow(operation: Operation, now: number): Outcome {
    return applyOperation(this.#records, operation, now)
  }

  async apply(batch: Batch): Promise<BatchResult> {
    const result = this.#once(batch, () => {
      const now = batch.now ?? this.#now()
      return { now, outcomes: batch.operations.map((operation) => this.applyNow(operation, now)) }
    })
    if (!result) throw new Error('The batch was cancelled')
    return result
  }

  async cancel(batch: Batch): Promise<BatchResult | null> {
    return this.#once(batch, () => null)
  }

  async close(): Promise<void> {
    clearInterval(this.#timer)
  }

  #once({ producer, sequence }: Batch, run: () => BatchResult | null): BatchResult | null {
    const last = this.#producers.get(producer)
    if (last && last.sequence >= sequence) return last.sequence === sequence ? last.result : null
    const result = run()
    this.#producers.set(producer, { sequence, result })
    return result
  }
}
