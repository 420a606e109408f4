import { invalidArgument } from '../core/errors.js'
import { isHashed, keyPart } from '../core/keys.js'
import type { Draw, Entry, Rule } from '../core/operations.js'
import { TenantKey } from '../core/tenant_key.js'
import type { TenantId } from '../core/types.js'
import { Allowance } from '../plans/allowance.js'
import type { Quota } from '../plans/quota.js'

/** An entry that remembers the allowance it was made from. Its own fields are plain data. */
export class QuotaEntry implements Entry {
  readonly namespace: string
  readonly name: string
  readonly balanceNamespace: string
  readonly group: string | undefined
  readonly shard: number
  readonly tenantId: TenantId | null
  readonly subject: string | undefined
  rule: Rule
  amount: number
  held: number
  declare guaranteed?: number
  declare unchecked?: number
  declare dimensions?: string
  declare distinct?: string
  declare draw?: Draw & { pool: QuotaEntry }
  #allowance: Allowance

  constructor(
    allowance: Allowance,
    tenant: TenantKey,
    subject: string | undefined,
    amount: number,
    held: number,
    now: number
  ) {
    const { quota } = allowance
    if (!quota.shared && tenant.id === null) {
      throw invalidArgument(`Quota "${quota.name}" needs a tenant, and null was given`)
    }
    if (quota.journaled && isHashed(tenant.part)) {
      allowance = new Allowance(quota, allowance.terms, String(tenant.id))
    }

    const { shard, part } = quota.shared ? TenantKey.NONE : tenant
    this.namespace = quota.namespaces[shard]
    this.name = subject === undefined ? part : `${part}:${keyPart(subject)}`
    this.balanceNamespace = quota.balanceNamespaces[shard]
    this.group = subject === undefined ? undefined : part
    this.shard = shard
    this.tenantId = tenant.id
    this.subject = subject
    this.rule = allowance.ruleAt(now)
    this.amount = amount
    this.held = held
    this.#allowance = allowance
  }

  /** The same with other amounts, in the window of `now`. */
  with(tenant: TenantKey, amount: number, held: number, now: number): QuotaEntry {
    const { dimensions, distinct, draw } = this
    const entry = new QuotaEntry(this.#allowance, tenant, this.subject, amount, held, now)
    if (dimensions) entry.dimensions = dimensions
    if (distinct) entry.distinct = distinct
    if (draw) entry.draw = { ...draw, pool: draw.pool.with(tenant, 0, 0, now) }
    return entry
  }

  get allowance(): Allowance {
    return this.#allowance
  }

  /** The subject as its keys have it, or nothing. */
  get subjectPart(): string {
    return this.group === undefined ? '' : this.name.slice(this.group.length + 1)
  }

  get quota(): Quota {
    return this.#allowance.quota
  }
}
