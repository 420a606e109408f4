import { NEVER, type Rule } from '../operations.js'
import { floorTo } from '../windows/duration.js'
import type { Tally } from './state.js'

/** How usage falls with time. `lua/algorithms.lua` is the twin of this file. */
export interface Algorithm {
  usage(tally: Tally, rule: Rule, now: number): number
  /** Whether a charge made at `at` still counts. */
  counts(rule: Rule, now: number, at: number): boolean
  /** Adds `amount`, which may be negative, and stops at zero. Returns the actual change. */
  add(tally: Tally, rule: Rule, now: number, at: number, amount: number): number
  /** Takes the newest usage off. Buckets and levels lack this, since they are replaced instead. */
  lowerBy?(tally: Tally, rule: Rule, now: number, amount: number): void
  /** When usage will have fallen to `target`. It must be above `target` now. */
  fallsTo(tally: Tally, rule: Rule, now: number, target: number): number
  resetAt(tally: Tally, rule: Rule, now: number): number
  /** The time from which the tally can be deleted. */
  idleAt(tally: Tally, rule: Rule, now: number): number
}

function amountIn({ buckets }: Tally, start: number): number {
  for (let index = 0; index < buckets.length; index += 2) {
    if (buckets[index] === start) return buckets[index + 1]
  }
  return 0
}

/** Two windows are kept: the latest, and one other. */
function addToWindow(tally: Tally, start: number, amount: number): number {
  const { buckets } = tally
  for (let index = 0; index < buckets.length; index += 2) {
    if (buckets[index] !== start) continue
    const moved = Math.max(amount, -buckets[index + 1])
    buckets[index + 1] += moved
    tally.used += moved
    return moved
  }
  if (amount <= 0) return 0
  const latest = buckets.slice(-2)
  tally.buckets = latest[0] < start ? [...latest, start, amount] : [start, amount, ...latest]
  tally.used = (latest[1] ?? 0) + amount
  return amount
}

/** The `period` kind uses only the times from this, because each `Period` keeps its own usage. */
const fixed: Algorithm = {
  usage: (tally, rule) => amountIn(tally, rule.start),
  counts: (rule, now, at) => at >= rule.start && now < rule.end,
  add: (tally, rule, _now, _at, amount) => addToWindow(tally, rule.start, amount),
  lowerBy: (tally, rule, _now, amount) => void addToWindow(tally, rule.start, -amount),
  fallsTo: (_tally, rule) => rule.end,
  resetAt: (_tally, rule) => rule.end,
  idleAt: (_tally, rule, now) => Math.max(rule.end, now),
}

const weighted: Algorithm = {
  usage(tally, { step }, now) {
    if (now - tally.at >= step) return 0
    const start = floorTo(now, step)
    const overlap = (amountIn(tally, start - step) * (start + step - now)) / step
    return amountIn(tally, start) + Math.ceil(overlap)
  },
  counts: ({ step }, now, at) => now < floorTo(at, step) + 2 * step,
  add(tally, { step }, _now, at, amount) {
    if (amount > 0) {
      if (at - tally.at >= step) tally.buckets = []
      tally.at = Math.max(tally.at, at)
    }
    return addToWindow(tally, floorTo(at, step), amount)
  },
  lowerBy(tally, rule, now, amount) {
    const { step } = rule
    const start = floorTo(now, step)
    const target = weighted.usage(tally, rule, now) - amount
    if (amount + addToWindow(tally, start, -amount) === 0) return
    const kept = Math.floor((target * step) / (start + step - now))
    addToWindow(tally, start - step, Math.min(0, kept - amountIn(tally, start - step)))
  },
  fallsTo(tally, { step }, now, target) {
    const start = floorTo(now, step)
    const current = amountIn(tally, start)
    const time =
      current > target
        ? start + 2 * step - Math.floor((target * step) / current)
        : start + step - Math.floor(((target - current) * step) / amountIn(tally, start - step))
    return Math.min(time, tally.at + step)
  },
  resetAt: (_tally, { step }, now) => floorTo(now, step) + step,
  idleAt: (_tally, { step }, now) => floorTo(now, step) + 2 * step,
}

/** The index of the first bucket that starts at `time` or later. */
function indexFrom(buckets: number[], time: number): number {
  let [low, high] = [0, buckets.length / 2]
  while (low < high) {
    const middle = (low + high) >>> 1
    if (buckets[2 * middle] < time) low = middle + 1
    else high = middle
  }
  return 2 * low
}

/** Takes from the charge's time bucket, then from later ones that it may have been merged into. */
function takeFrom(tally: Tally, time: number, amount: number): number {
  const { buckets } = tally
  const from = indexFrom(buckets, time)
  let [end, taken] = [from, 0]
  for (; end < buckets.length && taken < amount; end += 2) {
    const part = Math.min(buckets[end + 1], amount - taken)
    taken += part
    if ((buckets[end + 1] -= part) > 0) break
  }
  buckets.splice(from, end - from)
  tally.used -= taken
  return taken
}

