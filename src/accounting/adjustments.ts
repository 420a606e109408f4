import { MOST_GRANTS } from '../counters/credits.js'
import type { Engine } from '../engine.js'
import { invalidArgument, listOf, show } from '../errors.js'
import { QuotaAdjusted } from '../events.js'
import type { Allowance } from '../plans/allowance.js'
import { MODES } from '../plans/modes.js'
import type { Quota } from '../plans/quota.js'
import { amountOf, requireId, requireTime } from '../plans/values.js'
import { NEVER, type Outcome } from '../stores/contract.js'
import { keyPart, receiptKey } from '../stores/keys.js'
import type { ActorOptions, GrantOptions, ReadOptions } from '../types.js'
import { DAY, lengthOf } from '../windows/duration.js'
import { overflowError } from './admission.js'
import { Charge, subjectFor, type Order } from './charge.js'
import { Owner } from './owner.js'
import { legsOf } from './legs.js'

type Options = ReadOptions & ActorOptions
type Action = QuotaAdjusted['action']

const OPERATIONS = {
  set: 'setUsage',
  reset: 'reset',
  grant: 'grant',
  revoke: 'revoke',
  refresh: 'refresh',
}

/** The counter that a quota's subjects follow. It has to outlive any of theirs. */
function groupOf(allowance: Allowance, owner: Owner, now: number): Charge {
  const { mode, span, blockFor } = allowance.quota
  const charge = new Charge(allowance, owner, undefined, 0, 0, now)
  const keep = mode === 'snapshot' ? NEVER : 800 * DAY + blockFor + (span ? 2 * lengthOf(span) : 0)
  const rule = { ...charge.rule, kind: 'level' as const, start: 0, end: 0, keep }
  return Object.assign(charge, { rule })
}

/** Direct changes to usage and credits. They need the store under every policy. */
export class Adjustments {
  #engine: Engine

  constructor(engine: Engine) {
    this.#engine = engine
  }

