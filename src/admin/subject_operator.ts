import { InvalidInputException } from '../core/exceptions.js'
import { isInUse } from '../core/in_use.js'
import type { Admin } from './admin.js'
import { findSubject, tenantLabel, type Subject } from './lookups.js'
import { readMeters } from './meters.js'
import { UnknownSubject, nearMatches } from './near_matches.js'
import type { Meter, SubjectReport } from './replies.js'
import { validate } from './validators.js'

/** The part of `Operator` that looks up and unblocks one user, key or address. */
export class SubjectOperator {
  #admin: Admin
  #actor: string

  constructor(admin: Admin, actor: string) {
    this.#admin = admin
    this.#actor = actor
  }

  async lookUp(input: unknown): Promise<SubjectReport> {
    return this.#report(await this.#find(input))
  }

  /** Zeroes what `lookUp` shows for the same input, and lifts its blocks. */
  async unblock(input: unknown): Promise<SubjectReport> {
    const subject = await this.#find(input)
    const before = await this.#report(subject)
    const options = { subjects: { [subject.per]: subject.subject }, actor: this.#actor }
    for (const { name, shared } of subject.quotas) {
      await this.#admin.service.reset(shared ? null : subject.tenant, name, options)
    }
    return { ...before, meters: await this.#meters(subject) }
  }

  /** Text that is no address may be a name that was entered as the wrong kind. */
  async #find(input: unknown): Promise<Subject> {
    const given = validate.subject(input)
    try {
      return await findSubject(this.#admin.parts, given)
    } catch (error) {
      if (!(error instanceof InvalidInputException) || error.code !== 'E_INVALID_SUBJECT')
        throw error
      const matches = await nearMatches(this.#admin, { ...given, tenant: given.tenant ?? null })
      throw matches.length > 0 ? new UnknownSubject(error, matches) : error
    }
  }

  async #meters({ tenant, per, subject, quotas }: Subject): Promise<Meter[]> {
    return (await readMeters(this.#admin, tenant, quotas, { subjects: { [per]: subject } })).meters
  }

  async #report(found: Subject): Promise<SubjectReport> {
    const { per, subject } = found
    const tenant = found.tenant && tenantLabel(this.#admin.parts.settings, found.tenant)
    const [meters, matches] = await Promise.all([
      this.#meters(found),
      nearMatches(this.#admin, { per, subject, tenant: tenant?.id ?? null }),
    ])
    return { tenant, per, subject, meters, counted: meters.some(isInUse), matches }
  }
}
