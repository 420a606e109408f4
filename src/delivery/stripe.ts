// Imports nothing from `stripe`, types included: the client is the app's own.
import { setTimeout as sleep } from 'node:timers/promises'
import { invalidConfig } from '../core/errors.js'
import { CONFIG_WORDING, Options } from '../core/options.js'
import type { AnyTenant, Duration, MaybePromise } from '../core/types.js'
import { SECOND } from '../core/windows/duration.js'
import { describeError } from './outcomes.js'
import type { Destination, Measure, SendFailure, UsageChange } from './types.js'

type RequestOptions = { timeout: number; maxNetworkRetries: number }
type MeterEvent = {
  event_name: string
  identifier: string
  timestamp: string
  payload: Record<string, string>
}
type SummaryRange = { customer: string; start_time: number; end_time: number }

/** What is used of a `Stripe` instance. */
export type StripeClient = {
  v2: {
    billing: {
      meterEvents: { create(event: MeterEvent, options: RequestOptions): Promise<unknown> }
    }
  }
  billing: {
    meters: {
      list(
        filter: { status: 'active'; limit: number },
        options: RequestOptions
      ): AsyncIterable<{ id: string; event_name: string }>
      listEventSummaries(
        id: string,
        range: SummaryRange,
        options: RequestOptions
      ): Promise<{ data: { aggregated_value: number }[] }>
    }
  }
}

export type StripeMetersOptions<T = AnyTenant> = {
  /** The app's own, or a function that returns it. */
  client: StripeClient | (() => MaybePromise<StripeClient>)
  /** The tenant's Stripe customer id. `null`: it is not billed. */
  customer: (tenant: T) => MaybePromise<string | null>
  /** For each quota, the meter's event name and the figure that it sums. */
  meters: Record<string, { event: string; send: Measure }>
  /** The account's grace period before an invoice is finalised: an hour unless set. */
  lateAfter?: Duration
  /** The most events that a process sends in a second: Stripe's limit of 1,000 unless set. */
  perSecond?: number
}

/** The ledger does the retrying, since it knows when that stops being safe. */
const REQUEST: RequestOptions = { timeout: 10 * SECOND, maxNetworkRetries: 0 }
/** A 429 or a 409 usually passes in a moment, which is sooner than the next run. */
const PAUSES = [100, 400, 1600]
const BUSY = [409, 429]
const SECRET = /\b(?:[srp]k|whsec)_\S+/g

type StripeError = { statusCode?: number; code?: string; message?: string }

function isClient(value: unknown): value is StripeClient {
  return typeof Object(value).v2?.billing?.meterEvents?.create === 'function'
}

function checkOptions(given: unknown): void {
  const keys = ['client', 'customer', 'meters', 'lateAfter', 'perSecond']
  const options = new Options(given, keys, CONFIG_WORDING, 'stripeMeters')
  // The value is not shown, since it could be the secret key.
  if (typeof options.get('client') !== 'function' && !isClient(options.get('client'))) {
    const fix =
      'give new Stripe(key), of a version that has "v2.billing", or a function that returns it'
    throw invalidConfig(options.path('client'), fix)
  }
  options.require('customer', 'a function', () => options.callback('customer'))
  options.require('meters', 'an object', (value) => value)
  options.read('perSecond', 'a number above 0', (value) =>
    typeof value === 'number' && value > 0 ? value : undefined
  )
  const meters = options.section('meters')
  for (const quota of meters.keys) {
    const meter = meters.section(quota, ['event', 'send'])
    meter.require('event', "the meter's event name", () => meter.text('event') || undefined)
  }
}

function isDuplicate({ code, message }: StripeError): boolean {
  return code === 'duplicate_meter_event' || /event already exists with identifier/i.test(message!)
}

