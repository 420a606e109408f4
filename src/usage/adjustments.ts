import { Unanswered } from '../client/unanswered.js'
import { MOST_GRANTS } from '../core/counters/credits.js'
import { invalidArgument, show } from '../core/errors.js'
import { QuotaAdjusted } from '../core/events.js'
import { parseAmount, requireId } from '../core/input.js'
import { keyPart } from '../core/keys.js'
import { checkOptions } from '../core/method_options.js'
import { NEVER, type Operation, type Outcome } from '../core/operations.js'
import { functionOptions } from '../core/options.js'
import { overflowError } from '../core/overflow.js'
import { requireTime } from '../core/parsers/date.js'
import { TenantKey } from '../core/tenant_key.js'
import type { ActorOptions, CommitOptions, GrantOptions, ReadOptions } from '../core/types.js'
import { DAY, spanLength } from '../core/windows/duration.js'
import type { Allowance } from '../plans/allowance.js'
import type { Quota } from '../plans/quota.js'
import { checkDimensions } from './dimensions.js'
import { creditable, grantKey, grantMemo } from './grant_list.js'
import type { UsageParts } from './parts.js'
import { costOf, setDimensions, setDraw } from './pricing.js'
import { QuotaEntry } from './quota_entry.js'
import { resetTargets } from './reset_targets.js'
import { subjectFor } from './subjects.js'
import type { UsageReader } from './usage_reader.js'

type ChangeOptions = ReadOptions & CommitOptions & ActorOptions

type Parts = Pick<
  UsageParts,
  | 'plans'
  | 'resolver'
  | 'client'
  | 'coordinator'
  | 'observer'
  | 'reporter'
  | 'audit'
  | 'durably'
  | 'localCounts'
> & { reader: UsageReader }

type Action = Exclude<QuotaAdjusted['action'], 'override' | 'removeOverride' | 'forget'>

const METHODS = {
  set: 'setUsage',
  reset: 'reset',
  grant: 'grant',
  revoke: 'revoke',
  refresh: 'refresh',
}

/** The tenant's counter, whose resets its subjects' counters follow. It has to outlive theirs. */
function groupEntry(allowance: Allowance, tenantKey: TenantKey, now: number): QuotaEntry {
  const { traits, span, blockFor } = allowance.quota
  const entry = new QuotaEntry(allowance, tenantKey, undefined, 0, 0, now)
  const keep = traits.isGauge ? NEVER : 800 * DAY + blockFor + (span ? 2 * spanLength(span) : 0)
  const rule = { ...entry.rule, kind: 'level' as const, start: 0, end: 0, keep }
  return Object.assign(entry, { rule })
}

