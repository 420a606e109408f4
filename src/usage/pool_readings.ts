import { isSameCounter } from '../core/entries.js'
import type { Entry, Reading } from '../core/operations.js'

type Readings = (Reading | undefined)[]

/**
 * Appends each pool that the entries draw on, as if the call had named it. `priced` makes its entry
 * from the blank one, with the price as its amount or its hold.
 */
export function withPoolReadings<E extends Entry>(
  entries: E[],
  readings: Readings,
  priced: (pool: E, amount: number, held: number) => E
): { entries: E[]; readings: Readings } {
  const all = { entries: [...entries], readings: [...readings] }
  entries.forEach(({ draw, held, amount }, index) => {
    const reading = readings[index]?.pool
    if (!draw || !reading) return
    if (all.entries.some((one) => isSameCounter(one, draw.pool))) return
    const isHold = held > 0 && amount === 0
    all.readings[all.entries.length] = reading
    all.entries.push(priced(draw.pool as E, isHold ? 0 : reading.moved, isHold ? reading.moved : 0))
  })
  return all
}

export function hasDraw({ draw }: Entry): boolean {
  return draw !== undefined
}
