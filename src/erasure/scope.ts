import { erasureMark } from '../core/erasure_mark.js'
import { keyPart } from '../core/keys.js'
import type { Plans } from '../plans/plans.js'

/** An erased tenant, or an erased subject of the kind `per`. */
export type Mark = { mark: string; per?: string }

/** What overrides and the dashboard's lists say of their owner. `tenant` is a key part. */
export type Owned = { tenant: string; quota: string; per?: string; subject?: string }

/** Every key of a tenant has this form. Only an `i` or a `g` ends in something other than a subject. */
const KEY = /^\{..\}([^:]+):([^:]+):([^:/]*)(?::([^:/]+))?(?:\/holds)?$/

/** Tells what belongs to some erased tenants and subjects. */
export class Scope {
  readonly marks: Mark[]
  #kindsByMark = new Map<string, (string | undefined)[]>()
  #kindsByQuota = new Map<string, string[]>()

  constructor(marks: Mark[], plans: Plans) {
    this.marks = marks
    for (const { mark, per } of marks)
      this.#kindsByMark.set(mark, [...(this.#kindsByMark.get(mark) ?? []), per])
    for (const { name, subject, distinct } of plans.quotas.values()) {
      const kinds = [subject, distinct].filter((kind) => kind !== undefined)
      if (kinds.length > 0) this.#kindsByQuota.set(keyPart(name), kinds)
    }
  }

  /** It takes key parts. Where the config no longer says what a quota counts per, any kind matches. */
  covers(tenant: string, quota: string, subject: string | undefined, per?: string): boolean {
    if (this.#kindsByMark.has(erasureMark(tenant))) return true
    const erased = subject ? this.#kindsByMark.get(erasureMark(tenant, subject)) : undefined
    const kinds = per ? [per] : this.#kindsByQuota.get(quota)
    return !!erased && (kinds?.some((kind) => erased.includes(kind)) ?? true)
  }

  owns({ tenant, quota, per, subject }: Owned): boolean {
    return this.covers(tenant, keyPart(quota), subject && keyPart(subject), per)
  }

  ownsKey(key: string): boolean {
    const [isOwned, type, quota, tenant, last] = KEY.exec(key) ?? []
    return !!isOwned && this.covers(tenant, quota, type === 'i' || type === 'g' ? undefined : last)
  }
}

/** Whether it is the marker of one of this tenant's idempotency keys. */
export function isIdempotencyKey(key: string, tenant: string): boolean {
  const [, type, , owner] = KEY.exec(key) ?? []
  return type === 'i' && owner === tenant
}
