import type { Operation } from '../core/operations.js'
import type { Reply } from './unanswered.js'

/** A batch takes fewer operations if they have more entries than this on average. */
const ENTRIES_PER_OPERATION = 3

export class QueuedOperation {
  readonly operation: Operation
  readonly resolve: (reply: Reply) => void
  readonly reject: (error: unknown) => void
  /** How often its window had ended by the time it reached the store. */
  timesLate = 0

  constructor(
    operation: Operation,
    resolve: QueuedOperation['resolve'],
    reject: QueuedOperation['reject']
  ) {
    this.operation = operation
    this.resolve = resolve
    this.reject = reject
  }
}

/** Operations that wait for a batch, and the producer ids that are free to send one. */
export class OperationQueue {
  readonly idleProducers: string[]
  #producers: number
  #items: QueuedOperation[] = []
  #head = 0

  constructor(producers: string[]) {
    this.idleProducers = producers
    this.#producers = producers.length
  }

  get length(): number {
    return this.#items.length - this.#head
  }

  get isIdle(): boolean {
    return this.length === 0 && this.idleProducers.length === this.#producers
  }

  add(item: QueuedOperation): void {
    this.#items.push(item)
  }

  addFirst(items: QueuedOperation[]): void {
    this.#items.splice(this.#head, 0, ...items)
  }

  /** Removes the oldest: that many, or fewer if they are large. */
  take(most: number): QueuedOperation[] {
    const last = Math.min(this.#items.length, this.#head + most)
    let end = this.#head
    for (let entries = 0; end < last && entries < most * ENTRIES_PER_OPERATION; end++) {
      entries += this.#items[end].operation.entries.length
    }
    const taken = this.#items.slice(this.#head, end)
    this.#head = end
    if (end * 2 >= this.#items.length) {
      this.#items = this.#items.slice(end)
      this.#head = 0
    }
    return taken
  }
}