  async setUsage(
    tenant: unknown,
    name: unknown,
    value: unknown,
    options?: Options
  ): Promise<number> {
    const quota = this.#engine.plans.quota(name)
    const amount = amountOf(value, quota.name)
    if (quota.mode === 'concurrency') {
      throw invalidArgument(`"${quota.name}" counts leases, so its usage cannot be set`)
    }
    const { owner, now, allowances } = await this.#prepare(tenant, [quota], options)
    const subject = subjectFor({ ...quota, optional: false }, options?.subjects) ?? undefined
    const charge = new Charge(allowances[0].level, owner, subject, amount, 0, now)

    const order: Order = { type: 'set', shard: charge.shard, entries: [charge] }
    // Apps keep a snapshot up to date as they work. That is no operator's change.
    if (options?.actor !== undefined || charge.quota.mode !== 'snapshot') {
      order.audit = this.#engine.audit('set', order.entries, options?.actor)
    }
    await this.#send('set', owner, order, () =>
      this.#announce('set', owner, quota.name, amount, options)
    )
    return amount
  }

  async reset(tenant: unknown, name: unknown, options?: Options): Promise<void> {
    const quotas = this.#resetTargets(tenant, name, options)
    const { owner, now, allowances } = await this.#prepare(tenant, quotas, options)
    const charges = allowances.flatMap((allowance) => {
      const { quota } = allowance
      if (quota.subject && !options?.subjects) return groupOf(allowance, owner, now)
      const subject = subjectFor({ ...quota, optional: false }, options?.subjects) ?? undefined
      const both = new Set([allowance, allowance.level])
      return [...both].map((one) => new Charge(one, owner, subject, 0, 0, now))
    })

    const all = legsOf(this.#engine.gateway, owner, charges, (one) => one)
    const legs = all.filter(({ items }) => items.length > 0)
    for (const leg of legs) {
      const audit = this.#engine.audit('reset', leg.items, options?.actor)
      const order: Order = { type: 'reset', shard: leg.shard, entries: leg.items, audit }
      await this.#sendDurably('reset', owner, order, () => {
        if (leg !== legs.at(-1)) return
        this.#announce('reset', owner, name === undefined ? null : quotas[0].name, 0, options)
      })
    }
  }

  /** Tells the store and the ledger the tenant's present limits and period. */
  async refresh(tenant: unknown): Promise<void> {
    const quotas = [...this.#engine.plans.quotas.values()].filter(({ billed }) => billed)
    const { owner, now, allowances } = await this.#prepare(tenant, quotas)
    const entries = allowances.map((one) => new Charge(one, owner, undefined, 0, 0, now))
    if (entries.length === 0) return
    await this.#send('refresh', owner, { type: 'refresh', shard: owner.shard, entries }, () => {})
  }

  async grant(
    tenant: unknown,
    name: unknown,
    value: unknown,
    options: GrantOptions
  ): Promise<boolean> {
    const quota = this.#creditable(name)
    const amount = amountOf(value, quota.name)
    const given = options?.expiresAt ?? undefined
    const expiresAt = given === undefined ? NEVER : requireTime(given, '"expiresAt"')
    if (expiresAt <= this.#engine.gateway.clock.now()) {
      throw invalidArgument(`"expiresAt" must be in the future, not ${show(new Date(expiresAt))}`)
    }
    return this.#credit('grant', tenant, quota, amount, expiresAt, options)
  }

  async revoke(tenant: unknown, name: unknown, options: GrantOptions): Promise<boolean> {
    return this.#credit('revoke', tenant, this.#creditable(name), 0, NEVER, options)
  }

  #creditable(name: unknown): Quota {
    const quota = this.#engine.plans.quota(name)
    if (MODES[quota.mode].credits && !quota.subject && !quota.shared) return quota
    throw invalidArgument(
      `"${quota.name}" cannot have credits: they are for a tenant's own rolling-day, ` +
        'fixed-window and billing-period quotas'
    )
  }

  async #credit(
    type: 'grant' | 'revoke',
    tenant: unknown,
    quota: Quota,
    amount: number,
    expiresAt: number,
    options: GrantOptions
  ): Promise<boolean> {
    const given = requireId(options?.id, "A grant's id")
    const { owner, now, allowances } = await this.#prepare(tenant, [quota])
    const id = keyPart(given)
    const { shard } = owner
    const entries = [new Charge(allowances[0], owner, undefined, amount, 0, now)]
    const key = receiptKey(shard, 'grant', `${keyPart(quota.name)}:${owner.part}:${id}`)

    const audit = this.#engine.audit(type, entries, options.actor, {
      grantId: given,
      expiresAt: expiresAt === NEVER ? undefined : expiresAt,
    })
    const order: Order = { type, shard, entries, key, id, expiresAt, audit }
    const { verdict } = await this.#sendDurably(type, owner, order, ({ readings }) =>
      this.#announce(type, owner, quota.name, Math.abs(readings[0].moved), options)
    )
    if (verdict === 'overflow') throw overflowError(entries)
    if (verdict === 'full') {
      throw invalidArgument(
        `"${quota.name}" has ${MOST_GRANTS} open grants for this tenant already`
      )
    }
    return verdict === 'applied'
  }

  #resetTargets(tenant: unknown, name: unknown, options?: Options): Quota[] {
    const { plans } = this.#engine
    const named = name === undefined ? undefined : plans.quota(name)
    if (named?.shared && tenant !== null && !(named.subject && options?.subjects)) {
      throw invalidArgument(
        `"${named.name}" counts across tenants: pass null as the tenant to reset it`
      )
    }
    if (!named && tenant === null && !options?.subjects) {
      throw invalidArgument('A reset with no tenant needs a quota or a subject')
    }

    const quotas = named
      ? [named]
      : [...plans.quotas.values()].filter(({ shared }) => shared === (tenant === null))
    if (!options?.subjects) return quotas

    const given = Object.keys(options.subjects)
    const matching = quotas.filter(({ subject }) => subject && given.includes(subject))
    if (matching.length > 0) return matching
    throw invalidArgument(`Nothing to reset: no such quota counts per ${listOf(given)}`)
  }

  async #prepare(
    tenant: unknown,
    quotas: Quota[],
    options?: Options
  ): Promise<{ owner: Owner; now: number; allowances: Allowance[] }> {
    const { reader, plans, gateway } = this.#engine
    const entitlement = await reader.entitlement(tenant, quotas, options)
    const allowances = quotas.map((quota) => plans.allowance(entitlement, quota))
    return { owner: Owner.of(tenant), now: gateway.clock.now(), allowances }
  }

  /** A change whose caller got 503 may turn out to have been made, and `onApplied` then hears of it. */
  async #send(
    action: keyof typeof OPERATIONS,
    owner: Owner,
    order: Order,
    onApplied: (outcome: Outcome) => void
  ): Promise<Outcome> {
    const { gateway, observer } = this.#engine
    const answer = await gateway.send(order, gateway.clock.now())
    if (answer.verdict === 'missed') {
      answer.whenKnown((outcome) => outcome?.verdict === 'applied' && onApplied(outcome))
      throw observer.unavailable(OPERATIONS[action], owner, answer)
    }
    if (answer.verdict === 'applied') onApplied(answer)
    await observer.adjusted(order.entries, answer)
    return answer
  }

  /** `onApplied` comes before the ledger's write: the change stands even if that fails. */
  #sendDurably(
    action: Action,
    owner: Owner,
    order: Order,
    onApplied: (outcome: Outcome) => void
  ): Promise<Outcome> {
    const { gateway, ledger } = this.#engine
    const send = (): Promise<Outcome> => this.#send(action, owner, order, onApplied)
    if (!ledger) return send()
    return ledger.durably(OPERATIONS[action], owner, gateway.partitionOf(order.shard), send)
  }

  #announce(
    action: Action,
    owner: Owner,
    quota: string | null,
    value: number,
    options?: Options
  ): void {
    const { subjects, actor = null } = options ?? {}
    this.#engine.reporter.emit(QuotaAdjusted, {
      action,
      tenantId: owner.id,
      quota,
      subjects,
      value,
      actor,
    })
  }
}
