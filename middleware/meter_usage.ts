import { functionOptions } from '../src/core/options.js'
import { untilResponseEnds, type Ending } from '../src/http/ending.js'
import { gate } from '../src/http/gate.js'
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
import { hasDimensions } from '../src/usage/dimensions.js'
import { RequestedAmount } from '../src/usage/quota_request.js'
import { namedSubject, subjectFor } from '../src/usage/subjects.js'

export type MeterOptions = RouteDimensions & {
  /** Left out: what the handler reports, or else 1. */
  amount?: RouteAmount<[body: any]>
  /** Refuses the request beforehand if the tenant has nothing left. */
  gate?: boolean
  skip?: Computed<boolean>
}

/**
 * Records usage after a handler that succeeded, past the limit if need be.
 *
 * @example
 * router.post('/embed', embed).use(meterUsage('tokens', { amount: (_, body) => body.tokens }))
 */
export function meterUsage(
  quotas: RouteQuotas<[body: any]>,
  options: MeterOptions = {}
): Middleware {
  functionOptions('meterUsage', options, ['amount', 'gate', 'skip', 'dimensions'])
  const list = new QuotaList(quotas, options)
  const byName = typeof quotas === 'object' && !Array.isArray(quotas)
  const hasAmounts = byName || options.amount !== undefined

  async function record(
    requestQuotas: RequestQuotas,
    amounts: RequestedAmount[],
    ending: Ending
  ): Promise<void> {
    if (requestQuotas.abandoned || ending.failed) return
    const unreported = amounts.filter(
      ({ quota }) => requestQuotas.usage(quota).reported === undefined
    )
    const due = hasAmounts ? amounts : unreported
    try {
      await list.compute(due, requestQuotas.ctx, ending.body)
    } catch (error) {
      // A handler that streams and reports has no body to compute from.
      if (unreported.length > 0)
        requestQuotas.parts.reporter.failure('Usage could not be metered', error)
    }
    await requestQuotas.record(
      'meterUsage',
      due.map(
        ({ quota, amount }) => new RequestedAmount(quota, requestQuotas.usage(quota).record(amount))
      )
    )
  }

  const middleware: Middleware = gate(async (requestQuotas) => {
    const amounts = list.amountsFor(requestQuotas, middleware)
    if (amounts.length === 0 || (await options.skip?.(requestQuotas.ctx))) return

    // A missing tenant or subject, or a bad dimension, must fail before the handler does its work.
    await requestQuotas.identify(amounts)
    for (const { quota } of amounts) {
      subjectFor(quota, requestQuotas.subjects)
      if (quota.distinct) namedSubject(quota, quota.distinct, requestQuotas.subjects)
    }
    if (options.dimensions || amounts.some(({ quota }) => hasDimensions(quota)))
      await list.describe(requestQuotas, amounts)
    if (options.dimensions) for (const { quota } of amounts) requestQuotas.checkPrice(quota)

    if (options.gate) {
      const { admission, observer } = requestQuotas.parts
      const probes = amounts.map(
        ({ quota }) => new RequestedAmount(quota, requestQuotas.usage(quota).hasRoom ? 0 : 1)
      )
      const result = await admission.decide(requestQuotas.request('meterUsage', 'check', probes))
      if (!result.allowed) {
        observer.refused(result)
        return result
      }
      requestQuotas.accept(result)
    }
    return (next) =>
      untilResponseEnds(requestQuotas, next, (ending) => record(requestQuotas, amounts, ending))
  })

  return named('meterUsage', middleware, { quotas: list.names })
}
