import { NEVER } from '../operations.js'
import type { Counter } from './counter.js'
import { openCredits } from './credits.js'

/** After this many holds, the retry time skips ahead to when the last one lapses. */
const MOST_HOLDS_WALKED = 100

/**
 * When the amount will fit. Tries each stretch of time between holds lapsing and grants expiring.
 * `lua/retry_time.lua` is the twin of this file.
 */
function fitsAsItIs(counter: Counter, amount: number): number {
  const { rule, now, balance } = counter
  const { holds } = balance
  const grants = balance.grants.filter((grant) => grant[2] > now)
  const used = counter.planUsage - counter.rolledLeft
  let { held } = balance
  let credits = openCredits(balance, now)
  let from = now

  for (let hold = 0, grant = 0; ;) {
    const last = hold >= MOST_HOLDS_WALKED
    const lapse = held > 0 ? holds[last ? holds.length - 1 : hold][0] : NEVER
    const until = Math.min(lapse, grants[grant]?.[2] ?? NEVER)
    const target = rule.ceiling - held - amount + credits
    if (credits - held >= amount || used <= target) return from
    if (target >= 0) {
      const falls =
        counter.storedEnd ?? counter.algorithm.fallsTo(counter.state.plan, rule, now, target)
      if (Math.max(from, falls) < until) return Math.max(from, falls)
    }
    if (until === NEVER) return NEVER
    from = until
    if (until === lapse) held = last ? 0 : held - holds[hold++][2]
    else credits -= Math.max(0, grants[grant++][1])
  }
}

/** An amount above the limit may fit once more has rolled over. */
export function fitsAt(counter: Counter, amount: number): number {
  const { rule, balance, now } = counter
  const time = fitsAsItIs(counter, amount)
  if (time < NEVER || !rule.rollover) return time
  const rolled = Math.min(rule.rollover.max, rule.rollover.periods * rule.limit)
  return amount <= rule.ceiling + rolled + openCredits(balance, now) ? rule.end : NEVER
}
