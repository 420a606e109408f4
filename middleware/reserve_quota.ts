import { functionOptions } from '../src/core/options.js'
import type { Amount, Charges, Duration, Nothing } from '../src/core/types.js'
import { untilResponseEnds, type Ending } from '../src/http/ending.js'
import { gate } from '../src/http/gate.js'
import { renewDuringResponse } from '../src/http/lease.js'
import type { RequestQuotas } from '../src/http/request_quotas.js'
import {
  QuotaList,
  named,
  type Computed,
  type Middleware,
  type RouteAmount,
  type RouteDimensions,
  type RouteQuotas,
} from '../src/http/route_quotas.js'
import type { Quota } from '../src/plans/quota.js'
import { DEFAULT_LEASE, parseLease } from '../src/usage/leases.js'
import { RequestedAmount, requestedAmount, requestedAmounts } from '../src/usage/quota_request.js'
import type { Receipt } from '../src/usage/receipts.js'

export type ReserveQuotaOptions = RouteDimensions & {
  /** The most that the request is expected to cost. 1 unless set. */
  amount?: RouteAmount
  /** The real cost: one amount for all of the quotas, or amounts by name. If unknown: the hold. */
  actual?: Computed<Amount | Charges | Nothing, [body: any]>
  skip?: Computed<boolean>
  /** How long the hold outlasts a process that dies. 60 s unless set. */
  lease?: Duration
}

/**
 * Holds an estimate before the handler runs, and charges the real cost after it.
 *
 * @example
 * router.post('/chat', chat).use(reserveQuota('tokens', { amount: 4000 }))
 */
export function reserveQuota(quotas: RouteQuotas, options: ReserveQuotaOptions = {}): Middleware {
  functionOptions('reserveQuota', options, ['amount', 'actual', 'skip', 'lease', 'dimensions'])
  const list = new QuotaList(quotas, options)
  const lease = parseLease(options.lease ?? DEFAULT_LEASE)

  /** Returns an empty list if `actual` throws. */
  async function actualCosts(
    { ctx, parts }: RequestQuotas,
    amounts: RequestedAmount[],
    ending: Ending
  ): Promise<RequestedAmount[]> {
    try {
      const actual = await options.actual!(ctx, ending.body)
      if (typeof actual === 'object') return requestedAmounts(parts.plans, actual)
      return amounts.map(({ quota }) => requestedAmount(parts.plans, quota.name, actual))
    } catch (error) {
      if (!ending.hungUp)
        parts.reporter.failure('"actual" failed, so the whole hold is charged', error)
      return []
    }
  }

  async function settle(
    requestQuotas: RequestQuotas,
    amounts: RequestedAmount[],
    receipt: Receipt,
    ending: Ending
  ): Promise<void> {
    const free = requestQuotas.abandoned || (ending.failed && !ending.hungUp)
    const lacksReport = amounts.some(
      ({ quota }) => requestQuotas.usage(quota).reported === undefined
    )
    const actual =
      options.actual && lacksReport && !free
        ? await actualCosts(requestQuotas, amounts, ending)
        : []
    const computed = (quota: Quota): number | undefined =>
      actual.find((one) => one.quota === quota)?.amount

    // While the work may go on, `actual` is only the cost so far. A client must not be able to pay
    // less by disconnecting, so the hold is charged until a report says otherwise.
    const guesses = ending.unfinished && !free
    const costs = amounts.map(({ quota, amount: held }) => {
      const unreported = free || guesses ? 0 : (computed(quota) ?? held)
      return new RequestedAmount(quota, requestQuotas.usage(quota).commit(unreported))
    })
    // A commit has one set of dimensions. What was reported under others is recorded after it.
    const [first, ...others] = requestQuotas.divide(costs)
    for (const cost of costs)
      cost.amount = first.amounts.find(({ quota }) => quota === cost.quota)?.amount ?? 0
    if (guesses) {
      for (const { quota, amount: held } of amounts)
        requestQuotas.guess(quota, Math.max(held, computed(quota) ?? 0))
    }
    try {
      await requestQuotas.parts.leases.commit(receipt, 'exclusive', costs, {
        plan: requestQuotas.plan,
        tenant: requestQuotas.tenant,
        unsettled: true,
        dimensions: first.dimensions,
      })
    } finally {
      await Promise.all(others.map((call) => requestQuotas.recordCall('report', call)))
    }
  }

  const middleware: Middleware = gate(async (requestQuotas) => {
    const amounts = list.amountsFor(requestQuotas, middleware)
    if (amounts.length === 0 || (await options.skip?.(requestQuotas.ctx))) return
    await requestQuotas.identify(amounts)
    if (list.isComputed) await list.compute(amounts, requestQuotas.ctx)
    if (options.dimensions) await list.describe(requestQuotas, amounts)

    const due = amounts.map(
      ({ quota, amount }) => new RequestedAmount(quota, requestQuotas.usage(quota).hold(amount))
    )
    const request = requestQuotas.request('reserveQuota', 'enforce', due)
    request.lease = lease
    request.reserves = true
    const result = await requestQuotas.parts.admission.decide(request)
    if (!result.allowed) return result
    requestQuotas.accept(result)

    const { receipt } = result
    const stop = renewDuringResponse(requestQuotas, receipt, lease)
    return (next) =>
      untilResponseEnds(requestQuotas, next, (ending) => {
        stop()
        return settle(requestQuotas, amounts, receipt, ending)
      })
  })

  return named('reserveQuota', middleware, { quotas: list.names })
}
