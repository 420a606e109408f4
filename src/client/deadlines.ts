import { detached } from '../core/detached.js'

const TICKS = 10

export type Timed = { ticksLeft: number }

/**
 * Deadlines that count only time in which this process could have read a reply. A tick that comes
 * late, after a blocked event loop, still counts as one.
 */
export class Deadlines<T extends Timed> {
  /**
   * An array that is replaced on each change. A long-lived Set would keep finished batches alive
   * until the next full garbage collection.
   */
  running: readonly T[] = []
  #timeout: number
  #onMiss: (item: T) => void
  #timer: NodeJS.Timeout | undefined

  constructor(timeout: number, onMiss: (item: T) => void) {
    this.#timeout = timeout
    this.#onMiss = onMiss
  }

  start(item: T, length: number = this.#timeout): void {
    item.ticksLeft = Math.ceil((TICKS * length) / this.#timeout)
    this.running = [...this.running, item]
    this.#timer ??= detached(() => setInterval(() => this.#tick(), this.#timeout / TICKS))
  }

  /** Cuts a longer deadline down to the usual one. */
  shorten(item: T): void {
    item.ticksLeft = Math.min(item.ticksLeft, TICKS)
  }

  /** Gives it the whole of the usual deadline again. */
  renew(item: T): void {
    item.ticksLeft = Math.max(item.ticksLeft, TICKS)
  }

  /** False if it was missed already. */
  stop(item: T): boolean {
    const before = this.running
    this.running = before.filter((other) => other !== item)
    return this.running.length < before.length
  }

  #tick(): void {
    if (this.running.length === 0) {
      clearInterval(this.#timer)
      this.#timer = undefined
    }
    const missed = this.running.filter((item) => --item.ticksLeft <= 0)
    if (missed.length > 0) this.#onMiss(missed[0])
  }
}
