import { ALGORITHMS } from '../core/counters/algorithms.js'
import { counterKey, entryWith, ruleAt } from '../core/entries.js'
import type { Entry } from '../core/operations.js'
import { HOUR, floorTo } from '../core/windows/duration.js'
import { correctSkew, type PendingOperation } from './pending_operation.js'

/** Points kept beyond one for each hour, so that a reset or a window's end can fall between two. */
const SPARE_POINTS = 7

/** Rough bytes of heap. */
const BYTES = { operation: 1280, sum: 512, point: 16 }

/** Plain charges to one counter in one period. `points` alternates times and amounts. */
type Sum = { entry: Entry; points: number[] }

/** If the sum has too many points, the one that can best be added to the next of the same hour. */
function pointToMerge({ entry, points }: Sum): number | undefined {
  const now = points.at(-2)!
  const rule = ruleAt(entry.rule, now)
  const counts = (time: number): boolean => ALGORITHMS[rule.kind].counts(rule, now, time)
  let spare = 0
  let best = 0
  let least = Infinity
  for (let index = 0; index < points.length - 2; index += 2) {
    if (points[index] < floorTo(points[index + 2], HOUR)) continue
    spare++
    // An amount moves to the later time, so it must not move from a past window into this one.
    // The oldest point stays put, or it would carry everything along and never age.
    let cost = index > 0 ? points[index + 2] - points[index - 2] : Number.MAX_VALUE
    if (!counts(points[index])) cost = counts(points[index + 2]) ? Infinity : -1
    // In an hour that is over, only the total is worth the memory.
    else if (points[index] < now - HOUR) cost = 0
    if (cost < least) [best, least] = [index, cost]
  }
  return spare > SPARE_POINTS ? best : undefined
}

/** Billed usage is summed only with charges that the store will judge the same way. */
function sumKey(entry: Entry, unchecked: boolean): string {
  const [key, { rule }] = [counterKey(entry), entry]
  if (rule.billed) return [key, rule.start, rule.limit, rule.ceiling, unchecked].join(' ')
  return rule.kind === 'period' ? [key, rule.start].join(' ') : key
}

/** A commit above its hold was only partly admitted unchecked, which a sum could not tell. */
function isMixed({ amount, unchecked }: Entry): boolean {
  return !!unchecked && unchecked < amount
}

/** One partition's pending operations. Plain charges are summed, and the rest are kept whole. */
export class OutageBuffer {
  #oldest: PendingOperation[] = []
  #sums = new Map<string, Sum>()
  #points = 0
  #whole: PendingOperation[] = []

  get size(): number {
    return this.#oldest.length + this.#sums.size + this.#whole.length
  }

  get points(): number {
    return this.#points
  }

  get bytes(): number {
    const operations = this.#oldest.length + this.#whole.length
    return operations * BYTES.operation + this.#sums.size * BYTES.sum + this.#points * BYTES.point
  }

  add(pending: PendingOperation): void {
    const { operation } = pending
    if (operation.type !== 'charge' || operation.idempotency || operation.entries.some(isMixed)) {
      this.#whole.push(pending)
    } else {
      for (const entry of operation.entries)
        if (entry.amount > 0) this.#addToSum(entry, operation.at!)
    }
  }

  /** For an operation that was in flight when the outage began, and so is older than the rest. */
  addOldest(pending: PendingOperation): void {
    this.#oldest.push(pending)
  }

  /** Takes back a plain charge that was made at `at`. False if it is no longer here. */
  withdraw(entry: Entry, at: number): boolean {
    for (const unchecked of [true, false]) {
      const points = this.#sums.get(sumKey(entry, unchecked))?.points ?? []
      for (let index = 0; points[index] < floorTo(at, HOUR) + HOUR; index += 2) {
        if (points[index] < at || points[index + 1] < entry.amount) continue
        points[index + 1] -= entry.amount
        return true
      }
    }
    return false
  }

  correctSkew(skew: number): void {
    for (const pending of [...this.#oldest, ...this.#whole]) correctSkew(pending, skew)
    for (const { points } of this.#sums.values()) {
      for (let index = 0; index < points.length; index += 2) points[index] += skew
    }
  }

  /** Removes the oldest, with sums first so that a refund finds its charge in the store. */
  take(most: number = Infinity): PendingOperation[] {
    const taken = this.#oldest.splice(0).concat(this.takeSums(most))
    return taken.concat(this.#whole.splice(0, Math.max(0, most - taken.length)))
  }

  /** Removes whole sums, as a charge for each point, until there are this many charges. */
  takeSums(most: number): PendingOperation[] {
    const taken: PendingOperation[] = []
    for (const [key, { entry, points }] of this.#sums) {
      if (taken.length >= most) break
      this.#sums.delete(key)
      this.#points -= points.length / 2
      for (let index = 0; index < points.length; index += 2) {
        const [at, amount] = [points[index], points[index + 1]]
        if (amount === 0) continue
        const entries = [entryWith(entry, amount, 0, at)]
        if (entry.unchecked) entries[0].unchecked = amount
        taken.push({
          operation: { type: 'charge', enforcement: 'force', shard: entry.shard, at, entries },
        })
      }
    }
    return taken
  }

  #addToSum(entry: Entry, at: number): void {
    const key = sumKey(entry, !!entry.unchecked)
    let sum = this.#sums.get(key)
    if (!sum) this.#sums.set(key, (sum = { entry, points: [] }))
    // The latest limit decides whether credits are spent.
    if (sum.entry.rule !== entry.rule) sum.entry = entry

    let index = sum.points.length
    while (index > 0 && sum.points[index - 2] > at) index -= 2
    if (sum.points[index - 2] === at) {
      sum.points[index - 1] += entry.amount
      return
    }

    // A copy takes less memory than an array that has grown.
    const points = (sum.points = sum.points.toSpliced(index, 0, at, entry.amount))
    const merged = pointToMerge(sum)
    if (merged === undefined) this.#points++
    else {
      points[merged + 3] += points[merged + 1]
      points.splice(merged, 2)
    }
  }
}
