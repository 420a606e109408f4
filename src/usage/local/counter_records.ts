import type { Records, Stored } from '../../core/counters/state.js'

/** The keys of a `CounterRecords`. Any other is a lease's. */
export const COUNTER = 'counter'
export const BALANCE = 'balance'

/** The records of one counter. There can be very many of these, and few of them have a lease. */
export class CounterRecords implements Records {
  #counter: Stored | undefined
  #balance: Stored | undefined
  #leases: Map<string, Stored> | undefined

  get(key: string): Stored | undefined {
    if (key === COUNTER) return this.#counter
    return key === BALANCE ? this.#balance : this.#leases?.get(key)
  }

  set(key: string, value: Stored): void {
    if (key === COUNTER) this.#counter = value
    else if (key === BALANCE) this.#balance = value
    else (this.#leases ??= new Map()).set(key, value)
  }

  delete(key: string): void {
    if (key === COUNTER) this.#counter = undefined
    else if (key === BALANCE) this.#balance = undefined
    else this.#leases?.delete(key)
  }

  journal(): void {}
}
