import type { Rule } from '../stores/contract.js'
import type { Label } from '../stores/journal_records.js'
import { fractionOf } from './fractions.js'
import { MODES, type Terms } from './modes.js'
import { createQuota, type Quota } from './quota.js'

/** A quota with one tenant's limit. Tenants with the same terms share one. */
export class Allowance {
  readonly quota: Quota
  readonly terms: Terms
  #rule: Rule | undefined
  #marks: number[] | undefined
  #level: Allowance | undefined
  #owner: string | undefined

  /** `owner` is the tenant's id, for the ledger, where the key holds only a hash of it. */
  constructor(quota: Quota, terms: Terms, owner?: string) {
    this.quota = quota
    this.terms = terms
    this.#owner = owner
  }

  /** The usage at which each of the quota's thresholds is reached. */
  get marks(): number[] {
    return (this.#marks ??= this.quota.thresholds.map((threshold) =>
      Math.max(1, fractionOf(this.terms.limit, threshold, 'up'))
    ))
  }

  /** What `setUsage` and `free` write: the snapshot of an undeclared quota, or else this. */
  get level(): Allowance {
    if (this.quota.declared) return this
    return (this.#level ??= new Allowance(
      createQuota({ ...this.quota, declared: true, mode: 'snapshot', span: undefined }),
      this.terms
    ))
  }

  ruleAt(now: number): Rule {
    const rule = this.#rule
    if (rule && (rule.end === 0 || (rule.start <= now && now < rule.end))) return rule
    return (this.#rule = this.#createRule(now))
  }

  #createRule(now: number): Rule {
    const { quota, terms } = this
    const { limit, grace } = terms
    const graced = grace > 0 && limit < Infinity
    const particular = MODES[quota.mode].rule(quota, terms, now)
    const rule: Rule = {
      quota: quota.name,
      kind: particular.kind,
      limit,
      ceiling: graced
        ? Math.min(Number.MAX_SAFE_INTEGER, limit + fractionOf(limit, grace, 'down'))
        : limit,
      start: particular.start ?? 0,
      end: particular.end ?? 0,
      guessed: particular.guessed ?? false,
      billed: quota.billed,
      step: particular.step ?? 0,
      life: particular.life ?? 0,
      rate: particular.rate ?? 0,
      blockFor: quota.blockFor,
      keep: particular.keep,
      ledger: undefined,
    }
    if (quota.journaled) rule.ledger = this.#label(rule)
    return rule
  }

  #label({ kind, start, end, limit }: Rule): string {
    const { name, way, billed, durable, timeZone } = this.quota
    const hasPeriod = billed && kind === 'period'
    const label: Label = {
      quota: name,
      way,
      window: hasPeriod ? [start, end] : undefined,
      zone: hasPeriod ? (this.terms.schedule ? this.terms.schedule.timeZone : timeZone) : undefined,
      limit: billed && limit < Infinity ? limit : undefined,
      tenant: this.#owner,
      backup: durable || undefined,
    }
    return JSON.stringify(label)
  }
}
