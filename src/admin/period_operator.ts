import { ClientFacingException } from '../core/exceptions.js'
import type { AnyTenant } from '../core/types.js'
import type { BillingRow } from '../ledger/billing_export.js'
import type { Change } from '../ledger/changes.js'
import type { Ledger } from '../ledger/ledger.js'
import type { Period } from '../ledger/periods.js'
import { requireLedger } from '../ledger/require_ledger.js'
import type { AdminParts } from './admin.js'
import { requireTenant, tenantQuotaNamed } from './lookups.js'
import { validate } from './validators.js'

export type PeriodPage = { data: Period[]; meta: { page: number; perPage: number; total: number } }

export type PeriodReport = Period & {
  quota: string
  /** What exports have given of it so far. */
  rows: BillingRow[]
  /** The override from before the period that was still in force at its start. */
  openingOverride: Change | null
  /** For a pool: each quota that draws on it, summed over its periods that start in this one. */
  drawnBy: { quota: string; usage: number; credits: number }[]
}

function isWithin(time: Date, { start, end }: Period): boolean {
  return start <= time && time < end
}

/** The part of `Operator` that explains a tenant's bill. */
export class PeriodOperator {
  #parts: AdminParts

  constructor(parts: AdminParts) {
    this.#parts = parts
  }

  async list(id: string, input: unknown): Promise<PeriodPage> {
    const tenant = await requireTenant(this.#parts.settings, id)
    const { quota, page = 1, perPage = 12 } = validate.periods(input)
    const all = await this.#ledger.periods(tenant, tenantQuotaNamed(this.#parts.plans, quota).name)
    const data = all.slice((page - 1) * perPage, page * perPage)
    return { data, meta: { page, perPage, total: all.length } }
  }

  /** The period that holds `at`. */
  async one(id: string, input: unknown): Promise<PeriodReport> {
    const { settings, plans, clock } = this.#parts
    const tenant = await requireTenant(settings, id)
    const { quota: typed, at = new Date(clock.now()) } = validate.period(input)
    const quota = tenantQuotaNamed(plans, typed).name
    const period = (await this.#ledger.periods(tenant, quota)).find((one) => isWithin(at, one))
    if (!period) {
      const message = `The ledger has no period of "${quota}" for this tenant at ${at.toISOString()}`
      throw new ClientFacingException('E_PERIOD_NOT_FOUND', message, 404)
    }
    const [rows, openingOverride, drawnBy] = await Promise.all([
      this.#ledger.periodRows(tenant, quota, period.start),
      this.#overrideAt(tenant, quota, period.start),
      this.#drawnBy(tenant, quota, period),
    ])
    return { quota, ...period, rows, openingOverride, drawnBy }
  }

  get #ledger(): Ledger {
    return requireLedger(this.#parts.ledger)
  }

  async #overrideAt(tenant: AnyTenant, quota: string, to: Date): Promise<Change | null> {
    const [last] = await this.#ledger.changes(tenant, 1, { quota, to, ownOverrides: true })
    return last?.action === 'override' && !(last.expiresAt && last.expiresAt <= to) ? last : null
  }

  #drawnBy(tenant: AnyTenant, pool: string, period: Period): Promise<PeriodReport['drawnBy']> {
    const drawing = [...this.#parts.plans.quotas.values()].filter(
      ({ draws }) => draws?.pool.name === pool
    )
    const sums = drawing.map(async ({ name }) => {
      const all = await this.#ledger.periods(tenant, name)
      const own = all.filter(({ start }) => isWithin(start, period))
      const sum = (part: 'usage' | 'credits'): number =>
        own.reduce((total, one) => total + one[part], 0)
      return { quota: name, usage: sum('usage'), credits: sum('credits') }
    })
    return Promise.all(sums)
  }
}
