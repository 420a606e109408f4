// Allowance that one period leaves to the next ones. `lua/rollover.lua` is the twin of this file.
import { NEVER, type Credits, type Rule } from '../operations.js'
import { sumCredits } from './credits.js'
import type { Period } from './state.js'

/** The id of rolled-over allowance in a list of grants. No grant can have it. */
export const ROLLED = '^'

function sum(amounts: number[]): number {
  return amounts.reduce((total, units) => total + units, 0)
}

/** What is left of each amount. The oldest is spent first. */
function leftOf({ rolled, rolledUsed, rolledCleared }: Period): number[] {
  let spent = rolledUsed + rolledCleared
  return rolled.map((units) => {
    const left = Math.max(0, units - spent)
    spent -= units - left
    return left
  })
}

/** What rolls from `previous`, and from any idle periods since, into the one that starts at `start`. */
export function rolledFrom(previous: Period | undefined, start: number, rule: Rule): number[] {
  if (!previous || !rule.rollover) return []
  const { periods, max, length } = rule.rollover
  const { used, rolledUsed, payments, overage, end } = previous
  const limit = previous.limit < NEVER ? previous.limit : 0
  const included = used - rolledUsed - sumCredits(payments) - overage
  const all = [...leftOf(previous), Math.max(0, limit - included)]
  const idle = Math.min(periods, Math.round((start - end) / length))
  for (let count = 0; count < idle; count++) all.push(limit)

  const rolled: number[] = []
  let room = max
  for (const units of all.slice(-periods).reverse()) {
    rolled.unshift(Math.min(units, room))
    room -= rolled[0]
  }
  while (rolled[0] === 0) rolled.shift()
  return rolled
}

/** Late usage and refunds change what a period has left to those after it. */
export function rollOnFrom(period: Period, periods: Period[], rule: Rule): void {
  for (let index = periods.indexOf(period) + 1; index < periods.length; index++) {
    periods[index].rolled = rolledFrom(periods[index - 1], periods[index].start, rule)
  }
}

export function rolledLeft({ rolled, rolledUsed, rolledCleared }: Period): number {
  return Math.max(0, sum(rolled) - rolledUsed - rolledCleared)
}

/** How much of what rolled into a period the later ones have spent. Late usage cannot have that. */
export function spentLater(period: Period, periods: Period[], { rollover }: Rule): number {
  let spent = 0
  for (const { start, rolled, rolledUsed, rolledCleared } of periods.slice(
    periods.indexOf(period) + 1
  )) {
    const newer = rollover ? Math.round((start - period.start) / rollover.length) : 0
    const older = newer > 0 ? rolled.slice(0, -newer) : []
    spent += Math.min(rolledUsed + rolledCleared, sum(older))
  }
  return spent
}

/** In place of times, each has the number of periods that it lasts after this one, and its amount. */
export function rolledGrants(period: Period, { rollover }: Rule): Credits[] {
  const first = (rollover?.periods ?? 0) - period.rolled.length
  return leftOf(period)
    .map((left, index): Credits => [ROLLED, left, Math.max(0, first + index), period.rolled[index]])
    .filter(([, left]) => left > 0)
}

/** After `used` or `cleared` has gone down. It was spent first, so it comes back last. */
export function returnRolled(period: Period, isCleared: boolean): number {
  const field = isCleared ? 'rolledCleared' : 'rolledUsed'
  if (period[field] === 0) return 0
  const rest = isCleared
    ? period.cleared - sumCredits(period.clearedPayments)
    : period.used - sumCredits(period.payments) - period.overage
  const returned = Math.max(0, period[field] - Math.max(0, rest))
  period[field] -= returned
  return returned
}
