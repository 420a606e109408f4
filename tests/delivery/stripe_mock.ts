// A server on loopback with the rules that Stripe documents for meter events.
import { once } from 'node:events'
import { createServer, type IncomingMessage } from 'node:http'
import type { AddressInfo } from 'node:net'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import Stripe from 'stripe'

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]
const HOST = '127.0.0.1'
export const KEY = 'sk_test_onlyForTheMock'
export const METERS = ['token_overage', 'token_usage']

export type MeterEvent = {
  id: string
  meter: string
  customer: string
  value: number
  timestamp: number
  receivedAt: number
}

/** `lose` takes the event and drops the connection. A number is a status to answer with. */
export type Fault = 'lose' | 'drop' | number | undefined
type Reply = [status: number, body: object]

const failure = (status: number, code: string, message: string = code): Reply => [
  status,
  { error: { type: 'invalid_request_error', code, message } },
]

export class StripeMock {
  events: MeterEvent[] = []
  calls = 0
  /** How often it has answered 429, for the rate and for a second call at a time. */
  limited = { rate: 0, concurrent: 0 }
  perSecond = 1000
  /** In real ms. */
  latency = 1
  readsMeters = true
  fault: (event?: MeterEvent) => Fault = () => undefined

  #now: () => number
  #identifiers = new Map<string, number>()
  #busy = new Set<string>()
  #second = { start: 0, calls: 0 }
  #server = createServer(async (request, response) => {
    const reply = await this.#answer(request)
    if (!reply) return void request.socket.destroy()
    response.writeHead(reply[0], { 'content-type': 'application/json' })
    response.end(JSON.stringify(reply[1]))
  })

  constructor(now: () => number) {
    this.#now = now
  }

  async start() {
    this.#server.keepAliveTimeout = 0
    await once(this.#server.listen(0, HOST), 'listening')
    return (this.#server.address() as AddressInfo).port
  }

  stop() {
    this.#server.close().closeAllConnections()
  }

  /** An invoice takes its period's events until an hour after the period ends. */
  invoice(customer: string, start: number, end: number, meter = METERS[0]) {
    return this.#sum(meter, customer, start, end, end + HOUR)
  }

  #sum(meter: string, customer: string, from: number, to: number, receivedBefore: number) {
    return this.events
      .filter((one) => one.meter === meter && one.customer === customer)
      .filter((one) => one.timestamp >= from && one.timestamp < to)
      .reduce((sum, one) => sum + (one.receivedAt < receivedBefore ? one.value : 0), 0)
  }

  async #answer(request: IncomingMessage): Promise<Reply | undefined> {
    this.calls++
    const url = new URL(request.url!, `http://${HOST}`)
    const body: any = url.pathname === '/v2/billing/meter_events' && (await json(request))
    const key = request.headers.authorization!.replace('Bearer ', '')
    if (key !== KEY) return failure(401, 'invalid_key', `Invalid API Key provided: ${key}`)

    const event: MeterEvent | undefined = body && {
      id: body.identifier,
      meter: body.event_name,
      customer: body.payload.stripe_customer_id,
      value: /^-?\d+$/.test(body.payload.value) ? Number(body.payload.value) : Number.NaN,
      timestamp: Date.parse(body.timestamp),
      receivedAt: this.#now(),
    }
    const fault = this.fault(event || undefined)
    if (fault === 'drop') return
    if (typeof fault === 'number') return failure(fault, 'simulated')
    const reply = event ? await this.#inTurn(event) : this.#read(url)
    return fault === 'lose' ? undefined : reply
  }

  async #inTurn(event: MeterEvent): Promise<Reply> {
    if (performance.now() - this.#second.start >= 1000)
      this.#second = { start: performance.now(), calls: 0 }
    const pair = `${event.customer} ${event.meter}`
    const isOver = ++this.#second.calls > this.perSecond
    if (isOver || this.#busy.has(pair)) {
      this.limited[isOver ? 'rate' : 'concurrent']++
      return failure(429, isOver ? 'rate_limit' : 'too_many_concurrent_requests')
    }
    this.#busy.add(pair)
    await sleep(this.latency)
    this.#busy.delete(pair)
    return this.#create(event)
  }

  #create(event: MeterEvent): Reply {
    const { id, meter, customer, value, timestamp, receivedAt: now } = event
    if (!METERS.includes(meter)) return failure(400, 'no_meter')
    if (!customer.startsWith('cus_'))
      return failure(400, 'no_customer', `No such customer: '${customer}'`)
    if (Number.isNaN(value)) return failure(400, 'payload_invalid_value')
    if (!(timestamp >= now - 35 * DAY)) return failure(400, 'timestamp_too_far_in_past')
    if (timestamp > now + 5 * MINUTE) return failure(400, 'timestamp_in_future')
    if (this.#identifiers.get(id)! > now - DAY) return failure(400, 'duplicate_meter_event')
    this.#identifiers.set(id, now)
    this.events.push(event)
    return [200, { object: 'v2.billing.meter_event', identifier: id }]
  }

  #read({ pathname, searchParams: query }: URL): Reply {
    const list = (data: object[]): Reply => [200, { object: 'list', has_more: false, data }]
    if (!this.readsMeters) return failure(403, 'more_permissions_required')
    if (pathname === '/v1/billing/meters')
      return list(METERS.map((name) => ({ id: `mtr_${name}`, event_name: name })))

    const meter = /^\/v1\/billing\/meters\/mtr_(\w+)\/event_summaries$/.exec(pathname)?.[1]
    const [from, to] = ['start_time', 'end_time'].map((name) => Number(query.get(name)) * 1000)
    if (!meter || from % MINUTE || to % MINUTE) return failure(400, 'parameter_invalid')
    // Events are processed in the background, so a summary lacks the newest.
    const total = this.#sum(meter, query.get('customer')!, from, to, this.#now() - 2 * MINUTE)
    return list([{ aggregated_value: total }])
  }
}

export function clientFor(port: number, key = KEY) {
  const client = new Stripe(key, { host: HOST, port, protocol: 'http', telemetry: false })
  // It repeats a request whose connection was closed, and would first wait half a second.
  return Object.assign(client, { getInitialNetworkRetryDelay: () => 0.001 })
}
