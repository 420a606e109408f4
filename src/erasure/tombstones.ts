// Redis can go back to a state from before an erasure, so the erasure is remembered for a while.
// Its marks are stored as the overrides of a tenant that cannot exist. Like those, they reach every
// process and survive a rebuild, and they cost an app that erases nothing no extra read.
import { isInForce, type OverrideChange, type StoredOverride } from '../overrides/records.js'
import type { Replica } from '../overrides/replica.js'
import type { Mark, Scope } from './scope.js'

/** No key part has this character. */
const NOBODY = '!'

export function tombstones({ marks }: Scope, at: number, until: number): StoredOverride[] {
  return marks.map(({ mark, per }) => ({
    ...{ tenant: NOBODY, quota: mark, limit: 0, at, until },
    ...(per && { per, subject: '' }),
  }))
}

export function recentMarks(replica: Replica, now: number): Mark[] {
  return [...(replica.tenants.get(NOBODY)?.values() ?? [])]
    .filter((one) => isInForce(one, now))
    .map(({ quota, per }) => ({ mark: quota, per }))
}

/** An override that has ended cannot be removed, but writing it again clears it out of its bucket. */
export function overrideRemovals(replica: Replica, scope: Scope, now: number): OverrideChange[] {
  return [...replica.tenants.values()]
    .flatMap((own) => [...own.values()])
    .filter((one) => scope.owns(one))
    .map((one) => {
      const { tenant, quota, per, subject } = one
      return isInForce(one, now) ? { tenant, quota, per, subject } : one
    })
}
