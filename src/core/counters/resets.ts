// What a reset does to a counter's state. `lua/counter.lua` has the twins of these functions.
import { addPayments } from './credits.js'
import { emptyTally, type CounterState, type Period } from './state.js'

/** A refund can tell from the generation that its charge is gone. */
export function clearTallies(state: CounterState, at: number): void {
  state.plan = emptyTally()
  state.paid = undefined
  state.generation++
  state.lastResetAt = Math.max(state.lastResetAt, at)
}

/** Also lifts the block, and moves these periods' usage to `cleared`, with no overage. */
export function resetState(state: CounterState, at: number, periods: Period[]): void {
  clearTallies(state, at)
  state.resets++
  state.blockedUntil = 0
  for (const period of periods) {
    addPayments(period.clearedPayments, period.payments)
    period.cleared += period.used
    period.rolledCleared += period.rolledUsed
    period.used = period.overage = period.rolledUsed = 0
    period.payments = []
    period.lastResetAt = at
    period.generation = state.generation
  }
}

/** A subject's counter applies a reset of its tenant's counter the next time that it is used. */
export function followGroupReset(state: CounterState, group: CounterState | undefined): void {
  if (!group || group.generation + group.lastResetAt <= state.seen) return
  state.seen = group.generation + group.lastResetAt
  const running = state.periods?.filter(({ end }) => end > group.lastResetAt)
  resetState(state, group.lastResetAt, running ?? [])
}
