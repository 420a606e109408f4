import { invalidArgument } from '../src/core/errors.js'
import { functionOptions, type Options } from '../src/core/options.js'
import { WHOLE_NUMBER, expectedNumber, wholeNumber } from '../src/core/parsers/number.js'
import type { Duration } from '../src/core/types.js'
import { untilResponseEnds } from '../src/http/ending.js'
import { gate, type Admitted } from '../src/http/gate.js'
import { holdSlots } from '../src/http/lease.js'
import { afterQueue } from '../src/http/queue.js'
import { FREE_REPLAYS, replayTerms } from '../src/http/replay.js'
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
import type { AdmissionResult } from '../src/usage/admission_result.js'
import { DEFAULT_LEASE, parseLease } from '../src/usage/leases.js'
import { RequestedAmount } from '../src/usage/quota_request.js'

export type EnforceOptions = RouteDimensions & {
  /** 1 unless set. */
  amount?: RouteAmount
  /** `false` counts and never rejects, not even in an outage. */
  enforce?: boolean
  skip?: Computed<boolean>
  /** `true` gives the charge back. `failed`: the handler threw, or the status is 400 or above. */
  refundOn?: Computed<boolean, [ending: { failed: boolean }]>
  /** A repeat with the same key, method, URL and body is free, up to `freeReplays` times. */
  idempotencyKey?: Computed<string | null | undefined>
  /** 3 unless set, since each runs the handler. `Infinity` suits a handler that deduplicates. */
  freeReplays?: number
  /** How long a concurrency slot stays taken if this process dies. 60 s unless set. */
  lease?: Duration
}

const OPTIONS = [
  'amount',
  'enforce',
  'skip',
  'refundOn',
  'idempotencyKey',
  'freeReplays',
  'lease',
  'dimensions',
]

function readFreeReplays(options: Options): number {
  const expected = (value: unknown): string => expectedNumber(value, `${WHOLE_NUMBER} or Infinity`)
  const given = options.read('freeReplays', expected, (value) =>
    value === Infinity ? Number.MAX_SAFE_INTEGER : wholeNumber(value)
  )
  if (given !== undefined && !options.get('idempotencyKey'))
    throw invalidArgument('enforceQuota needs "idempotencyKey" for "freeReplays" to apply')
  return given ?? FREE_REPLAYS
}

function isSlot({ quota }: RequestedAmount): boolean {
  return quota.traits.countsLeases === true
}

/**
 * An earlier middleware may have charged a quota without enforcing it, without an idempotency key,
 * or under other dimensions. Then that charge is refunded so that it can be made again.
 */
async function undoWeakerCharges(
  requestQuotas: RequestQuotas,
  amounts: RequestedAmount[],
  enforces: boolean,
  key: string | undefined,
  redescribed: Quota[] | undefined
): Promise<void> {
  for (const requested of amounts) {
    const { upFront, enforced, keyed } = requestQuotas.usage(requested.quota)
    const stays =
      (enforced || !enforces) && (keyed || (!key && !redescribed?.includes(requested.quota)))
    if (stays || upFront === 0 || isSlot(requested)) continue
    requested.amount = Math.max(requested.amount, upFront)
    await requestQuotas.giveBack((quota) => quota === requested.quota)
    requestQuotas.usage(requested.quota).replayed = false
  }
}

/**
 * Charges the quotas before the handler runs, and answers 429 if one of them is exhausted.
 *
 * @example
 * router.get('/search', search).use(enforceQuota('apiCalls'))
 */
