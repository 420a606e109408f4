import { Want } from '../src/accounting/call.js'
import { subjectFor } from '../src/accounting/charge.js'
import type { Account } from '../src/http/account.js'
import { untilResponseEnds, type Ending } from '../src/http/ending.js'
import { gate } from '../src/http/gate.js'
import {
  QuotaList,
  checkOptions,
  named,
  type Computed,
  type Middleware,
  type RouteAmount,
  type RouteQuotas,
} from '../src/http/route_quotas.js'

export type MeterOptions = {
  /** Left out: what the handler reports, or else 1. */
  amount?: RouteAmount<[body: any]>
  /** First refuses a tenant that has nothing left. */
  gate?: boolean
  skip?: Computed<boolean>
}

/** Records usage after a handler that succeeded, past the limit if need be. */
export function meterUsage(
  quotas: RouteQuotas<[body: any]>,
  options: MeterOptions = {}
): Middleware {
  checkOptions('meterUsage', options, ['amount', 'gate', 'skip'])
  const list = new QuotaList(quotas, options.amount)
  const byName = typeof quotas === 'object' && !Array.isArray(quotas)
  const hasAmounts = byName || options.amount !== undefined

  async function record(account: Account, wants: Want[], ending: Ending): Promise<void> {
    if (account.abandoned || ending.failed) return
    const silent = wants.filter(({ quota }) => account.tab(quota).reported === undefined)
    const due = hasAmounts ? wants : silent
    try {
      await list.compute(due, account.ctx, ending.body)
    } catch (error) {
      // A handler that streams and reports has no body to compute from.
      if (silent.length > 0) account.engine.reporter.failure('Usage could not be metered', error)
    }
    await account.record(
      'meterUsage',
      due.map(({ quota, amount }) => new Want(quota, account.tab(quota).record(amount)))
    )
  }

  const middleware: Middleware = gate(async (account) => {
    const wants = list.wants(account, middleware)
    if (wants.length === 0 || (await options.skip?.(account.ctx))) return

    // Whatever would make the usage impossible to record has to stop the request now.
    await account.identify(wants)
    for (const { quota } of wants) subjectFor(quota, account.subjects)

    if (options.gate) {
      const { admission, observer } = account.engine
      const probes = wants.map(({ quota }) => new Want(quota, account.tab(quota).hasRoom ? 0 : 1))
      const ruling = await admission.decide(account.call('meterUsage', 'check', probes))
      if (!ruling.allowed) {
        observer.refused(ruling)
        return ruling
      }
      account.accept(ruling)
    }
    return (next) => untilResponseEnds(account, next, (ending) => record(account, wants, ending))
  })

  return named('meterUsage', middleware, { quotas: list.names })
}