/** Direct changes to usage and credits. They need the store under every policy. */
export class Adjustments {
  #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  async setUsage(
    tenant: unknown,
    name: unknown,
    value: unknown,
    options?: ChangeOptions
  ): Promise<number> {
    checkOptions('setUsage', options)
    const quota = this.#parts.plans.quota(name)
    const amount = parseAmount(value, quota.name)
    if (quota.traits.countsLeases) {
      throw invalidArgument(`"${quota.name}" counts leases, so its usage cannot be set`)
    }
    checkDimensions(options?.dimensions, [{ quota }])
    const quotas = quota.draws ? [quota, quota.draws.pool] : [quota]
    const { tenantKey, now, allowances } = await this.#prepare(tenant, quotas, options)
    const subject = subjectFor({ ...quota, optional: false }, options?.subjects) ?? undefined
    const entry = new QuotaEntry(allowances[0].gauge, tenantKey, subject, amount, 0, now)
    if (quota.draws) {
      const pool = new QuotaEntry(allowances[1], tenantKey, undefined, 0, 0, now)
      setDraw(entry, pool, await this.#costOfSetting(entry, tenant, options), quota.draws.per)
    }
    setDimensions(entry, options)

    const operation: Operation = { type: 'set', shard: entry.shard, entries: [entry] }
    // Apps keep a snapshot up to date as they work. That is not worth an audit record.
    if (options?.actor !== undefined || !entry.quota.traits.isGauge) {
      operation.audit = this.#parts.audit('set', operation.entries, options?.actor, {
        value: amount,
      })
    }
    await this.#send('set', tenantKey, operation, () =>
      this.#announce('set', tenantKey, quota.name, amount, options)
    )
    return amount
  }

  async reset(tenant: unknown, name: unknown, given?: ChangeOptions): Promise<void> {
    checkOptions('reset', given)
    const { quotas, subjects } = await resetTargets(this.#parts, tenant, name, given?.subjects)
    const options = { ...given, subjects }
    const { tenantKey, now, allowances } = await this.#prepare(tenant, quotas, options)
    const entries = allowances.flatMap((allowance) => {
      const { quota } = allowance
      if (quota.subject && !options.subjects) return groupEntry(allowance, tenantKey, now)
      const subject = subjectFor({ ...quota, optional: false }, options.subjects) ?? undefined
      const both = new Set([allowance, allowance.gauge])
      return [...both].map((one) => new QuotaEntry(one, tenantKey, subject, 0, 0, now))
    })

    const all = this.#parts.coordinator.split(tenantKey.shard, entries, (one) => one)
    const groups = all.filter(({ items }) => items.length > 0)
    for (const group of groups) {
      const audit = this.#parts.audit('reset', group.items, options.actor)
      const operation: Operation = {
        type: 'reset',
        shard: group.shard,
        entries: group.items,
        audit,
      }
      await this.#sendDurably('reset', tenantKey, operation, () => {
        if (group !== groups.at(-1)) return
        this.#announce('reset', tenantKey, name === undefined ? null : quotas[0].name, 0, options)
      })
    }
  }

  /** Tells the store and the ledger the tenant's present limits and period. */
  async refresh(tenant: unknown): Promise<void> {
    const quotas = [...this.#parts.plans.quotas.values()].filter(({ billed }) => billed)
    const { tenantKey, now, allowances } = await this.#prepare(tenant, quotas)
    const entries = allowances.map((one) => new QuotaEntry(one, tenantKey, undefined, 0, 0, now))
    if (entries.length === 0) return
    await this.#send(
      'refresh',
      tenantKey,
      { type: 'refresh', shard: tenantKey.shard, entries },
      () => {}
    )
  }

  async grant(
    tenant: unknown,
    name: unknown,
    value: unknown,
    options: GrantOptions
  ): Promise<boolean> {
    checkOptions('grant', options)
    const quota = creditable(this.#parts.plans.quota(name))
    const amount = parseAmount(value, quota.name)
    const given = options?.expiresAt ?? undefined
    const expiresAt = given === undefined ? NEVER : requireTime(given, '"expiresAt"')
    if (expiresAt <= this.#parts.client.clock.now()) {
      throw invalidArgument(`"expiresAt" must be in the future, not ${show(new Date(expiresAt))}`)
    }
    return this.#credit('grant', tenant, quota, amount, expiresAt, options)
  }

  async revoke(
    tenant: unknown,
    name: unknown,
    id: GrantOptions['id'],
    options?: ActorOptions
  ): Promise<boolean> {
    checkOptions('revoke', options)
    return this.#credit('revoke', tenant, creditable(this.#parts.plans.quota(name)), 0, NEVER, {
      ...options,
      id,
    })
  }

  /** Lowering usage returns what was paid, so it needs no price. */
  async #costOfSetting(
    { quota, amount }: QuotaEntry,
    tenant: unknown,
    options?: ChangeOptions
  ): Promise<number> {
    try {
      return costOf(quota, tenant, options)
    } catch (error) {
      const { usage } = await this.#parts.reader.read('getUsage', tenant, [quota])
      if (amount <= usage[quota.name]) return 0
      throw error
    }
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
    const coversOverage = functionOptions(type, options).flag('coversOverage')
    const { tenantKey, now, allowances } = await this.#prepare(tenant, [quota])
    const id = keyPart(given)
    const { shard } = tenantKey
    const entries = [new QuotaEntry(allowances[0], tenantKey, undefined, amount, 0, now)]
    const key = grantKey(entries[0], id)

    const audit = this.#parts.audit(type, entries, options.actor, {
      grantId: given,
      expiresAt: expiresAt === NEVER ? undefined : expiresAt,
    })
    const memo = grantMemo(amount, given)
    const operation: Operation = {
      type,
      shard,
      entries,
      key,
      id,
      expiresAt,
      memo,
      coversOverage,
      audit,
    }
    const { verdict } = await this.#sendDurably(type, tenantKey, operation, ({ readings }) =>
      this.#announce(type, tenantKey, quota.name, Math.abs(readings[0].moved), options)
    )
    if (verdict === 'overflow') throw overflowError(entries)
    if (verdict === 'full') {
      throw invalidArgument(
        `"${quota.name}" has ${MOST_GRANTS} open grants for this tenant already`
      )
    }
    return verdict === 'applied'
  }

  async #prepare(
    tenant: unknown,
    quotas: Quota[],
    options?: ChangeOptions
  ): Promise<{ tenantKey: TenantKey; now: number; allowances: Allowance[] }> {
    const { resolver, client } = this.#parts
    const tenantKey = TenantKey.of(tenant)
    const items = quotas.map((quota) => ({ quota }))
    const entitlement = await resolver.resolve(tenant, items, options?.subjects)
    const allowances = quotas.map((quota) => resolver.allowance(entitlement, quota))
    return { tenantKey, now: client.clock.now(), allowances }
  }

  /** A change whose caller got a 503 may turn out to have been made. `onApplied` is then called late. */
  async #send(
    action: keyof typeof METHODS,
    tenantKey: TenantKey,
    operation: Operation,
    onApplied: (outcome: Outcome) => void
  ): Promise<Outcome> {
    const { client, observer, localCounts } = this.#parts
    const reply = await client.send(operation, client.clock.now())
    localCounts?.learnFromChange(operation.entries, reply)
    if (reply instanceof Unanswered) {
      reply.whenKnown((outcome) => outcome?.verdict === 'applied' && onApplied(outcome))
      throw observer.failedClosed(METHODS[action], tenantKey.id, reply.error)
    }
    if (reply.verdict === 'applied') onApplied(reply)
    await observer.adjusted(operation.entries, reply)
    return reply
  }

  /** `onApplied` comes before the ledger's write: the change stands even if that fails. */
  #sendDurably(
    action: Action,
    tenantKey: TenantKey,
    operation: Operation,
    onApplied: (outcome: Outcome) => void
  ): Promise<Outcome> {
    return this.#parts.durably(METHODS[action], tenantKey, operation.shard, () =>
      this.#send(action, tenantKey, operation, onApplied)
    )
  }

  #announce(
    action: Action,
    tenantKey: TenantKey,
    quota: string | null,
    value: number,
    options?: ChangeOptions
  ): void {
    const { subjects, actor = null } = options ?? {}
    this.#parts.reporter.emit(QuotaAdjusted, {
      action,
      tenantId: tenantKey.id,
      quota,
      subjects,
      value,
      actor,
    })
  }
}
