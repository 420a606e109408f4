// Which low-balance levels a charge reaches. `lua/low_balance.lua` is the twin of this file.
import type { Counter } from './counter.js'

/** How many levels what remains is at or below. A hold is no usage, so it does not count. */
function levelsReached(counter: Counter): number {
  const { limit, lowBalance } = counter.rule
  const remaining = Math.max(0, limit - counter.planUsage) + counter.credits
  return lowBalance!.filter((level) => remaining <= level).length
}

function isWatched({ rule, now }: Counter): boolean {
  return !!rule.lowBalance && (rule.end === 0 || now < rule.end)
}

/** A level that the balance is above can be announced again. */
export function rearmLevels(counter: Counter): void {
  const { state } = counter
  const reached = state.low > 0 && isWatched(counter) ? levelsReached(counter) : state.low
  if (reached >= state.low) return
  state.low = reached
  counter.save()
}

export function announceLevels(counter: Counter): void {
  const { state } = counter
  const reached = isWatched(counter) ? levelsReached(counter) : 0
  if (reached <= state.low) return
  counter.low += 2 ** reached - 2 ** state.low
  state.low = reached
}
