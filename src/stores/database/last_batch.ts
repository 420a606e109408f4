import type { Outcome, Reading } from '../../core/operations.js'
import type { BatchResult } from '../contract.js'

/** The start of the id of a producer's row. */
export const PRODUCER_PREFIX = 'lane:'

/** A producer's last batch. It is written with every batch, so the result is packed. */
export type LastBatch = { expiresAt: number; sequence: number; result: Packed | null }

/**
 * An applied outcome with nothing but usage and reset times is packed as those numbers, each time
 * as the difference from the one before. Any other outcome is stored whole.
 */
type Packed = [now: number, outcomes: (number[] | Outcome)[]]

const BLANK = {
  covered: 0,
  held: 0,
  credits: 0,
  overage: 0,
  generation: 0,
  resets: 0,
  retryAt: 0,
  moved: 0,
  paid: [],
}

function isPlain(reading: Reading): boolean {
  const { covered, held, credits, overage, generation, retryAt, moved } = reading
  return !(covered || held || credits || overage || generation || retryAt || moved)
}

export function packResult({ now, outcomes }: BatchResult): Packed {
  let time = 0
  const packed = outcomes.map((outcome) => {
    const { verdict, text, readings } = outcome
    if (verdict !== 'applied' || text || !readings.every(isPlain)) return outcome
    const numbers: number[] = []
    for (const { used, resetAt } of readings) {
      numbers.push(used, resetAt - time)
      time = resetAt
    }
    return numbers
  })
  return [now, packed]
}

export function unpackResult([now, packed]: Packed): BatchResult {
  let time = 0
  const outcomes = packed.map((outcome): Outcome => {
    if (!Array.isArray(outcome)) return outcome
    const readings: Reading[] = []
    for (let index = 0; index < outcome.length; index += 2) {
      readings.push({ ...BLANK, used: outcome[index], resetAt: (time += outcome[index + 1]) })
    }
    return { verdict: 'applied', at: now, readings, text: '' }
  })
  return { now, outcomes }
}
