import { globSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { readConfig } from '../../src/config/read_config.js'
import { stripeMeters } from '../../src/delivery/stripe.js'

const send = () => {}
const meter = { event: 'event', send: 'overage' }

function read(ledger: object, tenants: object = { find: () => null }) {
  const quotas = {
    tokens: { mode: 'billing-period', limit: 5 },
    images: { mode: 'billing-period', limit: 0, draws: { from: 'tokens', cost: 2 } },
    all: { mode: 'rolling-day', limit: 5, per: 'global' },
  }
  const plans = { defaultPlan: 'free', definitions: { free: { limits: {} } } }
  return readConfig({ plans, quotas, tenants, ledger })
}

function stripe(more = {}) {
  const options: any = { client: send, customer: send, meters: { tokens: meter }, ...more }
  return { destinations: { stripe: stripeMeters(options) } }
}

test.each<[string, () => unknown]>([
  [
    'stripe.meters.token": there is no such quota',
    () => read(stripe({ meters: { token: meter } })),
  ],
  ['stripe.meters.all": the ledger does not', () => read(stripe({ meters: { all: meter } }))],
  ['stripe.meters.images": its overage is', () => read(stripe({ meters: { images: meter } }))],
  ['stripe.meters": name a quota', () => read(stripe({ meters: {} }))],
  ['meters.tokens.send"', () => read(stripe({ meters: { tokens: { event: 'event' } } }))],
  ['meters.tokens.event"', () => stripe({ meters: { tokens: { send: 'usage' } } })],
  ['"tenants.find": ledger.destinations.stripe', () => read(stripe(), {})],
  ['stripeMeters.customer"', () => stripe({ customer: undefined })],
  ['stripeMeters.meter": unknown key', () => stripe({ meter })],
  ['stripe.lateAfter"', () => read(stripe({ lateAfter: 3600 }))],
  ['"ledger.deliverEvery": give half', () => read({ ...stripe(), deliverEvery: '1 hour' })],
  ['"ledger.destinations.own": give', () => read({ destinations: { own: send } })],
  [`destinations.it's": name it`, () => read({ destinations: { "it's": { send } } })],
  ['own.concurrency"', () => read({ destinations: { own: { send, concurrency: 0 } } })],
])('a wrong config names its key: %s', (message, configure) => {
  expect(configure).toThrow(message)
})

test('a key that is given in place of the client is not shown', () => {
  expect(() => stripe({ client: 'sk_test_secret' })).toThrow(/^(?!.*secret).*stripeMeters\.client/)
})

test('a destination can be a class, or left out, and needs no tenants without a customer', () => {
  class Own {
    #reply = []
    send() {
      return this.#reply
    }
  }
  const { targets } = read({ destinations: { own: new Own(), off: undefined } }, {}).delivery!
  expect(targets.map(({ quotas }) => [...quotas.keys()])).toEqual([['tokens', 'images']])
  expect(targets[0].send([], { signal: AbortSignal.abort() })).toEqual([])
  expect(read({ destinations: { off: undefined } }).delivery).toBeUndefined()
})

test("the package imports nothing from Stripe's SDK", () => {
  const files = globSync('{src,commands,middleware,providers,services}/**/*.ts')
  expect(files).toContain('src/delivery/stripe.ts')
  const imports = /(from |import\(|import )'stripe['/]/
  expect(files.filter((file) => imports.test(readFileSync(file, 'utf8')))).toEqual([])
})
