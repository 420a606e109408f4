import type { RequestDimensions } from './request_dimensions.js'

/**
 * One request's usage of one quota, across all of its middleware. Each method returns only the
 * additional units, so that the request pays the largest amount asked for, not the sum.
 */
export class RequestUsage {
  /** Charged before the handler. */
  upFront = 0
  /** Whether that charge was enforced, had an idempotency key, or was a replay. */
  enforced = false
  keyed = false
  replayed = false
  /** What the handler has reported, if anything. */
  reported: number | undefined
  /** Only for a quota that has some. */
  dimensions: RequestDimensions | undefined

  #held = 0
  #reservations = 0
  /** Due before the handler, but left for the commit of a reservation that already holds it. */
  #deferred = 0
  /** The real cost, and what has been charged for it on top of `upFront`. */
  #cost = 0
  #recorded = 0
  /** Charged at a commit with nothing reported. Later reports use this up first. */
  #prepaid = 0
  /** Stands in for the cost until the first report, and the part of `#recorded` that is for it. */
  #guess = 0
  #guessed = 0

  get hasRoom(): boolean {
    return this.upFront + this.#held > 0
  }

  charge(amount: number): number {
    if (this.replayed) return 0
    if (this.#held > 0) this.#deferred = Math.max(this.#deferred, amount)
    const more = Math.max(0, amount - this.upFront - this.#held)
    this.upFront += more
    return more
  }

  hold(amount: number): number {
    const more = Math.max(0, amount - this.#held - (this.enforced ? this.upFront : 0))
    this.#held += more
    this.#reservations++
    return more
  }

  /** Ends a reservation. `unreported` is its cost if the handler reported none. */
  commit(unreported: number): number {
    this.#reservations--
    if (this.reported === undefined) this.#prepaid = Math.max(this.#prepaid, unreported)
    return this.record(this.reported ?? unreported)
  }

  record(cost: number): number {
    this.#cost = Math.max(this.#cost, cost)
    const due = Math.max(this.#cost, this.#deferred, this.#guess)
    const more = Math.max(0, due - this.upFront - this.#recorded)
    this.#recorded += more
    return more
  }

  /** The caller has to refund these units at the first report. */
  guess(cost: number): number {
    if (this.reported !== undefined) return 0
    this.#guess = Math.max(this.#guess, cost)
    const more = this.record(0)
    this.#guessed += more
    return more
  }

  /** Reports are charged when an open reservation commits, or at once if there is none. */
  report(amount: number): number {
    this.reported = (this.reported ?? 0) + amount
    if (this.#guess > 0) {
      this.#recorded -= this.#guessed
      this.#guess = this.#guessed = 0
      return this.record(this.reported)
    }
    if (this.#reservations > 0) return 0
    const covered = Math.min(this.#prepaid, amount)
    this.#prepaid -= covered
    return amount - covered
  }

  /** Forgets the up-front charge. Returns the part of the real cost that it had covered. */
  giveBack(): number {
    this.upFront = this.#deferred = 0
    return this.record(0)
  }
}
