import { ruleAt, setWindow } from '../core/entries.js'
import { fractionOf } from '../core/fractions.js'
import type { Label } from '../core/journal_records.js'
import { NEVER, type Rule } from '../core/operations.js'
import { averageLength } from '../core/windows/schedule.js'
import type { Terms } from './modes.js'
import { createQuota, type Quota } from './quota.js'

/** A quota with one tenant's limit. Tenants with the same terms share one. */
export class Allowance {
  readonly quota: Quota
  readonly terms: Terms
  #rule: Rule | undefined
  #gauge: Allowance | undefined
  #tenantId: string | undefined

  /** `tenantId` is for the ledger, if the id is so long that the key holds only its digest. */
  constructor(quota: Quota, terms: Terms, tenantId?: string) {
    this.quota = quota
    this.terms = terms
    this.#tenantId = tenantId
  }

  /**
   * What `setUsage` and `free` write. A quota that only plans mention has a separate snapshot for
   * that. Any other uses this allowance.
   */
  get gauge(): Allowance {
    if (this.quota.declared) return this
    return (this.#gauge ??= new Allowance(
      createQuota({ ...this.quota, declared: true, mode: 'snapshot', span: undefined }),
      this.terms
    ))
  }

  ruleAt(now: number): Rule {
    return (this.#rule = this.#rule ? ruleAt(this.#rule, now) : this.#createRule(now))
  }

  #createRule(now: number): Rule {
    const { quota, terms } = this
    const { limit, grace } = terms
    const hasGrace = grace > 0 && limit < Infinity && !quota.draws
    const { kind, schedule, step = 0, life = 0, rate = 0, keep } = quota.traits.rule(quota, terms)
    const rule: Rule = {
      quota: quota.name,
      kind,
      limit,
      ceiling: hasGrace ? Math.min(NEVER, limit + fractionOf(limit, grace, 'down')) : limit,
      schedule,
      start: 0,
      end: 0,
      guessed: false,
      billed: quota.billed,
      step,
      life,
      rate,
      blockFor: quota.blockFor,
      keep,
      ledger: undefined,
    }
    if (quota.rollover) rule.rollover = { ...quota.rollover, length: averageLength(schedule!) }
    if (quota.lowBalance.length > 0) rule.lowBalance = quota.lowBalance
    return setWindow(rule, quota.journaled ? this.#label(rule) : undefined, now)
  }

  #label({ schedule, limit }: Rule): Label {
    const { name, counterType, billed } = this.quota
    return {
      quota: name,
      type: counterType,
      zone: billed ? schedule?.timeZone : undefined,
      limit: billed && limit < Infinity ? limit : undefined,
      tenant: this.#tenantId,
    }
  }
}
