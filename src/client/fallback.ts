import type { ChargeOperation, Entry, Reading } from '../core/operations.js'

/** Decides a fail-open charge where the store has not. `entries` are those left unanswered. */
export interface Fallback {
  /** The entries' readings, as far as they are known, if the store would have refused them. */
  refusal(
    charge: ChargeOperation,
    entries: Entry[],
    now: number
  ): (Reading | undefined)[] | undefined
  /** The caller goes ahead. */
  admit(charge: ChargeOperation, entries: Entry[], now: number): void
}
