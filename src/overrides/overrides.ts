import { invalidArgument, show } from '../core/errors.js'
import { QuotaAdjusted } from '../core/events.js'
import { idText, requireId } from '../core/input.js'
import type { Audit } from '../core/journal_records.js'
import { SHARED_SHARD } from '../core/keys.js'
import { checkOptions } from '../core/method_options.js'
import { resemblesAddress } from '../core/parsers/address.js'
import { requireTime } from '../core/parsers/date.js'
import { TenantKey } from '../core/tenant_key.js'
import type { Override, OverrideOptions, Subjects } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import type { Adjustments } from '../usage/adjustments.js'
import type { UsageParts } from '../usage/parts.js'
import { subjectFor } from '../usage/subjects.js'
import { meantSubject } from '../usage/typed_subject.js'
import type { UsageReader } from '../usage/usage_reader.js'
import type { Poller } from './poller.js'
import { isInForce, isOverride } from './records.js'
import type { OverrideChange, StoredOverride, Target } from './records.js'
import type { Replica } from './replica.js'
import { NoAnswer, foregroundSender } from './senders.js'
import { toLimit, toStoredLimit } from './stored_limit.js'
import { Writer } from './writer.js'

type Parts = Pick<
  UsageParts,
  'plans' | 'resolver' | 'client' | 'observer' | 'reporter' | 'durably'
> & {
  reader: UsageReader
  adjustments: Adjustments
  replica: Replica
  poller: Poller
  hasLedger: boolean
}

/** Of a subject, an actor or a reason, since every process keeps them in memory. */
const LONGEST_TEXT = 500

function shortText(value: unknown, what: string): string | undefined {
  if (value === undefined || value === null) return
  if (typeof value === 'string' && value.length <= LONGEST_TEXT) return value
  throw invalidArgument(
    `An override's ${what} must be a string of up to ${LONGEST_TEXT} characters, not ${show(value)}`
  )
}

function actorText(actor: unknown): string | undefined {
  return shortText(typeof actor === 'number' ? String(actor) : actor, 'actor')
}

function subjectsOf({ per, subject }: Target): Subjects | undefined {
  return per === undefined ? undefined : { [per]: subject }
}

function toOverride(stored: StoredOverride): Override {
  const { quota, until, actor = null, reason = null, at } = stored
  return {
    quota,
    limit: toLimit(stored),
    subjects: subjectsOf(stored) ?? null,
    until: until === undefined ? null : new Date(until),
    actor,
    reason,
    setAt: new Date(at),
  }
}

function describe(change: OverrideChange, { id }: TenantKey, actor: string | undefined): Audit {
  const { quota, subject } = change
  const common = { tenantId: String(id ?? ''), quota, subject, actor }
  if (!isOverride(change)) return { action: 'removeOverride', ...common }
  const { until, reason } = change
  return { action: 'override', ...common, limit: toLimit(change), expiresAt: until, reason }
}

/** Sets, removes and lists stored limits. Each needs the store under every policy. */
export class Overrides {
  #parts: Parts
  #writer: Writer

  constructor(parts: Parts) {
    this.#parts = parts
    this.#writer = new Writer(parts.replica, parts.client)
  }

