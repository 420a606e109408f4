import { randomUUID } from 'node:crypto'
import { quoteAll, show } from '../core/errors.js'
import { InvalidInputException } from '../core/exceptions.js'
import { matchName } from '../core/input.js'
import { withTimeout } from '../core/timeout.js'
import type { AnyTenant, HistoryPoint, Snapshot } from '../core/types.js'
import { DAY, HOUR } from '../core/windows/duration.js'
import type { BillingRow } from '../ledger/billing_export.js'
import type { ExportFormat } from '../ledger/export_formats.js'
import type { Change } from '../ledger/history.js'
import { requireLedger } from '../ledger/require_ledger.js'
import type { Quota } from '../plans/quota.js'
import type { QuotaService } from '../service/quota_service.js'
import { meantSubject } from '../usage/typed_subject.js'
import type { Admin, AdminParts } from './admin.js'
import {
  billedTenantId,
  quotaNamed,
  requireTenant,
  tenantLabel,
  tenantQuotaNamed,
} from './lookups.js'
import { probe, readMeters } from './meters.js'
import type { SubjectReport } from './replies.js'
import { validate } from './validators.js'

/** How far back a history goes unless `from` is given. */
const DEFAULT_RANGES = { hour: 48 * HOUR, day: 30 * DAY, month: 365 * DAY }

/** `applied` is false if the grant's id had been granted, or revoked, before. */
export type CreditResult = { data: Snapshot; meta: { id: string; applied: boolean } }

type Subject = { tenant: AnyTenant | null; per: string; subject: string; quotas: Quota[] }

/** What an operator can do, for both the routes and the commands. It validates raw input. */
export class Operator {
  #admin: Admin
  #service: QuotaService
  #parts: Pick<AdminParts, 'settings' | 'plans' | 'clock' | 'ledger' | 'reader'>
  #actor: string

  constructor(admin: Admin, actor: string) {
    this.#admin = admin
    this.#service = admin.service
    this.#parts = admin.parts
    this.#actor = actor
  }

  async snapshot(id: string): Promise<Snapshot> {
    return this.#service.snapshot(await this.#tenant(id))
  }

  async set(id: string, input: unknown): Promise<Snapshot> {
    const tenant = await this.#tenant(id)
    const { quota, value } = validate.set(input)
    const { name, declared } = tenantQuotaNamed(this.#parts.plans, quota)
    if (!declared && (await probe(this.#admin, tenant, name)).statuses[0].used > 0) {
      throw new InvalidInputException(
        `"${name}" has no entry in "quotas", so this would set a snapshot that its rolling-day ` +
          'counter hides. Declare its mode in config/multitenancy.ts, or reset it',
        'E_USAGE_HIDDEN'
      )
    }
    await this.#service.setUsage(tenant, name, value, { actor: this.#actor })
    // Flush now, so that the list of changes already shows this one.
    const { ledger } = this.#parts
    if (ledger) await withTimeout(ledger.flush(), 1000, 'The ledger').catch(() => {})
    return this.#service.snapshot(tenant)
  }

  async reset(id: string, input: unknown): Promise<Snapshot> {
    const tenant = await this.#tenant(id)
    const { quota } = validate.reset(input)
    const name = quota === undefined ? quota : tenantQuotaNamed(this.#parts.plans, quota).name
    await this.#service.reset(tenant, name, { actor: this.#actor })
    return this.#service.snapshot(tenant)
  }

  async grant(id: string, input: unknown): Promise<CreditResult> {
    const tenant = await this.#tenant(id)
    const { quota, amount, expiresAt, id: grantId = randomUUID() } = validate.grant(input)
    const { name } = quotaNamed(this.#parts.plans, quota)
    const options = { id: grantId, expiresAt, actor: this.#actor }
    const applied = await this.#service.grant(tenant, name, amount, options)
    return { data: await this.#service.snapshot(tenant), meta: { id: grantId, applied } }
  }

  async revoke(id: string, input: unknown): Promise<CreditResult> {
    const tenant = await this.#tenant(id)
    const { quota, id: grantId } = validate.revoke(input)
    const { name } = quotaNamed(this.#parts.plans, quota)
    const applied = await this.#service.revoke(tenant, name, grantId, { actor: this.#actor })
    return { data: await this.#service.snapshot(tenant), meta: { id: grantId, applied } }
  }

  async history(id: string, input: unknown): Promise<HistoryPoint[]> {
    const tenant = await this.#tenant(id)
    const { quota, step = 'day', ...given } = validate.history(input)
    const to = given.to ?? new Date(this.#parts.clock.now() + 1)
    const from = given.from ?? new Date(Math.max(0, to.getTime() - DEFAULT_RANGES[step]))
    const { name } = tenantQuotaNamed(this.#parts.plans, quota)
    return this.#service.history(tenant, name, { from, to, step })
  }

  async changes(id: string): Promise<Change[]> {
    return requireLedger(this.#parts.ledger).changes(await this.#tenant(id))
  }

  async subject(input: unknown): Promise<SubjectReport> {
    return this.#report(await this.#findSubject(input))
  }

  /** Zeroes what `subject` shows for the same input, and lifts its blocks. */
  async unblock(input: unknown): Promise<SubjectReport> {
    const found = await this.#findSubject(input)
    const options = { subjects: { [found.per]: found.subject }, actor: this.#actor }
    for (const { name, shared } of found.quotas) {
      await this.#service.reset(shared ? null : found.tenant, name, options)
    }
    return this.#report(found)
  }

  /** The tenant need not exist: one that was deleted may still have to be billed. */
  async export(input: unknown): Promise<{ format: ExportFormat; rows: AsyncIterable<BillingRow> }> {
    const { format = 'csv', tenant, quota, from, to, since } = validate.export(input)
    const name = quota && quotaNamed(this.#parts.plans, quota).name
    const ledger = requireLedger(this.#parts.ledger)
    const tenantId = tenant && (await billedTenantId(this.#parts.settings, ledger, tenant))
    return { format, rows: await ledger.export({ from, to, since, tenantId, quota: name }) }
  }

  #tenant(id: string): Promise<AnyTenant> {
    return requireTenant(this.#parts.settings, id)
  }

  async #findSubject(input: unknown): Promise<Subject> {
    const given = validate.subject(input)
    const all = [...this.#parts.plans.quotas.values()]
    const kinds = new Set(all.flatMap(({ subject }) => subject ?? []))
    const per = matchName(given.per, kinds)
    if (!per) {
      const message = `No quota counts per ${show(given.per)}. The config has ${quoteAll(kinds)}`
      throw new InvalidInputException(message)
    }

    const named = given.quota === undefined ? all : [quotaNamed(this.#parts.plans, given.quota)]
    const counting = named.filter(({ subject }) => subject === per)
    if (counting.length === 0) {
      throw new InvalidInputException(`"${named[0].name}" does not count per "${per}"`)
    }
    const tenant = given.tenant ? await this.#tenant(given.tenant) : null
    const quotas = counting.filter(({ shared }) => shared || tenant)
    if (quotas.length === 0) {
      throw new InvalidInputException(`"${per}" is counted within a tenant: give the tenant too`)
    }
    return meantSubject(this.#parts.reader, { tenant, per, subject: given.subject, quotas })
  }

  async #report({ tenant, per, subject, quotas }: Subject): Promise<SubjectReport> {
    const subjects = { [per]: subject }
    const { meters } = await readMeters(this.#admin, tenant, quotas, { subjects })
    return { tenant: tenant && tenantLabel(tenant), per, subject, meters }
  }
}
