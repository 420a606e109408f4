// How a charge is paid for. `lua/charges.lua` is the twin of this file.
import { usageLine, type Split } from '../journal_records.js'
import { BACKDATED, NEVER } from '../operations.js'
import type { Counter } from './counter.js'
import { addPayments, spendCredits, sumCredits } from './credits.js'
import { announceLevels, rearmLevels } from './low_balance.js'
import { RENEWAL_GAP, addPeriod, moveWindow, periodAround } from './periods.js'
import { draw, type Due } from './pools.js'
import { emptyTally, type Period } from './state.js'

export const NOTHING: Split = { included: 0, credits: 0, overage: 0 }

/** `current` says that the rule's limit was in force at `at`. A billed period has its own limit. */
export function journal(counter: Counter, at: number, split: Split, current: boolean): void {
  const { rule, period, entry } = counter
  if (!rule.ledger) return
  const terms = rule.kind === 'period' && rule.billed && period ? period : current
  const name = entry.dimensions ? entry.name + entry.dimensions : entry.name
  counter.records.journal(usageLine(rule.ledger, at, split, terms, name))
}

function openPeriod(counter: Counter): Period {
  return (counter.period ??= addPeriod(counter.state, counter.rule, counter.at, counter.limitsAt))
}

/**
 * Stores the rule's limit and window in the counter's period, if it has one, and forgives the
 * overage that now fits. Returns the limit to apply. For `force`, see `moveWindow`.
 */
export function learnTerms(counter: Counter, force: boolean = false): number {
  const { rule, period, at } = counter
  if (!period) return rule.limit
  const limit = Math.min(rule.limit, NEVER)
  const isBackdated = counter.limitsAt === BACKDATED
  if (isBackdated && period.end <= counter.now) return period.limit
  // Backdated usage has a limit from after `at`. So it can tell of a higher one, but not a lower.
  const limitsAt = isBackdated && limit > period.limit ? at : counter.limitsAt
  const isNewer = counter.isPresent || limitsAt > period.changedAt
  // The period has a newer limit. If that is lower, it must not turn earlier usage into overage.
  if (!isNewer) return Math.max(limit, period.limit)

  const moved = rule.kind === 'period' && !isBackdated && moveWindow(period, rule, at, force)
  const forgiven = counter.forgivable
  if (moved || forgiven > 0 || limit !== period.limit) {
    period.overage -= forgiven
    period.limit = limit
    period.changedAt = limitsAt
    const split = { included: forgiven, credits: 0, overage: 0 - forgiven }
    if (rule.billed) journal(counter, at, split, true)
    counter.save()
  }
  return limit
}

/** Whether a reset has cleared the counter's period since this late usage happened. */
function isBeforeReset({ period, state, rule, at, now }: Counter): boolean {
  const resetAt = period ? period.lastResetAt : state.lastResetAt
  return at < now && at < resetAt && (!!period || resetAt < periodAround(rule, at)[1])
}

/**
 * Spends what has rolled over, what the limit leaves, and then credits. A pool pays for the rest.
 * Without one it is overage, unless it was guaranteed or was admitted past the ceiling and the
 * credits during an outage.
 */
function splitCharge(counter: Counter, terms: Due, limit: number, counts: boolean): Split {
  const { rule, balance, period } = counter
  const { amount, guaranteed, unchecked } = terms
  // Usage that is too old for the rolling day is compared only with other such usage of its day.
  const planUsage = counts ? counter.planUsage : period!.used
  // What others hold here, they do not hold in the pool.
  const yields = counter.pool && balance.held > 0 && counter.at === counter.now
  const own = yields ? Math.min(amount, counter.room(limit)) : amount
  const rolled = Math.min(own, counter.rolledLeft)
  if (rolled > 0) period!.rolledUsed += rolled
  const allowed = rolled + Math.min(own - rolled, Math.max(0, limit - planUsage))
  if (allowed === amount) return { included: amount - rolled, credits: rolled, overage: 0 }

  const paid =
    balance.grants.length > 0
      ? counter.editBalance((all) =>
          spendCredits(all, own - allowed, counter, guaranteed - allowed)
        )
      : []
  const unpaid = amount - allowed - sumCredits(paid)
  if (counter.pool && unpaid > 0) paid.push(draw(counter, openPeriod(counter), unpaid, terms))
  if (paid.length > 0) {
    addPayments(openPeriod(counter).payments, paid)
    counter.paid = [...counter.paid, ...paid]
  }
  const credits = sumCredits(paid)
  // Both are infinite if a plan that is now unlimited gets usage for a period that was not.
  const allGrace = rule.ceiling > rule.limit ? rule.ceiling - rule.limit : 0
  const grace = Math.max(0, allGrace - Math.max(0, planUsage - limit))
  const pastCeiling = Math.max(0, unchecked - allowed - credits - grace)
  // Overage stays in a rolling day for 24 hours. It must not make the next day's usage overage too.
  const room = counts && rule.billed && rule.kind !== 'period' ? counter.includedRoom(limit) : 0
  const excess = Math.max(0, amount - Math.max(allowed, room) - credits - pastCeiling)
  const overage = rule.billed ? Math.min(excess, amount - guaranteed) : 0
  return { included: amount - rolled - credits - overage, credits: rolled + credits, overage }
}

export function charge(
  counter: Counter,
  amount: number,
  { guaranteed = 0, unchecked = 0 }: Partial<Due> = counter.entry
): void {
  const { state, rule, algorithm, now, at, clock } = counter
  const isLong = rule.kind === 'period'
  const isCurrent = counter.limitsAt === at
  if (isLong) {
    const period = openPeriod(counter)
    period.firstAt = Math.min(
      period.firstAt,
      Math.max(at, rule.guessed ? rule.start + RENEWAL_GAP : 0)
    )
  }

  const counts =
    isLong || at === now || (at >= state.lastResetAt && algorithm.counts(rule, clock, at))
  if (isBeforeReset(counter) || (!counts && !rule.billed)) {
    journal(counter, at, { ...NOTHING, included: amount }, isCurrent)
    if (!isLong) return
    counter.period!.cleared += amount
    return counter.save()
  }

  if (!counts) openPeriod(counter)
  rearmLevels(counter)
  const terms = { amount, guaranteed, unchecked }
  const split = splitCharge(counter, terms, learnTerms(counter), counts)
  const { credits, overage } = split
  if (overage > 0) openPeriod(counter).overage += overage

  if (isLong) counter.period!.used += amount
  else if (!counts) counter.period!.used += amount - credits
  else {
    if (credits > 0) algorithm.add((state.paid ??= emptyTally()), rule, now, at, credits)
    if (amount > credits) algorithm.add(state.plan, rule, now, at, amount - credits)
  }
  journal(counter, at, split, isCurrent)
  announceLevels(counter)
  counter.save()
}

/** Records the current limit and period in the counter and the ledger, without adding usage. */
export function refresh(counter: Counter): void {
  if (counter.rule.kind === 'period') openPeriod(counter)
  learnTerms(counter, true)
  journal(counter, counter.now, NOTHING, true)
  if (counter.period) counter.save()
}
