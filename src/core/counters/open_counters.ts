// Reads the counters that an operation works on. `lua/dispatch.lua` has the twin of this file.
import { counterKey } from '../entries.js'
import type { Entry, Operation, Timing } from '../operations.js'
import { Counter } from './counter.js'
import { openDistinct } from './distinct.js'
import type { Context } from './leases.js'
import type { Records } from './state.js'

function isOutside({ rule, draw }: Entry, now: number, isLate: boolean): boolean {
  if (draw && isOutside(draw.pool, now, isLate)) return true
  return rule.end > 0 && (now < rule.start || (now >= rule.end && !isLate))
}

/** Nothing if the store's time is outside one of the operation's windows. */
export function openCounters(
  records: Records,
  operation: Operation & Timing,
  now: number
): Context | undefined {
  const isLate = operation.at !== undefined
  for (const entry of operation.entries) if (isOutside(entry, now, isLate)) return

  const counters = operation.entries.map((entry) => new Counter(records, entry, now, operation))
  let all = counters
  for (const counter of counters) {
    const { draw, distinct } = counter.entry
    if (distinct) openDistinct(counter)
    if (!draw) continue
    // Several entries can draw on one pool, which the call may also name.
    counter.pool = all.find(({ entry }) => counterKey(entry) === counterKey(draw.pool))
    if (!counter.pool)
      all = [...all, (counter.pool = new Counter(records, draw.pool, now, operation))]
  }
  return { records, now, counters, all }
}
