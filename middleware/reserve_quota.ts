import { Want, wantOf, wantsOf } from '../src/accounting/call.js'
import { DEFAULT_LEASE, leaseOf } from '../src/accounting/reservation.js'
import type { Ticket } from '../src/accounting/ticket.js'
import type { Account } from '../src/http/account.js'
import { untilResponseEnds, type Ending } from '../src/http/ending.js'
import { gate } from '../src/http/gate.js'
import { renewDuringResponse } from '../src/http/lease.js'
import {
  QuotaList,
  checkOptions,
  named,
  type Computed,
  type Middleware,
  type RouteAmount,
  type RouteQuotas,
} from '../src/http/route_quotas.js'
import type { Amount, Charges, Duration } from '../src/types.js'

export type ReserveQuotaOptions = {
  /** The most that the request is expected to cost. 1 unless set. */
  amount?: RouteAmount
  /** The real cost: one amount for all of the quotas, or amounts by name. Left out: the hold. */
  actual?: Computed<Amount | Charges, [body: any]>
  skip?: Computed<boolean>
  /** How long the hold outlasts a process that dies. 60 s unless set. */
  lease?: Duration
}

/** Holds an estimate before the handler runs, and charges the real cost after it. */
export function reserveQuota(quotas: RouteQuotas, options: ReserveQuotaOptions = {}): Middleware {
  checkOptions('reserveQuota', options, ['amount', 'actual', 'skip', 'lease'])
  const list = new QuotaList(quotas, options.amount)
  const lease = leaseOf(options.lease ?? DEFAULT_LEASE)

  /** Nothing, where it cannot be told. */
  async function actualCosts(
    { ctx, engine }: Account,
    wants: Want[],
    ending: Ending
  ): Promise<Want[]> {
    try {
      const actual = await options.actual!(ctx, ending.body)
      if (typeof actual === 'object') return wantsOf(engine.plans, actual)
      return wants.map(({ quota }) => wantOf(engine.plans, quota.name, actual))
    } catch (error) {
      if (!ending.hungUp)
        engine.reporter.failure('"actual" failed, so the whole hold is charged', error)
      return []
    }
  }

  async function settle(
    account: Account,
    wants: Want[],
    ticket: Ticket,
    ending: Ending
  ): Promise<void> {
    const free = account.abandoned || (ending.failed && !ending.hungUp)
    const silent = wants.some(({ quota }) => account.tab(quota).reported === undefined)
    const actual =
      options.actual && silent && !free ? await actualCosts(account, wants, ending) : []

    const costs = wants.map(({ quota, amount: held }) => {
      const told = actual.find((one) => one.quota === quota)?.amount
      // Hanging up must never be the cheaper way.
      const unreported = ending.hungUp ? Math.max(held, told ?? 0) : (told ?? held)
      return new Want(quota, account.tab(quota).commit(free ? 0 : unreported))
    })
    await account.engine.settlement.commit(ticket, 'private', costs, {
      tenant: account.tenant,
      unsettled: true,
    })
  }

  const middleware: Middleware = gate(async (account) => {
    const wants = list.wants(account, middleware)
    if (wants.length === 0 || (await options.skip?.(account.ctx))) return
    await account.identify(wants)
    if (list.isComputed) await list.compute(wants, account.ctx)

    const due = wants.map(({ quota, amount }) => new Want(quota, account.tab(quota).hold(amount)))
    const call = account.call('reserveQuota', 'enforce', due)
    call.lease = lease
    call.reserves = true
    const ruling = await account.engine.admission.decide(call)
    if (!ruling.allowed) return ruling
    account.accept(ruling)

    const { ticket } = ruling
    const stop = renewDuringResponse(account, ticket, lease)
    return (next) =>
      untilResponseEnds(account, next, (ending) => {
        stop()
        return settle(account, wants, ticket, ending)
      })
  })

  return named('reserveQuota', middleware, { quotas: list.names })
}
