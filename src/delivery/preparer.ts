import { withTimeout } from '../core/timeout.js'
import { MINUTE, SECOND, floorTo } from '../core/windows/duration.js'
import type { FindTenant } from '../usage/present_limits.js'
import { KEEP_SENT, LEASE, type Outbox } from './outbox.js'
import { describeError, finish, postpone, retryLater, setAside } from './outcomes.js'
import { toChange, type DeliveryRow } from './rows.js'
import type { Target } from './types.js'

/** Bounds each call to the app's or the destination's code, so that it ends within the lease. */
export const CALL_TIMEOUT = 30 * SECOND
/** How long a destination may take to count a change in its totals. */
const TOTALS_LAG = 10 * MINUTE

/** Decides whether a claimed delivery is safe to send, and with which customer and timestamp. */
export class Preparer {
  #target: Target
  #outbox: Outbox
  #findTenant: FindTenant | undefined

  constructor(target: Target, outbox: Outbox, findTenant: FindTenant | undefined) {
    this.#target = target
    this.#outbox = outbox
    this.#findTenant = findTenant
  }

  /** Ends the claim on a row that is not to be sent. `now` is the time of the claim. */
  async prepare(claimed: DeliveryRow, now: number): Promise<DeliveryRow> {
    // Work that has timed out may go on, and must not change the row that is saved.
    const row = structuredClone(claimed)
    try {
      await withTimeout(this.#prepare(row, now), CALL_TIMEOUT, 'The destination')
      return row
    } catch (error) {
      retryLater(claimed, `Finding its customer or total threw ${describeError(error)}`, now)
      return claimed
    }
  }

  async #prepare(row: DeliveryRow, now: number): Promise<void> {
    if (row.first_sent_at !== null) {
      const isRemembered = now + LEASE < row.first_sent_at + this.#target.remembersFor
      // It goes again exactly as it went before, and its id makes that harmless.
      if (isRemembered && !this.#isLate(row, now)) return
      await this.#checkTotal(row, now)
      if (!row.claim) return
    }
    await this.#findCustomer(row, now)
    if (row.claim) this.#stamp(row, now)
  }

  /** Whether its invoice could close before the claim ends. */
  #isLate({ quota, used_at: at, ends_at: end }: DeliveryRow, now: number): boolean {
    // Any other kind of period says nothing about invoices, so one could end right after `at`.
    const endsWithInvoice = this.#target.quotas.get(quota)?.isBillingPeriod && at < end
    return now + LEASE >= (endsWithInvoice ? end : at) + this.#target.lateAfter
  }

  /** Keeps the claim only if the change has certainly not arrived. */
  async #checkTotal(row: DeliveryRow, now: number): Promise<void> {
    const measure = this.#target.quotas.get(row.quota)?.measure
    if (this.#target.total && measure && now - row.used_at < KEEP_SENT) {
      const counted = row.last_sent_at! + TOTALS_LAG
      if (now < counted) return postpone(row, counted)

      const from = floorTo(row.used_at, MINUTE)
      const others = await this.#outbox.sentBeside(row, from, from + MINUTE)
      const total = await this.#target.total(toChange(row), new Date(from), new Date(from + MINUTE))
      if (total !== undefined && others.every(({ state }) => state === 'sent')) {
        const rest = others.reduce((left, other) => left - toChange(other)[measure], total)
        if (rest === toChange(row)[measure]) return finish(row, 'sent')
        if (rest === 0) return void (row.first_sent_at = row.last_sent_at = null)
      }
    }
    const last = row.details.reason ?? 'The process stopped while it was sending'
    setAside(row, 'unknown', `It may have been billed, and cannot safely go again. ${last}`, now)
  }

  async #findCustomer(row: DeliveryRow, now: number): Promise<void> {
    if (!this.#target.customer) return
    const tenant = await (async () => this.#findTenant!(toChange(row).tenantId))().catch(
      (error) => {
        // As `findOrFail` throws.
        if (Object(error).status !== 404) throw error
      }
    )
    if (!tenant) return setAside(row, 'refused', '"tenants.find" did not find the tenant', now)

    const customer: unknown = await this.#target.customer(tenant)
    if (customer === null) return finish(row, 'unbilled')
    if (typeof customer === 'string' && customer) return void (row.details.customer = customer)
    // A mistyped property must not pass for a tenant that is not billed.
    const given = customer === '' ? 'an empty string' : typeof customer
    setAside(row, 'refused', `"customer" must give an id or null, and gave ${given}`, now)
  }

  #stamp(row: DeliveryRow, now: number): void {
    // An old time could be too old for the destination, or belong to an invoice that has closed.
    const wanted = now - row.used_at > this.#target.lateAfter / 2 ? now : row.used_at
    row.used_at = Math.min(Math.max(wanted, row.starts_at), row.ends_at - 1, now)
    if (!this.#isLate(row, now)) return
    // An operator has retried it, so it goes on the invoice that is open.
    if (row.details.actor !== undefined) row.used_at = now
    else setAside(row, 'late', 'It came too late for the invoice of its period', now)
  }
}