function toFailure(id: string, error: StripeError): SendFailure {
  const { statusCode: status, code } = error
  if (!status) return { id, outcome: 'retry', reason: `No answer: ${describeError(error)}` }
  const answer = `Stripe answered ${[status, code].join(' ').trim()}`
  // A wrong key or a missing permission is no fault of this change, and passes once it is fixed.
  if (![400, 404].includes(status) || code === 'rate_limit')
    return { id, outcome: 'retry', reason: answer }
  return { id, outcome: 'refused', reason: `${answer}: ${error.message?.replace(SECRET, '***')}` }
}

/** Returns a function that waits for the caller's turn. */
function pacer(perSecond: number): () => Promise<void> {
  let next = 0
  return async () => {
    const now = performance.now()
    next = Math.max(next + SECOND / perSecond, now)
    if (next - now >= 1) await sleep(next - now)
  }
}

/**
 * A destination that sends each change to Stripe as a meter event.
 *
 * @example
 * stripeMeters({
 *   client: new Stripe(key),
 *   customer: (team) => team.stripeId,
 *   meters: { tokens: { event: 'token_overage', send: 'overage' } },
 * })
 */
export function stripeMeters<T = AnyTenant>(options: StripeMetersOptions<T>): Destination<T> {
  checkOptions(options)
  const { client, customer, meters, lateAfter = '1 hour', perSecond = 1000 } = options
  const waitForTurn = pacer(perSecond)
  const meterIds = new Map<string, string>()
  let made: StripeClient | undefined
  const stripe = async (): Promise<StripeClient> =>
    isClient(client) ? client : (made ??= await client())

  async function send(change: UsageChange, signal: AbortSignal): Promise<SendFailure | undefined> {
    const { id, quota } = change
    if (!Object.hasOwn(meters, quota))
      return { id, outcome: 'refused', reason: 'Its quota is no longer in "meters"' }
    const event: MeterEvent = {
      event_name: meters[quota].event,
      identifier: id,
      timestamp: change.timestamp.toISOString().replace(/\.\d+/, ''),
      payload: { stripe_customer_id: change.customer!, value: String(change[meters[quota].send]) },
    }
    for (let attempt = 0; ; await sleep(PAUSES[attempt++] * (0.5 + Math.random()))) {
      await waitForTurn()
      signal.throwIfAborted()
      try {
        // Version 1 would accept an event for an unknown customer or meter, and drop it later.
        await (await stripe()).v2.billing.meterEvents.create(event, REQUEST)
        return
      } catch (thrown) {
        const error: StripeError = Object(thrown)
        if (isDuplicate(error)) return
        if (!BUSY.includes(error.statusCode!) || attempt === PAUSES.length)
          return toFailure(id, error)
      }
    }
  }

  async function readTotal(event: string, range: SummaryRange): Promise<number | undefined> {
    const api = (await stripe()).billing.meters
    if (!meterIds.has(event)) {
      for await (const meter of api.list({ status: 'active', limit: 100 }, REQUEST))
        meterIds.set(meter.event_name, meter.id)
    }
    if (!meterIds.has(event)) return
    const { data } = await api.listEventSummaries(meterIds.get(event)!, range, REQUEST)
    return data.reduce((sum, summary) => sum + summary.aggregated_value, 0)
  }

  return {
    ...{ meters, customer, lateAfter, remembersFor: '24 hours' },
    // Few enough that each gets its turn well within the time that a send has.
    concurrency: Math.min(50, Math.ceil(perSecond)),

    async send(changes, { signal }) {
      const failures: SendFailure[] = []
      // In turn, since Stripe takes one call at a time for a customer and meter.
      for (const change of changes) {
        const failure = await send(change, signal)
        if (failure) failures.push(failure)
      }
      return failures
    },

    async total(change, from, to) {
      const { event } = meters[change.quota]
      // The total of a meter that two quotas share says nothing about either.
      if (Object.values(meters).filter((meter) => meter.event === event).length > 1) return
      const range = { start_time: +from / SECOND, end_time: +to / SECOND }
      return readTotal(event, { customer: change.customer!, ...range }).catch((error) => {
        // Asking again would not help, as with a key that may not read meters.
        if (![400, 403, 404].includes(error.statusCode) || error.code === 'rate_limit') throw error
        return undefined
      })
    },
  }
}
