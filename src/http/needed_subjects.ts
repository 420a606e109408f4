import type { Quota } from '../plans/quota.js'
import { dimensionNames } from '../usage/dimensions.js'

const needed = new WeakMap<Quota, string[]>()

/** Whom the quota counts per, whom it counts once, and its dimensions that are also subjects. */
export function neededSubjects(quota: Quota, declared: Map<string, unknown>): string[] {
  let names = needed.get(quota)
  if (!names) {
    const filled = dimensionNames(quota).filter((name) => name === 'ip' || declared.has(name))
    names = [quota.subject, quota.distinct, ...filled].filter((name) => name !== undefined)
    needed.set(quota, (names = [...new Set(names)]))
  }
  return names
}