  async set(
    tenant: unknown,
    name: unknown,
    limit: unknown,
    options?: OverrideOptions
  ): Promise<void> {
    checkOptions('override', options)
    const quota = this.#parts.plans.quota(name)
    const stored = toStoredLimit(limit, quota)
    const actor = actorText(options?.actor)
    const reason = shortText(options?.reason, 'reason')
    const given = options?.until ?? undefined
    const until = given === undefined ? undefined : requireTime(given, '"until"')
    const at = this.#parts.client.clock.now()
    if (until !== undefined && until <= at) {
      throw invalidArgument(`"until" must be in the future, not ${show(new Date(until))}`)
    }
    const target = await this.#target(tenant, quota, options?.subjects)
    await this.#change(
      'override',
      tenant,
      { ...target, ...stored, at, until, actor, reason },
      actor
    )
  }

  async remove(
    tenant: unknown,
    name: unknown,
    options?: Pick<OverrideOptions, 'subjects' | 'actor'>
  ): Promise<boolean> {
    checkOptions('removeOverride', options)
    const actor = actorText(options?.actor)
    const target =
      (await this.#listed(tenant, name, options?.subjects)) ??
      (await this.#target(tenant, this.#parts.plans.quota(name), options?.subjects))
    return this.#change('removeOverride', tenant, target, actor)
  }

  /** By quota, the tenant's own first. */
  async list(tenant: unknown): Promise<Override[]> {
    const { replica, client } = this.#parts
    const tenantKey = TenantKey.of(tenant)
    await this.#failClosed('overrides', tenantKey, replica.update(foregroundSender(client)))
    const now = client.clock.now()
    return [...(replica.tenants.get(tenantKey.part) ?? [])]
      .filter(([, one]) => isInForce(one, now))
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([, one]) => toOverride(one))
  }

  /** What is listed can be removed, even if the config no longer has its quota or its subject. */
  async #listed(tenant: unknown, name: unknown, subjects?: object): Promise<Target | undefined> {
    const own = { tenant: TenantKey.of(tenant).part, quota: String(name) }
    const targets: Target[] = Object.entries(subjects ?? {}).map(([per, id]) => ({
      ...own,
      per,
      subject: idText(id) ?? '',
    }))
    await this.#parts.poller.ready()
    return (subjects === undefined ? [own] : targets).find((one) => this.#parts.replica.find(one))
  }

  async #target(tenant: unknown, quota: Quota, subjects: unknown): Promise<Target> {
    const { name, subject: per, shared } = quota
    const { part } = TenantKey.of(tenant)
    if (shared && tenant !== null)
      throw invalidArgument(`"${name}" counts across tenants: pass null as the tenant`)
    if (!shared && tenant === null)
      throw invalidArgument(`Quota "${name}" needs a tenant, and null was given`)
    if (subjects === undefined) return { tenant: part, quota: name }
    if (!per) throw invalidArgument(`"${name}" counts per no subject: leave "subjects" out`)

    // A subject that is missing must not turn one key's budget into every key's.
    let typed = requireId(Reflect.get(Object(subjects), per), `"subjects.${per}"`)
    if (per === 'ip' && resemblesAddress(typed)) {
      const scope = { tenant, per, subject: typed, quotas: [quota] }
      typed = (await meantSubject(this.#parts.reader, scope)).subject
    }
    const subject = shortText(subjectFor(quota, { [per]: typed }), 'subject')
    return { tenant: part, quota: name, per, subject }
  }

  async #change(
    action: 'override' | 'removeOverride',
    tenant: unknown,
    change: OverrideChange,
    actor: string | undefined
  ): Promise<boolean> {
    const { plans, resolver, reader, adjustments, reporter, durably, hasLedger } = this.#parts
    const tenantKey = TenantKey.of(tenant)
    // The refresh needs these. If the app's hooks fail, they should do so before the write.
    const billed = [...plans.quotas.values()].filter((quota) => quota.billed && tenant !== null)
    const entitlement = await reader.entitlement(tenant, billed)
    for (const quota of billed) resolver.allowance(entitlement, quota)

    const audit = hasLedger ? JSON.stringify(describe(change, tenantKey, actor)) : undefined
    const onApplied = (): void =>
      reporter.emit(QuotaAdjusted, {
        action,
        tenantId: tenantKey.id,
        quota: change.quota,
        subjects: subjectsOf(change),
        value: isOverride(change) ? (change.limit ?? Infinity) : 0,
        actor: actor ?? null,
      })
    return durably(action, tenantKey, SHARED_SHARD, async () => {
      const writing = this.#writer.write({ change, audit, onApplied })
      const isApplied = await this.#failClosed(action, tenantKey, writing)
      if (tenant !== null) await adjustments.refresh(tenant)
      return isApplied
    })
  }

  async #failClosed<T>(method: string, { id }: TenantKey, work: Promise<T>): Promise<T> {
    try {
      return await work
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error
      throw this.#parts.observer.failedClosed(method, id, error.reply.error)
    }
  }
}
