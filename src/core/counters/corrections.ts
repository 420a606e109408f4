// Refunds, corrections and resets. `lua/corrections.lua` is the twin of this file.
import type { Split } from '../journal_records.js'
import type { Credits, Origin } from '../operations.js'
import { DAY, floorTo } from '../windows/duration.js'
import { amountSince } from './algorithms.js'
import { NOTHING, charge, journal, learnTerms } from './charges.js'
import type { Counter } from './counter.js'
import { addCredits, addPayments, sumCredits, takePayments } from './credits.js'
import { findPeriod, periodAround } from './periods.js'
import { returnDrawn } from './pools.js'
import { clearTallies, resetState } from './resets.js'
import { returnRolled } from './rollover.js'
import { emptyTally, type Period, type Tally } from './state.js'

function returnCredits(counter: Counter, period: Period | undefined, freed: Credits[]): number {
  for (const credits of freed) {
    if (returnDrawn(counter, period, credits)) continue
    counter.editBalance((balance) => addCredits(balance, credits))
  }
  return sumCredits(freed)
}

/** Takes units off a period's bill: overage first, then up to `mostCredits`, then what was included. */
function unbill(
  counter: Counter,
  period: Period | undefined,
  amount: number,
  { own = [] as Credits[], mostCredits = Infinity, cleared = false } = {}
): Split {
  let [overage, freed] = [0, own]
  if (period) {
    overage = cleared ? 0 : Math.min(amount, period.overage)
    period.overage -= overage
    const payments = cleared ? period.clearedPayments : period.payments
    freed = takePayments(payments, Math.min(amount - overage, mostCredits), own)
  }
  const credits =
    returnCredits(counter, period, freed) + (period ? returnRolled(period, cleared) : 0)
  return { included: amount - overage - credits, credits, overage }
}

function journalDecrease(
  counter: Counter,
  at: number,
  { included, credits, overage }: Split
): void {
  journal(
    counter,
    at,
    { included: 0 - included, credits: 0 - credits, overage: 0 - overage },
    false
  )
}

/** Takes from the charge's time onwards and then, in a rolling day, from earlier in its UTC day. */
function take(
  { rule, algorithm, now, at }: Counter,
  tally: Tally | undefined,
  amount: number
): number {
  if (!tally || amount === 0) return 0
  const taken = 0 - algorithm.add(tally, rule, now, at, -amount)
  if (taken === amount || !rule.billed) return taken
  return taken - algorithm.add(tally, rule, now, floorTo(at, DAY), taken - amount)
}

/** A refund of yesterday's usage frees room in the rolling day, which lowers today's overage. */
function forgiveToday(counter: Counter, room: number): void {
  const { state, rule, now, period } = counter
  const today = findPeriod(state.periods ?? [], rule, now)
  const forgiven = today && today !== period ? Math.min(room, today.overage) : 0
  if (forgiven === 0) return
  today!.overage -= forgiven
  journal(counter, now, { included: forgiven, credits: 0, overage: -forgiven }, false)
}

function hasMovedOn({ rule, at, now }: Counter, { end }: Period): boolean {
  return periodAround(rule, at)[1] < Math.min(now + 1, end)
}

/** The generation is -1, for unknown, if the charge was made while the store was unreachable. */
export function refund(counter: Counter, amount: number, { used, generation, paid }: Origin): void {
  const { state, rule, algorithm, period, now, at } = counter
  const cleared =
    !!period && (generation < 0 ? at < period.lastResetAt : generation < period.generation)
  const wasReset = generation < 0 ? at < state.lastResetAt : generation !== state.generation
  const counts = rule.kind !== 'period' && !wasReset && algorithm.counts(rule, now, at)
  counter.moved = -amount
  // A period needs a limit before it can tell overage from included usage.
  learnTerms(counter)

  if (rule.kind === 'period' && period) {
    const field = cleared ? 'cleared' : 'used'
    amount = Math.min(amount, period[field])
    period[field] -= amount
  }
  let mostCredits = counts ? counter.paidUsage : rule.billed ? amount : sumCredits(paid)
  if (period && counter.pool && hasMovedOn(counter.pool, period)) {
    // Later draws were paid in a period of the pool that this refund does not reach.
    const excess = rule.kind === 'period' ? sumCredits(period.payments) - period.used : 0
    mostCredits = Math.min(mostCredits, Math.max(sumCredits(paid), excess))
  }
  const split = unbill(counter, period, amount, { own: paid, mostCredits, cleared })

  if (counts && rule.kind === 'bucket') {
    // What has drained since the charge is available again already, so it is not refunded.
    const left = used - Math.floor(((now - at) * rule.rate) / rule.step)
    take(counter, state.plan, Math.max(0, Math.min(amount, left)))
  } else if (counts) {
    let taken = take(counter, state.paid, split.credits)
    taken += take(counter, state.plan, amount - taken)
    taken += take(counter, state.paid, amount - taken)
    if (rule.billed) {
      // A correction may have taken some of these units off already.
      split.included = Math.max(0, taken - split.overage - split.credits)
      forgiveToday(counter, split.included)
    }
  }
  journalDecrease(counter, at, split)
  if (counts || period) counter.save()
}

