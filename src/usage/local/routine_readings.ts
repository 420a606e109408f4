import type { Entry, Reading, Rule } from '../../core/operations.js'

/** Up to this many readings a ms, none is dropped. Above it, this share of them is still kept. */
const KEPT_PER_MS = 10
const KEPT_SHARE = 1 / 32

const NUMBERS = 5

export type Counted = Pick<Entry, 'namespace' | 'name' | 'rule' | 'amount' | 'held'>

export type RoutineReading = {
  /** How many came before it. */
  position: number
  namespace: string
  name: string
  rule: Rule
  at: number
  used: number
  resetAt: number
  amount: number
  isEnforced: boolean
}

/** Whether an applied charge's reading has only usage to tell, and is far from the limit. */
export function isRoutine({ rule }: Counted, reading: Reading): boolean {
  const { used, covered, held, credits, overage, resets } = reading
  return covered + held + credits + overage + resets === 0 && 2 * used < rule.limit
}

/**
 * The latest routine readings, in a ring. Looking up each one's counter would cost a busy process
 * a tenth of its speed in cache misses, so that is put off until the ring is needed or full.
 */
export class RoutineReadings {
  written = 0
  #drained = 0
  #size: number
  #keep: (reading: RoutineReading) => void
  #numbers: Float64Array
  #namespaces: string[] = []
  #names: string[] = []
  #rules: Rule[] = []

  constructor(size: number, keep: (reading: RoutineReading) => void) {
    this.#size = size
    this.#keep = keep
    this.#numbers = new Float64Array(size * NUMBERS)
  }

  add(entry: Counted, reading: Reading, at: number, isEnforced: boolean): void {
    const numbers = this.#numbers
    const slot = this.written % this.#size
    const first = slot * NUMBERS
    if (this.written - this.#drained === this.#size) {
      const isBusy = at - numbers[first] < this.#size / KEPT_PER_MS
      if (!isBusy || Math.random() < KEPT_SHARE) this.#keepOldest()
      else this.#drained++
    }
    this.written++
    this.#namespaces[slot] = entry.namespace
    this.#names[slot] = entry.name
    this.#rules[slot] = entry.rule
    numbers[first] = at
    numbers[first + 1] = reading.used
    numbers[first + 2] = reading.resetAt
    numbers[first + 3] = entry.amount
    numbers[first + 4] = isEnforced ? 1 : 0
  }

  /** Passes all of them to `keep`, oldest first. */
  drain(): void {
    while (this.#drained < this.written) this.#keepOldest()
  }

  #keepOldest(): void {
    const numbers = this.#numbers
    const position = this.#drained++
    const slot = position % this.#size
    const first = slot * NUMBERS
    this.#keep({
      position,
      namespace: this.#namespaces[slot],
      name: this.#names[slot],
      rule: this.#rules[slot],
      at: numbers[first],
      used: numbers[first + 1],
      resetAt: numbers[first + 2],
      amount: numbers[first + 3],
      isEnforced: numbers[first + 4] === 1,
    })
  }
}
