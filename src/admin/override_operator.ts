import { InvalidInputException } from '../core/exceptions.js'
import type { AnyTenant, Limit, Override, Subjects } from '../core/types.js'
import { parseLimit } from '../plans/quota.js'
import type { Admin } from './admin.js'
import { findSubject, requireTenant, tenantQuotaNamed } from './lookups.js'
import { validate } from './validators.js'

/** `applied` is false if there was no such override. */
export type RemovalResult = { data: Override[]; meta: { applied: boolean } }

type Typed = { quota: string; per?: string; subject?: string }

/** Neither JSON nor a shell has `Infinity`. */
function withInfinity(value: unknown): unknown {
  return typeof value === 'string' && /^\s*(unlimited|infinity)\s*$/i.test(value) ? Infinity : value
}

function readLimit(value: unknown): Limit {
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    return withInfinity(value) as Limit
  const fields = Object.entries(value).map(([name, one]) => [name, withInfinity(one)])
  return Object.fromEntries(fields)
}

/** The part of `Operator` that lists, sets and ends a tenant's overrides. */
export class OverrideOperator {
  #admin: Admin
  #actor: string

  constructor(admin: Admin, actor: string) {
    this.#admin = admin
    this.#actor = actor
  }

  async list(id: string): Promise<Override[]> {
    return this.#admin.service.overrides(await this.#tenant(id))
  }

  async set(id: string, input: unknown): Promise<Override[]> {
    const { service, parts } = this.#admin
    const tenant = await this.#tenant(id)
    const { limit: given, until, reason, ...typed } = validate.override(input)
    const quota = tenantQuotaNamed(parts.plans, typed.quota)
    const limit = readLimit(given)
    parseLimit(limit, quota, (fix) => new InvalidInputException(`"limit" is wrong: ${fix}`))
    const subjects = await this.#subjects(id, typed)
    await service.override(tenant, quota.name, limit, {
      subjects,
      until,
      reason,
      actor: this.#actor,
    })
    return service.overrides(tenant)
  }

  async remove(id: string, input: unknown): Promise<RemovalResult> {
    const { service, parts } = this.#admin
    const tenant = await this.#tenant(id)
    const typed = validate.removeOverride(input)
    // What is listed can be removed as it is listed, whatever the config says now.
    const listed = (await service.overrides(tenant)).find(({ quota, subjects }) => {
      const [[per, subject] = []] = Object.entries(subjects ?? {})
      return quota === typed.quota && subject === typed.subject && per === (typed.per ?? per)
    })
    const name = listed?.quota ?? tenantQuotaNamed(parts.plans, typed.quota).name
    const subjects = listed ? (listed.subjects ?? undefined) : await this.#subjects(id, typed)
    const applied = await service.removeOverride(tenant, name, { subjects, actor: this.#actor })
    return { data: await service.overrides(tenant), meta: { applied } }
  }

  #tenant(id: string): Promise<AnyTenant> {
    return requireTenant(this.#admin.parts.settings, id)
  }

  async #subjects(tenant: string, typed: Typed): Promise<Subjects | undefined> {
    if (typed.per === undefined && typed.subject === undefined) return
    const { parts } = this.#admin
    const quota = tenantQuotaNamed(parts.plans, typed.quota)
    if (!quota.subject) throw new InvalidInputException(`"${quota.name}" counts per no subject`)
    const fields = { ...typed, per: typed.per ?? quota.subject, tenant }
    const { per, subject } = await findSubject(parts, validate.subject(fields))
    return { [per]: subject }
  }
}
