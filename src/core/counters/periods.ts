// Which period a call belongs to. `lua/periods.lua` is the twin of this file.
import { NEVER, type Rule } from '../operations.js'
import { DAY, HOUR, MINUTE, SECOND, floorTo } from '../windows/duration.js'
import { SETTLING_TIME } from './credits.js'
import { rolledFrom } from './rollover.js'
import type { CounterState, Period } from './state.js'

/** These limit a counter's size if the app returns a new period with every call. */
const MOST_PERIODS = 100
const MOST_ALIASES = 8

/** A payment provider may end one period at 23:59:59, and start the next a second later. */
export const RENEWAL_GAP = SECOND

export function keptUntil(period: Period, rule: Rule): number {
  const isLong = rule.kind === 'period'
  const settles = period.payments.length + period.clearedPayments.length > 0
  const keep = settles || (rule.ledger && !isLong) ? SETTLING_TIME : 0
  return period.end + Math.max(keep, isLong ? rule.keep : 0)
}

/** A long period stays while an older one does, or that one would seem to be running again. */
export function livePeriods(periods: Period[], rule: Rule, now: number): Period[] {
  const isLive = (period: Period): boolean => keptUntil(period, rule) > now
  if (periods.every(isLive)) return periods
  if (rule.kind !== 'period') return periods.filter(isLive)
  const oldest = periods.findIndex(isLive)
  const dropped = oldest < 0 ? periods.length : oldest
  // What rolls into the idle periods after the last of these, for late usage too, comes from it.
  return periods.slice(rule.rollover ? Math.max(0, dropped - 1) : dropped)
}

function isKnownBy(period: Period, start: number): boolean {
  return period.start === start || period.id === start || period.aliases.includes(start)
}

/** Whether the rule's window is the period's, with both ends moved by a change of time zone. */
function isInOtherZone({ start, end }: Period, rule: Rule, at: number): boolean {
  const shift = rule.start - start
  const isOffset = shift < DAY && shift % (15 * MINUTE) === 0
  // A window that has only just begun is more likely a new subscription.
  return isOffset && Math.abs(rule.end - end - shift) <= HOUR && at - rule.start >= DAY
}

/**
 * Finds the period that has the rule's window, or that the window replaces. Changes nothing.
 * `limitsAt` is when the window was looked up. `refresh` passes `force` to prefer the running
 * period.
 */
export function findPeriod(
  periods: Period[],
  rule: Rule,
  at: number,
  limitsAt: number = at,
  force: boolean = false
): Period | undefined {
  if (rule.kind !== 'period') return periods.findLast(({ id }) => id === floorTo(at, DAY))
  // Two periods can be known by one start, as a year and its first month are.
  const known =
    periods.findLast((period) => period.id <= at && isKnownBy(period, rule.start)) ??
    periods.findLast((period) => isKnownBy(period, rule.start))
  const running = periods.findLast(({ start }) => start <= at)
  if (!running || at >= running.end) return known

  // A window that is a guess, or older than the running period, must not start a period.
  if (rule.guessed || limitsAt < Math.min(at, running.changedAt)) return known ?? running
  if (known) return force || known.end <= at ? running : known
  if (rule.start <= running.firstAt || isInOtherZone(running, rule, at)) return running
}

export function emptyPeriod(start: number, end: number, limit: number, changedAt: number): Period {
  return {
    id: start,
    start,
    end,
    aliases: [],
    firstAt: NEVER,
    limit,
    changedAt,
    used: 0,
    overage: 0,
    payments: [],
    lastResetAt: 0,
    generation: 0,
    cleared: 0,
    clearedPayments: [],
    rolled: [],
    rolledUsed: 0,
    rolledCleared: 0,
    prepaid: 0,
  }
}

/** The rule's window for the `period` kind, and the UTC day for any other. */
export function periodAround(rule: Rule, at: number): [start: number, end: number] {
  const day = floorTo(at, DAY)
  return rule.kind === 'period' ? [rule.start, rule.end] : [day, day + DAY]
}

export function newPeriod(state: CounterState, rule: Rule, at: number, limitsAt: number): Period {
  const period = emptyPeriod(...periodAround(rule, at), Math.min(rule.limit, NEVER), limitsAt)
  if (state.lastResetAt >= period.start && state.lastResetAt < period.end) {
    period.lastResetAt = state.lastResetAt
    period.generation = state.generation
  }
  const previous = state.periods?.findLast(({ start }) => start <= at)
  period.rolled = rolledFrom(previous, period.start, rule)
  return period
}

export function addPeriod(state: CounterState, rule: Rule, at: number, limitsAt: number): Period {
  const period = newPeriod(state, rule, at, limitsAt)
  const periods = (state.periods ??= [])
  if (periods.length >= MOST_PERIODS) periods.shift()
  periods.splice(periods.findLastIndex(({ start }) => start <= at) + 1, 0, period)
  return period
}

function addAlias(period: Period, start: number): void {
  if (!isKnownBy(period, start)) period.aliases = [...period.aliases, start].slice(-MOST_ALIASES)
}

/**
 * Moves a period to the rule's window, unless that window is a guess or one that the period had
 * before. `refresh` passes `force` to allow the latter. Returns whether anything changed.
 */
export function moveWindow(period: Period, rule: Rule, at: number, force: boolean): boolean {
  const { start, end } = period
  if (!rule.guessed && (force || start === rule.start || !isKnownBy(period, rule.start))) {
    period.start = rule.start
    period.end = rule.end
    addAlias(period, start)
  } else if (at >= end) period.end = rule.end
  return period.start !== start || period.end !== end
}
