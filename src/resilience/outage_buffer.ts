import type { Charge } from '../accounting/charge.js'
import { METERS } from '../counters/meters.js'
import { HOUR, floorTo } from '../windows/duration.js'
import { shiftDebt, type Debt } from './debt.js'

/** Beyond one for each hour, so that a reset or a window's end can fall between two points. */
const SPARE_POINTS = 7

/** Rough bytes of heap. */
const BYTES = { debt: 1280, sum: 512, point: 16 }

/** Plain charges to one counter in one period. `points` alternates times and amounts. */
type Sum = { charge: Charge; points: number[] }

/** If there are too many, the point that is best added to the next one of the same hour. */
function sparePoint({ charge, points }: Sum): number | undefined {
  const now = points.at(-2)!
  const rule = charge.allowance.ruleAt(now)
  const counts = (time: number): boolean => METERS[rule.kind].counts(rule, now, time)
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

/** A commit above its hold is part enforced and part not, which a sum could not tell. */
function isMixed({ entries }: Debt): boolean {
  return entries.some(({ amount, unchecked }) => unchecked && unchecked < amount)
}

/** What one partition is owed. Plain charges are summed, and anything else is kept as it is. */
export class OutageBuffer {
  #first: Debt[] = []
  #sums = new Map<string, Sum>()
  #points = 0
  #debts: Debt[] = []

  get size(): number {
    return this.#first.length + this.#sums.size + this.#debts.length
  }

  get points(): number {
    return this.#points
  }

  get bytes(): number {
    const debts = this.#first.length + this.#debts.length
    return debts * BYTES.debt + this.#sums.size * BYTES.sum + this.#points * BYTES.point
  }

  add(debt: Debt): void {
    if (debt.type !== 'charge' || debt.idempotency || isMixed(debt)) this.#debts.push(debt)
    else for (const charge of debt.entries) if (charge.amount > 0) this.#addToSum(charge, debt.at!)
  }

  /** For an order that was under way when the outage began, and so is older than the rest. */
  addFirst(debt: Debt): void {
    this.#first.push(debt)
  }

  /** Takes back a plain charge that is still waiting here. */
  withdraw(charge: Charge, amount: number, at: number): boolean {
    for (const unchecked of [true, false]) {
      const points = this.#sums.get(this.#keyOf(charge, unchecked))?.points ?? []
      for (let index = 0; points[index] < floorTo(at, HOUR) + HOUR; index += 2) {
        if (points[index] < at || points[index + 1] < amount) continue
        points[index + 1] -= amount
        return true
      }
    }
    return false
  }

  shift(by: number): void {
    for (const debt of [...this.#first, ...this.#debts]) shiftDebt(debt, by)
    for (const { points } of this.#sums.values()) {
      for (let index = 0; index < points.length; index += 2) points[index] += by
    }
  }

  /** Removes the oldest, with sums first so that a refund finds its charge in the store. */
  take(most: number = Infinity): Debt[] {
    const debts = this.#first.splice(0).concat(this.takeSums(most))
    return debts.concat(this.#debts.splice(0, Math.max(0, most - debts.length)))
  }

  /** Whole sums, until they make this many charges. */
  takeSums(most: number): Debt[] {
    const debts: Debt[] = []
    for (const [key, { charge, points }] of this.#sums) {
      if (debts.length >= most) break
      this.#sums.delete(key)
      this.#points -= points.length / 2
      for (let index = 0; index < points.length; index += 2) {
        const [at, amount] = [points[index], points[index + 1]]
        if (amount === 0) continue
        const entries = [charge.with(amount, 0, at)]
        if (charge.unchecked) entries[0].unchecked = amount
        debts.push({ type: 'charge', mode: 'force', shard: charge.shard, at, entries })
      }
    }
    return debts
  }

  /** What is billed is summed only with charges that will be judged the same way. */
  #keyOf({ key, rule, quota }: Charge, unchecked: boolean): string {
    if (rule.billed) return [key, rule.start, rule.limit, rule.ceiling, unchecked].join(' ')
    return quota.mode === 'billing-period' ? [key, rule.start].join(' ') : key
  }

  #addToSum(charge: Charge, at: number): void {
    const key = this.#keyOf(charge, !!charge.unchecked)
    let sum = this.#sums.get(key)
    if (!sum) this.#sums.set(key, (sum = { charge, points: [] }))
    // The latest plan decides whether credits are spent.
    if (sum.charge.allowance !== charge.allowance) sum.charge = charge

    let index = sum.points.length
    while (index > 0 && sum.points[index - 2] > at) index -= 2
    if (sum.points[index - 2] === at) {
      sum.points[index - 1] += charge.amount
      return
    }

    // A copy has no room to spare, which a grown array would.
    const points = (sum.points = sum.points.toSpliced(index, 0, at, charge.amount))
    const spare = sparePoint(sum)
    if (spare === undefined) this.#points++
    else {
      points[spare + 3] += points[spare + 1]
      points.splice(spare, 2)
    }
  }
}
