import type { HttpContext } from '@adonisjs/core/http'
import { functionOptions } from '../core/options.js'
import type { Charges, CommitOptions, Dimensions } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import type { AdmissionResult } from '../usage/admission_result.js'
import { checkDimensions, hasDimensions } from '../usage/dimensions.js'
import { costOf } from '../usage/pricing.js'
import type { QuotaEntry } from '../usage/quota_entry.js'
import { QuotaRequest, RequestedAmount, requestedAmounts } from '../usage/quota_request.js'
import { removeHeaders, writeHeaders } from '../usage/rate_limit_headers.js'
import type { ReceiptItem } from '../usage/receipts.js'
import { RequestDimensions, ownValues, toCalls, type Call } from './request_dimensions.js'
import { RequestUsage } from './request_usage.js'
import { TenantResolver } from './tenant_resolver.js'

/** What a handler sees as `ctx.quota`. */
export interface RequestQuota {
  /**
   * Adds to the request's real cost. What is reported is always charged.
   *
   * @example
   * ctx.quota.report({ tokens: 120 }, { dimensions: { model } })
   */
  report(charges: Charges, options?: CommitOptions): void
}

type Guess = { quota: Quota; charged: Promise<AdmissionResult[]> }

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
    if (usage) return usage
    this.#usages.set(quota, (usage = new RequestUsage()))
    if (hasDimensions(quota)) usage.dimensions = new RequestDimensions(quota)
    return usage
  }

  /** Takes a middleware's dimensions, and returns the quotas whose values they have changed. */
  describe(amounts: RequestedAmount[], given: Dimensions): Quota[] {
    return amounts.flatMap(({ quota }) => {
      const { dimensions } = this.usage(quota)
      if (!dimensions) return []
      const values = (): string => JSON.stringify(dimensions.portion(0, this.subjects).dimensions)
      const before = values()
      Object.assign(dimensions.route, ownValues(quota, given))
      return values() === before ? [] : quota
    })
  }

  /** Throws if these values have no price. Once the response is sent, that could only be logged. */
  checkPrice(quota: Quota, given?: Dimensions): void {
    if (!quota.draws) return
    const dimensions = { ...this.usage(quota).dimensions?.route, ...given }
    costOf(quota, this.tenant, { dimensions, subjects: this.subjects })
  }

  /** The calls that record these costs, each part under the dimensions it was reported with. */
  divide(costs: RequestedAmount[]): Call[] {
    return toCalls(
      costs.flatMap(
        (cost) => this.usage(cost.quota).dimensions?.divide(cost.amount, this.subjects) ?? cost
      )
    )
  }

  request(
    method: string,
    enforcement: QuotaRequest['enforcement'],
    amounts: RequestedAmount[],
    dimensions: Dimensions | undefined = this.#routeDimensions(amounts)
  ): QuotaRequest {
    const { subjects, tenant, plan = this.parts.plans.defaultPlan } = this
    const request = new QuotaRequest(method, enforcement, tenant, amounts, subjects && { subjects })
    if (dimensions) request.options = { subjects, dimensions }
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
  async record(method: string, amounts: RequestedAmount[]): Promise<AdmissionResult[]> {
    amounts = amounts.filter(({ quota, amount }) => amount > 0 && !quota.traits.countsLeases)
    if (amounts.length === 0) return []
    return Promise.all(this.divide(amounts).map((call) => this.recordCall(method, call)))
  }

  async recordCall(method: string, { amounts, dimensions }: Call): Promise<AdmissionResult> {
    await this.identify(amounts)
    const request = this.request(method, 'force', amounts, dimensions)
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

  report(charges: Charges, options?: CommitOptions): void {
    if (!this.parts) {
      this.open()
        .then(() => this.report(charges, options))
        .catch((err) => this.ctx.logger.error({ err }, 'Reported usage could not be recorded'))
      return
    }

    const due = requestedAmounts(this.parts.plans, charges)
    if (options !== undefined) functionOptions('report', options, ['dimensions'])
    checkDimensions(options?.dimensions, due)
    // All are checked before any is counted.
    const values = due.map(({ quota }) => ownValues(quota, options?.dimensions ?? {}))
    for (const [index, { quota }] of due.entries())
      if (options && this.usage(quota).hasRoom) this.checkPrice(quota, values[index])
    for (const [index, requested] of due.entries()) {
      const usage = this.usage(requested.quota)
      usage.dimensions?.report(requested.amount, values[index])
      requested.amount = usage.report(requested.amount)
    }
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
        for (const { receipt } of await charged)
          await this.parts.refunds.refund(receipt, 'exclusive')
      }
    } finally {
      await this.record('report', reported)
    }
  }

  #routeDimensions(amounts: RequestedAmount[]): Dimensions | undefined {
    let values: Dimensions | undefined
    for (const { quota } of amounts) {
      const { dimensions } = this.usage(quota)
      if (dimensions) values = { ...values, ...dimensions.route }
    }
    return values
  }

  #finalise(entries: QuotaEntry[]): void {
    for (const entry of entries) (this.#final ??= new Set()).add(entry)
  }
}
