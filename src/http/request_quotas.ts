import type { HttpContext } from '@adonisjs/core/http'
import type { Charges } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import type { AdmissionResult } from '../usage/admission_result.js'
import type { QuotaEntry } from '../usage/quota_entry.js'
import { QuotaRequest, RequestedAmount, requestedAmounts } from '../usage/quota_request.js'
import { removeHeaders, writeHeaders } from '../usage/rate_limit_headers.js'
import type { ReceiptItem } from '../usage/receipts.js'
import { RequestUsage } from './request_usage.js'
import { TenantResolver } from './tenant_resolver.js'

/** What a handler sees as `ctx.quota`. */
export interface RequestQuota {
  /**
   * Adds to the request's real cost. What is reported is always charged.
   *
   * @example
   * ctx.quota.report({ tokens: 120 })
   */
  report(charges: Charges): void
}

type Guess = { quota: Quota; charged: Promise<AdmissionResult | undefined> }

const REQUEST_QUOTAS = Symbol('request quotas')

/** One request's charges. Its middleware share them, so none is made twice or misses a refund. */
export class RequestQuotas extends TenantResolver implements RequestQuota {
  /** True once a middleware of this package has refused the request, or it left a queue. */
  abandoned = false
  /** How many middleware have used an idempotency key. */
  keyed = 0

  #results: AdmissionResult[] = []
  #usages = new Map<Quota, RequestUsage>()
  /** Entries that cannot be refunded, or have been already. */
  #final: Set<QuotaEntry> | undefined
  #guesses: Guess[] | undefined

  static of(ctx: HttpContext): RequestQuotas {
    return ((ctx as { [REQUEST_QUOTAS]?: RequestQuotas })[REQUEST_QUOTAS] ??= new RequestQuotas(
      ctx
    ))
  }

  get hasCharged(): boolean {
    return this.#results.length > 0
  }

  usage(quota: Quota): RequestUsage {
    let usage = this.#usages.get(quota)
    if (!usage) this.#usages.set(quota, (usage = new RequestUsage()))
    return usage
  }

  request(
    method: string,
    enforcement: QuotaRequest['enforcement'],
    amounts: RequestedAmount[]
  ): QuotaRequest {
    const { subjects, tenant, plan = this.parts.plans.defaultPlan } = this
    const request = new QuotaRequest(method, enforcement, tenant, amounts, subjects && { subjects })
    request.plan = plan
    return request
  }

  accept(result: AdmissionResult): void {
    this.#results.push(result)
    writeHeaders(this.ctx, this.parts.settings.refusalStyle.headers, this.#results)
  }

  /** Refunds what these quotas were charged before the handler. Reported costs stay charged. */
  async giveBack(matches: (quota: Quota) => boolean, actor?: string): Promise<void> {
    const isDue = ({ entry }: ReceiptItem): boolean =>
      matches(entry.quota) && !this.#final?.has(entry)
    const refunds = this.#results.map(({ receipt, wrote }) => {
      const items = wrote ? receipt.items.filter(isDue) : []
      this.#finalise(items.map(({ entry }) => entry))
      return (
        items.length > 0 && this.parts.refunds.refund({ ...receipt, items }, 'exclusive', actor)
      )
    })
    const usages = [...this.#usages].filter(([quota]) => matches(quota))
    const costs = usages.map(([quota, usage]) => new RequestedAmount(quota, usage.giveBack()))
    await Promise.all(refunds)
    await this.record('report', costs)
  }

  /** Refunds everything, because a refused request must not be charged. */
  async abandon(): Promise<void> {
    if (this.abandoned) return
    this.abandoned = true
    if (this.#results.length === 0) return
    removeHeaders(this.ctx)
    await this.giveBack(() => true)
  }

  /** Records usage after the fact. An outage only delays it. */
  async record(method: string, amounts: RequestedAmount[]): Promise<AdmissionResult | undefined> {
    amounts = amounts.filter(({ quota, amount }) => amount > 0 && !quota.traits.countsLeases)
    if (amounts.length === 0) return
    await this.identify(amounts)
    const request = this.request(method, 'force', amounts)
    request.policy = 'fail-open'
    const result = await this.parts.admission.decide(request)
    if (method !== 'meterUsage' || this.ctx.response.headersSent) return result
    this.#finalise(result.entries)
    this.accept(result)
    return result
  }

  /** Charges for a cost that is not known yet. The first report replaces the charge. */
  guess(quota: Quota, cost: number): void {
    const due = new RequestedAmount(quota, this.usage(quota).guess(cost))
    const charged = this.record('reserveQuota', [due])
    ;(this.#guesses ??= []).push({ quota, charged })
    void this.parts.background.run('Usage could not be settled after a request', () => charged)
  }

  report(charges: Charges): void {
    if (!this.parts) {
      this.open()
        .then(() => this.report(charges))
        .catch((err) => this.ctx.logger.error({ err }, 'Reported usage could not be recorded'))
      return
    }

    const due = requestedAmounts(this.parts.plans, charges)
    for (const requested of due)
      requested.amount = this.usage(requested.quota).report(requested.amount)
    void this.parts.background.run('Reported usage could not be recorded', () =>
      this.#guesses?.length ? this.#replaceGuesses(due) : this.record('report', due)
    )
  }

  async #replaceGuesses(reported: RequestedAmount[]): Promise<void> {
    const isReplaced = ({ quota }: Guess): boolean => reported.some((one) => one.quota === quota)
    const replaced = this.#guesses!.filter(isReplaced)
    this.#guesses = this.#guesses!.filter((guess) => !isReplaced(guess))
    try {
      for (const { charged } of replaced) {
        const result = await charged
        if (result) await this.parts.refunds.refund(result.receipt, 'exclusive')
      }
    } finally {
      await this.record('report', reported)
    }
  }

  #finalise(entries: QuotaEntry[]): void {
    for (const entry of entries) (this.#final ??= new Set()).add(entry)
  }
}
