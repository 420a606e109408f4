// A lease and the holds under it. `lua/leases.lua` is the twin of this file.
import { DAY } from '../windows/duration.js'
import type { Counter } from './counter.js'
import { addHold, dropHold } from './holds.js'
import type { Marker, Records } from './state.js'

/** How long after its lease a reservation can still be committed. */
export const LATE_COMMIT = DAY

/** `counters` are those of the entries, and `all` has their pools too. */
export type Context = { records: Records; now: number; counters: Counter[]; all: Counter[] }

/** Those whose holds the store works out. The lease's text has the amounts, in this order. */
function workedOut(counters: Counter[]): Counter[] {
  return counters.flatMap((counter) => {
    const { held, distinct } = counter.entry
    if (held === 0) return []
    return counter.pool ? [counter, counter.pool] : distinct ? [counter] : []
  })
}

export function startLease(
  { records, counters, all }: Context,
  key: string,
  lapsesAt: number
): void {
  const lease: Marker = { time: lapsesAt, expiresAt: lapsesAt + LATE_COMMIT }
  const amounts = workedOut(counters).map(({ held }) => held)
  if (amounts.length > 0) lease.text = amounts.join(' ')
  records.set(key, lease)
  for (const counter of all) {
    const { held } = counter
    if (held > 0) counter.editBalance((balance) => addHold(balance, [lapsesAt, key, held]))
  }
}

export function dropHolds({ counters, all }: Context, key: string, { time, text }: Marker): void {
  const amounts = text?.split(' ') ?? []
  workedOut(counters).forEach((counter, index) => (counter.held = Number(amounts[index] ?? 0)))
  for (const counter of all) {
    if (counter.balance.held === 0) continue
    counter.editBalance((balance) => dropHold(balance, [time!, key, counter.held]))
  }
}
