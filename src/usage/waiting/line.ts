import type { StoreClock } from '../../client/store_clock.js'
import { detached } from '../../core/detached.js'
import { countFitting, soonestFit, type SeenCounter } from './forecast.js'
import type { Waiter } from './waiter.js'

const POLL_EVERY = 200

/**
 * The waiters for one counter, in order of arrival. They try in rounds: the first alone and then, if
 * it was admitted, as many as fit. So the store's load does not grow with the line.
 */
export class Line {
  readonly id: string
  waiters: Waiter[] = []

  #clock: StoreClock
  #trying = new Set<Waiter>()
  #roundSize = 0
  /** What the round's latest admission left, if that tells how many more fit. */
  #room: SeenCounter[] | undefined
  /** The counters that refused in the latest round, and whom. */
  #refusal: { waiter: Waiter; violated: SeenCounter[] } | undefined
  #wasWoken = false
  #timer: NodeJS.Timeout | undefined

  constructor(id: string, clock: StoreClock) {
    this.id = id
    this.#clock = clock
  }

  get isStalled(): boolean {
    return this.#refusal !== undefined
  }

  add(waiter: Waiter): void {
    this.waiters.push(waiter)
    this.#review(waiter)
    if (this.waiters.length === 1) this.#startRound(1)
  }

  /** Takes in waiters from another line. `refused` has to follow. */
  merge(waiters: Waiter[]): void {
    this.waiters = this.waiters.concat(waiters).sort((one, other) => one.arrival - other.arrival)
  }

  /** Takes out a waiter, and those who need the same counter and are not in this round. */
  split(waiter: Waiter, id: string): Waiter[] {
    const follows = (one: Waiter): boolean =>
      (one.amounts.has(id) || one.jointId === id) && !this.#trying.has(one)
    const followers = this.waiters.filter((one) => one !== waiter && follows(one))
    this.waiters = this.waiters.filter((one) => one === waiter || !follows(one))
    this.remove(waiter)
    return [waiter, ...followers]
  }

  remove(waiter: Waiter, room?: SeenCounter[]): void {
    const index = this.waiters.indexOf(waiter)
    this.waiters.splice(index, 1)
    const wasTrying = this.#trying.delete(waiter)
    if (this.waiters.length === 0) return clearTimeout(this.#timer)
    // The next may want less.
    if (index === 0 && this.#refusal) this.wake()
    if (!wasTrying) return
    this.#room = room ?? this.#room
    this.#endRound()
  }

  refused(waiter: Waiter, violated: SeenCounter[]): void {
    this.#refusal = { waiter, violated }
    this.#trying.delete(waiter)
    this.#review(waiter)
    this.#endRound()
  }

  /** There may be room now. Many calls in one turn of the event loop make one attempt. */
  wake(): void {
    if (this.#wasWoken) return
    this.#wasWoken = true
    if (this.#trying.size === 0) this.#sleep(0)
  }

  /** Ends a wait that is hopeless, or needless because the call is a replay. */
  #review(waiter: Waiter): void {
    if (!this.#refusal) return
    const isOwn = this.#refusal.waiter === waiter
    const isTooLate = (counter: SeenCounter): boolean =>
      (isOwn || waiter.amounts.has(counter.id)) &&
      soonestFit(counter, isOwn ? undefined : waiter.amounts.get(counter.id)) > waiter.deadline
    const isOver = this.#refusal.violated.some(isTooLate) || this.#clock.now() >= waiter.deadline
    waiter.give(isOver ? 'last' : 'replay')
  }

  #endRound(): void {
    if (this.#trying.size > 0) return
    if (!this.#refusal) {
      const size = this.#room ? countFitting(this.#room, this.waiters) : 2 * this.#roundSize
      return this.#startRound(Math.max(1, size))
    }
    for (const waiter of this.waiters) this.#review(waiter)
    const retryAt = Math.max(...this.#refusal.violated.map(({ reading }) => reading.retryAt))
    // All lines poll at the same instants, so that their attempts share a batch.
    const poll = POLL_EVERY - (Date.now() % POLL_EVERY)
    this.#sleep(this.#wasWoken ? 0 : Math.min(poll, Math.max(0, retryAt - this.#clock.now())))
  }

  #sleep(length: number): void {
    clearTimeout(this.#timer)
    this.#timer = detached(() => setTimeout(() => this.#startRound(1), length))
  }

  #startRound(size: number): void {
    clearTimeout(this.#timer)
    this.#room = this.#refusal = undefined
    this.#wasWoken = false
    this.#trying = new Set(this.waiters.slice(0, size))
    this.#roundSize = this.#trying.size
    for (const waiter of this.#trying) waiter.give('charge')
  }
}