export function enforceQuota(quotas: RouteQuotas, options: EnforceOptions = {}): Middleware {
  const freeReplays = readFreeReplays(functionOptions('enforceQuota', options, OPTIONS))
  const list = new QuotaList(quotas, options)
  const lease = parseLease(options.lease ?? DEFAULT_LEASE)
  const { skip, refundOn, idempotencyKey, enforce = true } = options

  async function admit(
    requestQuotas: RequestQuotas,
    amounts: RequestedAmount[],
    key?: string
  ): Promise<AdmissionResult> {
    const due = amounts.map(
      ({ quota, amount }) => new RequestedAmount(quota, requestQuotas.usage(quota).charge(amount))
    )
    const request = requestQuotas.request('enforceQuota', enforce ? 'enforce' : 'force', due)
    if (!enforce) request.policy = 'fail-open'
    if (due.some(isSlot)) request.lease = lease
    if (key) {
      const position = requestQuotas.keyed++
      request.options = {
        ...request.options,
        idempotencyKey: position ? `${position} ${key}` : key,
      }
      request.replay = await replayTerms(requestQuotas.ctx, freeReplays)
    }

    const result = await requestQuotas.parts.admission.decide(request)
    if (!result.allowed) return result
    requestQuotas.accept(result)
    for (const { quota } of amounts) {
      const usage = requestQuotas.usage(quota)
      usage.enforced ||= enforce
      usage.keyed ||= !!key
      usage.replayed ||= result.replayed
    }
    return result
  }

  /** Returns a wrapper for the handler if the request needs a delay, or any work afterwards. */
  function aroundHandler(
    requestQuotas: RequestQuotas,
    amounts: RequestedAmount[],
    delay?: number,
    freeSlots?: () => Promise<unknown>
  ): Admitted {
    const wait = enforce && delay
    const hasGauge = amounts.some(({ quota }) => quota.traits.isGauge)
    if (!freeSlots && !hasGauge && !refundOn)
      return wait ? (next) => afterQueue(requestQuotas, wait, next) : undefined

    return (next) => {
      const rest = wait ? () => afterQueue(requestQuotas, wait, next) : next
      return untilResponseEnds(requestQuotas, rest, async ({ failed }) => {
        const charged = amounts.map(({ quota }) => quota)
        const gauges = charged.filter(({ traits }) => traits.isGauge)
        await freeSlots?.()
        if (requestQuotas.abandoned) return
        if (failed) await requestQuotas.giveBack((quota) => gauges.includes(quota))
        if (await refundOn?.(requestQuotas.ctx, { failed }))
          await requestQuotas.giveBack((quota) => charged.includes(quota), 'refundOn')
      })
    }
  }

  /**
   * Takes slots without the idempotency key: a replay is free, but it still runs and needs a slot.
   */
  async function admitSlotsFirst(
    requestQuotas: RequestQuotas,
    amounts: RequestedAmount[],
    key: string
  ): Promise<Admitted> {
    const slots = await admit(requestQuotas, amounts.filter(isSlot))
    if (!slots.allowed) return slots
    const freeSlots = holdSlots(requestQuotas, slots.receipt, lease)
    let rest: AdmissionResult | undefined
    try {
      rest = await admit(
        requestQuotas,
        amounts.filter((requested) => !isSlot(requested)),
        key
      )
      return rest.allowed ? aroundHandler(requestQuotas, amounts, rest.delay, freeSlots) : rest
    } finally {
      if (!rest?.allowed) await freeSlots()
    }
  }

  const middleware: Middleware = gate(async (requestQuotas) => {
    const { ctx } = requestQuotas
    const amounts = list.amountsFor(requestQuotas, middleware)
    if (amounts.length === 0 || (skip && (await skip(ctx)))) return
    await requestQuotas.identify(amounts)
    if (list.isComputed) await list.compute(amounts, ctx)
    const redescribed = options.dimensions && (await list.describe(requestQuotas, amounts))
    const key = (idempotencyKey && (await idempotencyKey(ctx))) || undefined
    if (requestQuotas.hasCharged)
      await undoWeakerCharges(requestQuotas, amounts, enforce, key, redescribed)
    if (key && amounts.some(isSlot)) return admitSlotsFirst(requestQuotas, amounts, key)

    const result = await admit(requestQuotas, amounts, key)
    if (!result.allowed) return result
    const freeSlots = amounts.some(isSlot)
      ? holdSlots(requestQuotas, result.receipt, lease)
      : undefined
    return aroundHandler(requestQuotas, amounts, result.delay, freeSlots)
  })

  return named('enforceQuota', middleware, { quotas: list.names })
}
