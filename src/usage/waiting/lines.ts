import type { StoreClock } from '../../client/store_clock.js'
import type { AdmissionResult } from '../admission_result.js'
import type { Receipt } from '../receipts.js'
import { seenCounters } from './forecast.js'
import { Line } from './line.js'
import { counterId, type Waiter } from './waiter.js'

export const MOST_IN_LINE = 10_000
const MOST_WAITERS = 50_000

/**
 * Keeps each waiter in the line of the counter that it lacks, so that it holds up only calls that
 * need that counter too.
 */
export class WaitingLines {
  #clock: StoreClock
  #lines = new Map<string, Line>()
  #places = new Map<Waiter, Line>()
  #isClosed = false

  constructor(clock: StoreClock) {
    this.#clock = clock
  }

  /** False if the call may not wait. */
  join(waiter: Waiter): boolean {
    if (this.#isClosed || this.#places.size >= MOST_WAITERS) return false
    const ids = [...waiter.amounts.keys(), waiter.jointId]
    const lines = ids.flatMap((id) => this.#lines.get(id) ?? [])
    const line = lines.find(({ isStalled }) => isStalled) ?? lines[0] ?? this.#line(waiter.jointId)
    if (line.waiters.length >= MOST_IN_LINE) return false
    this.#places.set(waiter, line)
    line.add(waiter)
    return true
  }

  refused(waiter: Waiter, result: AdmissionResult): void {
    const from = this.#places.get(waiter)!
    const violated = seenCounters(result).filter(({ reading }) => reading.retryAt > 0)
    const ids = violated.map(({ id }) => id).filter((id) => waiter.amounts.has(id))
    // Callers never name a pool, so newcomers would not find a line under its id.
    const to = ids.includes(from.id) ? from : this.#line(ids[0] ?? waiter.jointId)
    if (to !== from) {
      const moved = from.split(waiter, to.id)
      for (const one of moved) this.#places.set(one, to)
      to.merge(moved)
      this.#dropIfEmpty(from)
    }
    to.refused(waiter, violated)
  }

  leave(waiter: Waiter, result: AdmissionResult | undefined): void {
    const line = this.#places.get(waiter)!
    this.#places.delete(waiter)
    const counters = result?.allowed && !result.replayed ? seenCounters(result) : []
    // There is no telling how many more fit in an outage, or at a pool's prices.
    const showsRoom = counters.length > 0 && counters.every(({ id }) => waiter.amounts.has(id))
    line.remove(waiter, showsRoom ? counters : undefined)
    this.#dropIfEmpty(line)
  }

  /** This process has settled the receipt, which may have made room. */
  settled({ items }: Receipt): void {
    if (this.#lines.size === 0) return
    for (const { entry } of items) {
      this.#lines.get(counterId(entry.quota, entry.tenantId, entry.subject))?.wake()
    }
  }

  /** The clock has been moved. */
  wakeAll(): void {
    for (const line of this.#lines.values()) line.wake()
  }

  /** Gives every waiter its last attempt, and lets no more calls wait. */
  close(): void {
    this.#isClosed = true
    for (const waiter of this.#places.keys()) waiter.give('last')
  }

  #line(id: string): Line {
    if (!this.#lines.has(id)) this.#lines.set(id, new Line(id, this.#clock))
    return this.#lines.get(id)!
  }

  #dropIfEmpty(line: Line): void {
    if (line.waiters.length === 0) this.#lines.delete(line.id)
  }
}
