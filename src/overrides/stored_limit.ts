// A limit on its way into the store and back.
import { QuotaError } from '../core/errors.js'
import type { Override } from '../core/types.js'
import type { Terms } from '../plans/modes.js'
import { parseLimit, type Quota } from '../plans/quota.js'
import type { StoredLimit } from './records.js'

function finiteOrNull(value: number): number | null {
  return value === Infinity ? null : value
}

export function toStoredLimit(value: unknown, quota: Quota): StoredLimit {
  const fail = (fix: string): Error =>
    new QuotaError('E_INVALID_LIMIT', `The override of "${quota.name}" is wrong: ${fix}`)
  const { limit, grace, rate } = parseLimit(value, quota, fail)
  const given = Object(value)
  return {
    limit: finiteOrNull(limit),
    grace: given.grace === undefined ? undefined : grace,
    rate: given.rate === undefined ? undefined : finiteOrNull(rate),
  }
}

export function toTerms(stored: StoredLimit, usualGrace: number): Terms {
  const { limit, grace = usualGrace, rate = limit } = stored
  return { limit: limit ?? Infinity, grace, rate: rate ?? Infinity }
}

/** In the form that it was given in. */
export function toLimit(stored: StoredLimit): Override['limit'] {
  const { limit, grace, rate } = toTerms(stored, 0)
  if (stored.rate !== undefined) return { rate, burst: limit }
  return stored.grace === undefined ? limit : { limit, grace }
}
