import type { Lease } from '../../core/operations.js'
import type { LocalCounter } from './local_counter.js'

const MOST_LEASES = 20_000

export type LocalHold = [counter: LocalCounter, held: number]

/** The reservations and concurrency slots that were admitted in an outage, and have not ended. */
export class LocalLeases {
  #holds = new Map<string, { holds: LocalHold[]; lapsesAt: number }>()

  take(lease: Lease, holds: LocalHold[], now: number): void {
    this.release(lease.key)
    if (this.#holds.size === MOST_LEASES) this.releaseOldest(MOST_LEASES / 2)
    for (const [counter, held] of holds) counter.hold(held, lease, now)
    this.#holds.set(lease.key, { holds, lapsesAt: now + lease.duration })
  }

  /** One that has lapsed stays so, as it would in the store. */
  extend(lease: Lease, now: number): void {
    const known = this.#holds.get(lease.key)
    if (known && known.lapsesAt > now) this.take(lease, known.holds, now)
  }

  /** False if there is no such lease. */
  release(key: string): boolean {
    for (const [counter] of this.#holds.get(key)?.holds ?? []) counter.release(key)
    return this.#holds.delete(key)
  }

  releaseOldest(count: number): void {
    for (const key of [...this.#holds.keys()].slice(0, count)) this.release(key)
  }

  get isEmpty(): boolean {
    return this.#holds.size === 0
  }
}
