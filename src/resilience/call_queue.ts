import type { Order } from '../accounting/charge.js'
import type { Answer } from './miss.js'

/** A batch's entries, for each call that it may have. */
const ENTRIES_PER_CALL = 3

export class Waiter {
  readonly order: Order
  readonly resolve: (answer: Answer) => void
  readonly reject: (error: unknown) => void
  /** The windows that had ended by the time the call reached the store. */
  lateBy = 0

  constructor(order: Order, resolve: Waiter['resolve'], reject: Waiter['reject']) {
    this.order = order
    this.resolve = resolve
    this.reject = reject
  }
}

/** Calls that wait their turn, and the lanes that are free to take them. */
export class CallQueue {
  readonly idleLanes: string[]
  #lanes: number
  #calls: Waiter[] = []
  #head = 0

  constructor(lanes: string[]) {
    this.idleLanes = lanes
    this.#lanes = lanes.length
  }

  get length(): number {
    return this.#calls.length - this.#head
  }

  get isIdle(): boolean {
    return this.length === 0 && this.idleLanes.length === this.#lanes
  }

  add(call: Waiter): void {
    this.#calls.push(call)
  }

  addFirst(calls: Waiter[]): void {
    this.#calls.splice(this.#head, 0, ...calls)
  }

  /** The oldest calls: that many, or fewer if they are large. */
  take(most: number): Waiter[] {
    const last = Math.min(this.#calls.length, this.#head + most)
    let end = this.#head
    for (let entries = 0; end < last && entries < most * ENTRIES_PER_CALL; end++) {
      entries += this.#calls[end].order.entries.length
    }
    const taken = this.#calls.slice(this.#head, end)
    this.#head = end
    if (end * 2 >= this.#calls.length) {
      this.#calls = this.#calls.slice(end)
      this.#head = 0
    }
    return taken
  }
}
