import { randomUUID } from 'node:crypto'
import { ClientFacingException, InvalidInputException } from '../core/exceptions.js'
import { withTimeout } from '../core/timeout.js'
import type { AnyTenant, Grant, HistoryPoint, Snapshot } from '../core/types.js'
import { DAY, HOUR } from '../core/windows/duration.js'
import type { BillingRow } from '../ledger/billing_export.js'
import type { ExportFormat } from '../ledger/export_formats.js'
import type { Change } from '../ledger/changes.js'
import { requireLedger } from '../ledger/require_ledger.js'
import { takesCredits } from '../plans/quota.js'
import type { QuotaService } from '../service/quota_service.js'
import type { Admin, AdminParts } from './admin.js'
import { DeliveryOperator } from './delivery_operator.js'
import { billedTenantId, quotaNamed, requireTenant, tenantQuotaNamed } from './lookups.js'
import { probe } from './meters.js'
import { OverrideOperator } from './override_operator.js'
import { PeriodOperator } from './period_operator.js'
import { SubjectOperator } from './subject_operator.js'
import { validate } from './validators.js'

/** How far back a history goes unless `from` is given. */
const DEFAULT_RANGES = { hour: 48 * HOUR, day: 30 * DAY, month: 365 * DAY }

/** `applied` is false if the grant's id had been granted, or revoked, before. */
export type CreditResult = { data: Snapshot; meta: { id: string; applied: boolean } }

type Export = { format: ExportFormat; rows: AsyncIterable<BillingRow>; isGrouped: boolean }

/** What an operator can do, for both the routes and the commands. It validates raw input. */
export class Operator {
  readonly overrides: OverrideOperator
  readonly deliveries: DeliveryOperator
  readonly periods: PeriodOperator
  readonly subjects: SubjectOperator

  #admin: Admin
  #service: QuotaService
  #parts: Pick<AdminParts, 'settings' | 'plans' | 'clock' | 'ledger' | 'reader'>
  #actor: string

  constructor(admin: Admin, actor: string) {
    this.#admin = admin
    this.#service = admin.service
    this.#parts = admin.parts
    this.#actor = actor
    this.deliveries = new DeliveryOperator(admin, actor)
    this.periods = new PeriodOperator(admin.parts)
    this.subjects = new SubjectOperator(admin, actor)
    this.overrides = new OverrideOperator(admin, actor)
  }

  async snapshot(id: string): Promise<Snapshot> {
    return this.#service.snapshot(await this.#tenant(id))
  }

  async set(id: string, input: unknown): Promise<Snapshot> {
    const tenant = await this.#tenant(id)
    const { quota, value, expected, dimensions } = validate.set(input)
    const { name, declared } = tenantQuotaNamed(this.#parts.plans, quota)
    if (!declared && (await probe(this.#admin, tenant, name)).statuses[0].used > 0) {
      throw new InvalidInputException(
        `"${name}" has no entry in "quotas", so this would set a snapshot that its rolling-day ` +
          'counter hides. Declare its mode in config/multitenancy.ts, or reset it',
        'E_USAGE_HIDDEN'
      )
    }
    if (expected !== undefined) await this.#requireUsage(tenant, name, expected)
    await this.#service
      .setUsage(tenant, name, value, { dimensions, actor: this.#actor })
      .catch((error) => {
        if (error?.code !== 'E_INVALID_PRICE') throw error
        throw new InvalidInputException(
          `"${name}" has no price for the dimensions given, so its usage cannot be raised`
        )
      })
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
    const { quota, amount, id: grantId = randomUUID(), ...rest } = validate.grant(input)
    const { name } = quotaNamed(this.#parts.plans, quota)
    const options = { ...rest, id: grantId, actor: this.#actor }
    const applied = await this.#service.grant(tenant, name, amount, options)
    return { data: await this.#service.snapshot(tenant), meta: { id: grantId, applied } }
  }

  /** Those of one quota, or of each that can have credits. */
  async grants(id: string, input: unknown): Promise<(Grant & { quota: string })[]> {
    const tenant = await this.#tenant(id)
    const { plans } = this.#parts
    const { quota } = validate.grants(input)
    const quotas = quota
      ? [quotaNamed(plans, quota)]
      : [...plans.quotas.values()].filter(takesCredits)
    const lists = quotas.map(async ({ name }) =>
      (await this.#service.grants(tenant, name)).map((grant) => ({ quota: name, ...grant }))
    )
    return (await Promise.all(lists)).flat()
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
    return this.#service.history(tenant, name, { ...given, from, to, step })
  }

  async changes(id: string, input: unknown = {}): Promise<Change[]> {
    const { page = 1, perPage = 50, quota, ...range } = validate.changes(input)
    const name = quota && quotaNamed(this.#parts.plans, quota).name
    const filter = { ...range, quota: name, skip: (page - 1) * perPage }
    return requireLedger(this.#parts.ledger).changes(await this.#tenant(id), perPage, filter)
  }

  /** The tenant need not exist: one that was deleted may still have to be billed. */
  async export(input: unknown): Promise<Export> {
    const { format = 'csv', tenant, quota, ...given } = validate.export(input)
    const name = quota && quotaNamed(this.#parts.plans, quota).name
    const ledger = requireLedger(this.#parts.ledger)
    const tenantId = tenant && (await billedTenantId(this.#parts.settings, ledger, tenant))
    const rows = await ledger.export({ ...given, tenantId, quota: name })
    return { format, rows, isGrouped: !!given.groupBy }
  }

  #tenant(id: string): Promise<AnyTenant> {
    return requireTenant(this.#parts.settings, id)
  }

  async #requireUsage(tenant: AnyTenant, quota: string, expected: number): Promise<void> {
    const used = await this.#service.getUsage(tenant, quota)
    if (used === expected) return
    const [was, is] = [expected, used].map((figure) => figure.toLocaleString('en'))
    const message = `The usage has changed from ${was} to ${is}, so nothing was set`
    throw new ClientFacingException('E_USAGE_CHANGED', message, 409)
  }
}
