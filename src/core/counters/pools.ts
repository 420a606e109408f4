// What a counter draws on its pool. `lua/pools.lua` is the twin of this file.
//
// Drawn units are a payment in the counter's period, whose id is their price. So a refund frees
// them as it frees credits, and knows what they cost.
import { NEVER, type Credits, type Entry } from '../operations.js'
import type { Counter } from './counter.js'
import { fitsAt } from './retry_time.js'
import type { Period } from './state.js'

/** What a pool has yet to be charged in this operation, or to be refunded if negative. */
export type Due = Required<Pick<Entry, 'amount' | 'guaranteed' | 'unchecked'>>

const PRICE = /^\*(\d+)\/(\d+)$/

export function isDraw(payment: string): boolean {
  return payment.startsWith('*')
}

/** Exact for any safe integer, which `Math.ceil` of a quotient is not. */
function divideUp(value: number, per: number): number {
  if (value <= 0) return 0
  const rest = value % per
  return (value - rest) / per + Math.sign(rest)
}

/** The payment for units that are drawn at this price. */
export function drawnAt({ cost, per }: NonNullable<Entry['draw']>, units: number): Credits {
  return [`*${cost}/${per}`, units, NEVER, 0]
}

function dueOf(pool: Counter): Due {
  return (pool.due ??= { amount: 0, guaranteed: 0, unchecked: 0 })
}

/** Moves what a counter has no room for to its pool, before the two are judged. */
export function planDraw(counter: Counter, pool: Counter): void {
  const { amount, held, period } = counter
  const { cost, per } = counter.entry.draw!
  const drawn = Math.max(0, amount + held - counter.room(counter.rule.limit))
  // Another call may use up what is prepaid before a hold is committed.
  const price = divideUp(drawn * cost - (held > 0 ? 0 : (period?.prepaid ?? 0)), per)
  counter.drawn = drawn
  pool.moved += price
  if (held === 0) {
    counter.priced -= drawn
    pool.priced += price
    return
  }
  const room = pool.room(pool.rule.limit) - pool.amount - pool.held - pool.priced
  counter.moved =
    room >= price ? held : held - drawn + Math.floor((Math.max(0, room) * per) / (cost || 1))
  counter.held -= drawn
  pool.held += price
}

/** When the counters that draw on a pool will no longer need it. */
export function sparedAt(pool: Counter, counters: Counter[]): number {
  let time = 0
  for (const counter of counters) {
    const { amount, held } = counter.entry
    if (counter === pool) return NEVER
    if (counter.pool === pool && counter.drawn > 0)
      time = Math.max(time, fitsAt(counter, amount + held))
  }
  return time || NEVER
}

/** Has the pool pay for the last `drawn` units of a charge. Only the period's total is rounded up. */
export function draw(counter: Counter, period: Period, drawn: number, charge: Due): Credits {
  const { cost, per } = counter.entry.draw!
  const price = divideUp(drawn * cost - period.prepaid, per)
  period.prepaid += price * per - drawn * cost
  const priceOfFirst = (units: number): number =>
    Math.max(0, price - divideUp(Math.min(drawn, charge.amount - units) * cost, per))

  const due = dueOf(counter.pool!)
  due.amount += price
  due.guaranteed += priceOfFirst(charge.guaranteed)
  due.unchecked += priceOfFirst(charge.unchecked)
  return drawnAt(counter.entry.draw!, drawn)
}

/** Gives the pool back what freed units cost. False if they were a grant's. */
export function returnDrawn(
  { pool }: Counter,
  period: Period | undefined,
  [id, units]: Credits
): boolean {
  const [isDrawn, cost, per] = PRICE.exec(id) ?? []
  if (!isDrawn) return false
  const value = units * Number(cost) + (period?.prepaid ?? 0)
  const rest = value % Number(per)
  if (period) period.prepaid = rest
  if (pool) dueOf(pool).amount -= (value - rest) / Number(per)
  return true
}
