import type { Operation } from '../core/operations.js'
import type { Reply } from './unanswered.js'

/** A batch takes fewer operations if they have more entries than this on average. */
const ENTRIES_PER_OPERATION = 3

/** An operation with more text than usual counts as an entry for each so many characters. */
const USUAL_CHARACTERS = 2000
const CHARACTERS_PER_ENTRY = 400

/** How many slow counters a batch takes at first, and how that grows with each batch that is full. */
const FEWEST_SLOW = 4
const SLOW_GROWTH = 0.25
const MOST_REMEMBERED = 10_000

/** Keys have only a digest of a long id, but a memo, an audit or a label has all of it. */
function weightOf(operation: Operation): number {
  const { entries, audit } = operation
  let characters = (entries[0]?.rule.ledger?.length ?? 0) + (audit?.[0]?.length ?? 0)
  characters *= entries.length
  if (operation.type === 'charge') characters += operation.idempotency?.memo.length ?? 0
  return entries.length + (characters > USUAL_CHARACTERS ? characters / CHARACTERS_PER_ENTRY : 0)
}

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
  /**
   * The names of counters whose operations the store has put back, as Redis does when large values
   * have used up a batch's time. Merely reading those takes long, so a batch gets only a few. That
   * number grows for as long as nothing is put back, and in the end the names are forgotten.
   */
  #slow = new Set<string>()
  #mostSlow = FEWEST_SLOW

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
    if (this.#slow.size > MOST_REMEMBERED) this.#slow.clear()
    for (const { operation, timesLate } of items) {
      if (timesLate > 0) continue
      for (const { name } of operation.entries) this.#slow.add(name)
      this.#mostSlow = FEWEST_SLOW
    }
  }

  /** Removes the oldest: that many, or fewer if they are large. */
  take(most: number): QueuedOperation[] {
    let last = Math.min(this.#items.length, this.#head + most)
    if (this.#slow.size > 0 && most < Infinity) last = this.#endOfSlow(last, most)
    let end = this.#head
    for (let room = most * ENTRIES_PER_OPERATION; end < last; end++) {
      room -= weightOf(this.#items[end].operation)
      if (room < 0 && end > this.#head) break
    }
    const taken = this.#items.slice(this.#head, end)
    this.#head = end
    if (end * 2 >= this.#items.length) {
      this.#items = this.#items.slice(end)
      this.#head = 0
    }
    return taken
  }

  /** Where a batch has to end, at `last` or before, so as not to have too many slow counters. */
  #endOfSlow(last: number, most: number): number {
    const taken = new Set<string>()
    for (let end = this.#head; end < last; end++) {
      for (const { name } of this.#items[end].operation.entries) {
        if (this.#slow.has(name)) taken.add(name)
      }
      if (taken.size <= this.#mostSlow || end === this.#head) continue
      this.#mostSlow += SLOW_GROWTH
      if (this.#mostSlow >= most) this.#slow.clear()
      return end
    }
    return last
  }
}