/** The usage in a trailing window's buckets from `time` on. */
export function amountSince({ buckets }: Tally, time: number): number {
  let amount = 0
  for (let index = buckets.length - 2; buckets[index] >= time; index -= 2)
    amount += buckets[index + 1]
  return amount
}

const trailing: Algorithm = {
  usage(tally, rule, now) {
    const { buckets } = tally
    let over = 0
    for (; over < buckets.length && buckets[over] + rule.life <= now; over += 2)
      tally.used -= buckets[over + 1]
    if (over > 0) buckets.splice(0, over)
    if (buckets.length === 0) tally.used = 0
    return tally.used
  },
  counts: (rule, now, at) => now < floorTo(at, rule.step) + rule.life,
  add(tally, rule, now, at, amount) {
    let time = floorTo(at, rule.step)
    if (amount <= 0) return 0 - takeFrom(tally, time, -amount)

    const { buckets } = tally
    // To bound a log that is far past its limit, times are rounded up to 1/1000 of the window.
    if (buckets.length / 2 > Math.min(Math.max(rule.ceiling, 1000), 100_000)) {
      const grid = Math.ceil(rule.life / 1000)
      time = Math.ceil(time / grid) * grid
    }
    let index = buckets.length
    if (at >= now && index > 0) time = Math.max(time, buckets[index - 2])
    if (index > 0 && buckets[index - 2] > time) index = indexFrom(buckets, time + 1)
    if (index > 0 && buckets[index - 2] === time) buckets[index - 1] += amount
    else buckets.splice(index, 0, time, amount)
    tally.used += amount
    return amount
  },
  lowerBy(tally, rule, now, amount) {
    const last = trailing.fallsTo(tally, rule, now, amount) - rule.life
    takeFrom(tally, last, amount - takeFrom(tally, last + rule.step, amount))
  },
  fallsTo(tally, rule, now, target) {
    const { buckets } = tally
    // A log can be long, so it is searched from the nearer end.
    if (target < tally.used / 2) {
      for (let index = buckets.length - 2, newer = 0; index >= 0; index -= 2) {
        newer += buckets[index + 1]
        if (newer > target) return buckets[index] + rule.life
      }
    }
    for (let index = 0, { used } = tally; index < buckets.length; index += 2) {
      used -= buckets[index + 1]
      if (used <= target) return buckets[index] + rule.life
    }
    return now
  },
  resetAt: ({ buckets }, rule) => (buckets.length > 0 ? buckets[0] + rule.life : 0),
  idleAt: (_tally, rule, now) => now + rule.life,
}

/** Progress is counted in ms × rate, so that no fraction of a unit is rounded away. */
function drained(tally: Tally, rule: Rule, now: number): [used: number, spare: number] {
  if (now >= tally.emptyAt) return [0, 0]
  const progress = Math.max(0, now - tally.at) * rule.rate + tally.spare
  const units = Math.floor(progress / rule.step)
  if (units >= tally.used) return [0, 0]
  return [tally.used - units, Math.max(0, progress - units * rule.step)]
}

function drainedAt(units: number, spare: number, rule: Rule, now: number): number {
  if (units <= 0) return now
  return Math.min(NEVER, now + Math.ceil((units * rule.step - spare) / rule.rate))
}

const bucket: Algorithm = {
  usage: (tally, rule, now) => drained(tally, rule, now)[0],
  counts: (rule, now, at) => now - at < rule.life,
  add(tally, rule, now, at, amount) {
    // A charge that was buffered during an outage has been draining since it was made.
    const time = amount > 0 ? Math.min(now, Math.max(at, tally.at)) : now
    const [used, spare] = drained(tally, rule, time)
    const moved = Math.max(amount, -used)
    tally.used = used + moved
    tally.spare = spare
    tally.at = time
    tally.emptyAt = drainedAt(tally.used, spare, rule, time)
    return moved
  },
  fallsTo(tally, rule, now, target) {
    const [used, spare] = drained(tally, rule, now)
    return Math.min(tally.emptyAt, drainedAt(used - target, spare, rule, now))
  },
  resetAt(tally, rule, now) {
    const time = Math.max(now, bucket.fallsTo(tally, rule, now, 0))
    return time === NEVER ? 0 : time
  },
  idleAt: (tally, rule, now) => Math.max(tally.emptyAt, now + rule.life),
}

const level: Algorithm = {
  usage: (tally) => tally.used,
  counts: () => true,
  add(tally, _rule, _now, _at, amount) {
    const moved = Math.max(amount, -tally.used)
    tally.used += moved
    return moved
  },
  fallsTo: () => NEVER,
  resetAt: () => 0,
  idleAt: (tally, _rule, now) => (tally.used > 0 ? NEVER : now),
}

export const ALGORITHMS: Record<Rule['kind'], Algorithm> = {
  period: fixed,
  fixed,
  weighted,
  trailing,
  bucket,
  level,
}