/** Charges a pool what has been drawn on it, or refunds it. */
export function settlePool(pool: Counter, origin?: Origin): void {
  const { due, state } = pool
  pool.due = undefined
  if (!due) return
  if (due.amount > 0) charge(pool, due.amount, due)
  if (due.amount < 0)
    refund(pool, -due.amount, origin ?? { used: 0, generation: state.generation, paid: [] })
  pool.moved = due.amount
}

/** Has a new grant pay for the running period's overage. Returns how much that takes. */
export function coverOverage(
  counter: Counter,
  [id, amount, expiresAt, grantedAt]: Credits
): number {
  const { state, rule, algorithm, period, now } = counter
  learnTerms(counter)
  const covered = Math.min(amount, period?.overage ?? 0)
  if (!period || covered === 0) return 0
  period.overage -= covered
  addPayments(period.payments, [[id, covered, expiresAt, grantedAt]])
  const moved = rule.kind === 'period' ? 0 : Math.min(covered, counter.planUsage)
  if (moved > 0) {
    algorithm.lowerBy!(state.plan, rule, now, moved)
    algorithm.add((state.paid ??= emptyTally()), rule, now, now, moved)
  }
  journal(counter, now, { included: 0, credits: covered, overage: -covered }, true)
  counter.save()
  return covered
}

/** Lowers a level, or raises it again if `amount` is negative. The ledger records no usage. */
export function lower(counter: Counter, amount: number): void {
  const { state, rule, now } = counter
  counter.moved = counter.algorithm.add(state.plan, rule, now, now, -amount) || 0
  journal(counter, now, NOTHING, false)
  counter.save()
}

/** Takes the newest units off the tallies, and off the bill of the period at `at`. */
function lowerTallies(counter: Counter, amount: number, at: number): void {
  const { state, rule, algorithm, now, planUsage, paidUsage } = counter
  const period = findPeriod(state.periods ?? [], rule, at)
  const split = unbill(counter, period, amount, { mostCredits: paidUsage })
  const fromPlan = Math.min(planUsage, amount - split.credits)
  if (fromPlan > 0) algorithm.lowerBy!(state.plan, rule, now, fromPlan)
  if (amount > fromPlan) algorithm.lowerBy!(state.paid!, rule, now, amount - fromPlan)
  journalDecrease(counter, at, split)
}

function correctDown(counter: Counter, amount: number): void {
  const { state, rule, period, now } = counter
  if (rule.kind === 'period') {
    period!.used -= amount
    journalDecrease(counter, now, unbill(counter, period, amount))
  } else if (rule.billed) {
    // A rolling day reaches into two UTC days, and each has its own bill.
    const midnight = floorTo(now, DAY)
    const since =
      amountSince(state.plan, midnight) + (state.paid ? amountSince(state.paid, midnight) : 0)
    const today = Math.min(amount, since)
    if (today > 0) lowerTallies(counter, today, now)
    if (amount > today) lowerTallies(counter, amount - today, midnight - 1)
  } else lowerTallies(counter, amount, now)
  counter.save()
}

/** For a window, the difference is charged or refunded. A level or a bucket is simply replaced. */
export function setUsage(counter: Counter, value: number): void {
  const { state, rule, algorithm, now } = counter
  const difference = value - counter.planUsage - counter.paidUsage
  counter.moved = difference
  if (!algorithm.lowerBy) {
    clearTallies(state, now)
    if (value > 0) algorithm.add(state.plan, rule, now, now, value)
    journal(counter, now, NOTHING, false)
    return counter.save()
  }
  if (difference > 0) return charge(counter, difference)
  learnTerms(counter)
  if (difference < 0) correctDown(counter, -difference)
}

/** The usage stays in the ledger, and the running period's overage is forgiven. */
export function reset(counter: Counter): void {
  const { period, now } = counter
  learnTerms(counter)
  const forgiven = period?.overage ?? 0
  counter.moved = 0 - counter.planUsage - counter.paidUsage
  resetState(counter.state, now, period ? [period] : [])
  journal(counter, now, { included: forgiven, credits: 0, overage: 0 - forgiven }, false)
  counter.save()
}
