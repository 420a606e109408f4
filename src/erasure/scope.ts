import { erasureMark } from '../core/erasure_mark.js'
import { keyPart } from '../core/keys.js'
import type { Plans } from '../plans/plans.js'

/** An erased tenant, or an erased subject of the kind `per`. A remembered one has its time. */
export type Mark = { mark: string; per?: string; at?: number }

/** What overrides and the dashboard's lists say of their owner. `tenant` is a key part. */
export type Owned = { tenant: string; quota: string; per?: string; subject?: string }

/**
 * Every key of a tenant has this form. Only an `i` or a `g` ends in something other than a subject.
 * A `d` ends in the subject that was counted, after its counter's own if that has one.
 */
const KEY = /^\{..\}([^:]+):([^:]+):([^:/]*)(?::([^:/]+))?(?::([^:/]+))?(?:\/holds)?$/

/** Tells what belongs to some erased tenants and subjects. */
export class Scope {
  readonly marks: Mark[]
  #kindsByMark = new Map<string, (string | undefined)[]>()
  #quotas = new Map<string, { subject?: string; distinct?: string }>()

  constructor(marks: Mark[], plans: Plans) {
    this.marks = marks
    for (const { mark, per } of marks)
      this.#kindsByMark.set(mark, [...(this.#kindsByMark.get(mark) ?? []), per])
    for (const quota of plans.quotas.values()) this.#quotas.set(keyPart(quota.name), quota)
  }

  /** It takes key parts. Where the config no longer says what a quota counts per, any kind matches. */
  covers(tenant: string, quota: string, subject: string | undefined, per?: string): boolean {
    if (this.#kindsByMark.has(erasureMark(tenant))) return true
    const erased = subject ? this.#kindsByMark.get(erasureMark(tenant, subject)) : undefined
    const kind = per ?? this.#quotas.get(quota)?.subject
    return !!erased && (!kind || erased.includes(kind))
  }

  owns({ tenant, quota, per, subject }: Owned): boolean {
    return this.covers(tenant, keyPart(quota), subject && keyPart(subject), per)
  }

  ownsKey(key: string): boolean {
    const [isOwned, type, quota, tenant, first, second] = KEY.exec(key) ?? []
    if (!isOwned) return false
    if (type !== 'd')
      return this.covers(tenant, quota, type === 'i' || type === 'g' ? undefined : first)
    return (
      this.covers(tenant, quota, second ?? first, this.#quotas.get(quota)?.distinct) ||
      (!!second && this.covers(tenant, quota, first))
    )
  }
}

/** Whether it is the marker of one of this tenant's idempotency keys. */
export function isIdempotencyKey(key: string, tenant: string): boolean {
  const [, type, , owner] = KEY.exec(key) ?? []
  return type === 'i' && owner === tenant
}
