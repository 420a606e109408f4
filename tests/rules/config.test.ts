import { expect, test } from 'vitest'
import { readConfig, readStore } from '../../src/config/read_config.js'

const plans = (limits: object = { api: 1 }, more = {}) => ({
  defaultPlan: 'free',
  definitions: { free: { limits }, ...more },
})
const quota = (api: object) => ({ plans: plans(), quotas: { api } })
const drawing = (draws: object, pool = {}) => ({
  plans: plans({ pool: 1 }),
  quotas: { pool, api: { draws: { from: 'pool', ...draws } } },
})

test.each([
  [{}, '"plans": add it'],
  [{ plans: plans(), quota: {} }, '"quota": unknown key'],
  [{ plans: { ...plans(), defaultPlan: 'gold' } }, '"plans.defaultPlan": give one of "free"'],
  [{ plans: { definitions: plans().definitions } }, '"plans.defaultPlan"'],
  [{ plans: { ...plans(), getPlan: 'free' } }, '"plans.getPlan": give a function'],
  [{ plans: plans({ api: 1 }, { pro: { limits: {} } }) }, '"plans.definitions.pro.limits.api"'],
  [{ plans: plans({ api: -1 }) }, 'not -1'],
  [{ plans: plans({ api: '1,5' }) }, "not '1,5'"],
  [{ plans: plans({ api: '50.000' }) }, '50000 or 50 (a point can mark thousands or decimals)'],
  [{ plans: plans({ api: null }) }, 'not null'],
  [{ plans: plans({ api: { rate: 1, burst: 2 } }) }, 'takes a number or { limit, grace }'],
  [quota({ mode: 'rolling' }), '"quotas.api.mode": give one of "rolling-day"'],
  [quota({ mode: 'fixed-window' }), '"quotas.api.window": a fixed-window quota needs one'],
  [quota({ window: 'minute' }), 'a rolling-day quota has no window'],
  [quota({ mode: 'fixed-window', window: '0 days' }), '"quotas.api.window"'],
  [quota({ mode: 'sliding-log', window: 'month' }), 'such as "30 days"'],
  [quota({ mode: 'fixed-window', window: 'day', timeZone: 'Paris' }), '"quotas.api.timeZone"'],
  [quota({ mode: 'fixed-window', window: 'day', timeZone: 'BST' }), 'several zones'],
  [quota({ mode: 'fixed-window', window: 60 }), 'a bare number is in ms'],
  [quota({ mode: 'fixed-window', window: '1M' }), '"minutes" or "months"'],
  [quota({ per: 'user' }), '"quotas.api.per"'],
  [quota({ per: 'global' }), 'needs a limit of its own'],
  [quota({ per: 'ip', tenantless: true, limit: 5 }), 'only "quotas.api.limit" can set it'],
  [quota({ thresholds: [80] }), '"quotas.api.thresholds"'],
  [quota({ draws: { from: 'pool', cost: 1 } }), '"quotas.api.draws.from": give one of "api"'],
  [quota({ draws: { cost: 1 } }), '"quotas.api.draws.from": name the pool'],
  [quota({ draws: { from: 'api', cost: 1 } }), '"api" has "draws" itself'],
  [drawing({ cost: 0.5 }), '"quotas.api.draws.cost": give a whole number'],
  [drawing({ cost: 1, per: 0 }), '"quotas.api.draws.per"'],
  [drawing({ cost: 1 }, { mode: 'snapshot' }), '"quotas.api.draws.from": a pool must be'],
  [quota({ mode: 'token-bucket', draws: {} }), '"quotas.api.draws": only'],
  [quota({ rollover: { periods: 1 } }), '"quotas.api.rollover": only a billing-period'],
  [quota({ mode: 'billing-period', rollover: { periods: 0 } }), '"quotas.api.rollover.periods"'],
  [quota({ mode: 'billing-period', distinct: 'user' }), '"quotas.api.distinct"'],
  [quota({ distinct: 'ip' }), '"quotas.api.distinct": only'],
  [quota({ lowBalance: [0.5] }), '"quotas.api.lowBalance"'],
  [quota({ dimensions: [...'abcdef'] }), '"quotas.api.dimensions": give at most 5'],
  [quota({ grace: -1 }), '"quotas.api.grace"'],
  [quota({ blockFor: 'soon' }), '"quotas.api.blockFor"'],
  [{ plans: plans(), resilience: { redis: { quota: 'open' } } }, '"resilience.redis.quota"'],
  [{ plans: plans(), headers: true }, '"headers"'],
  [{ plans: plans(), store: 'redis' }, '"store": give stores.redis()'],
])('%j is refused', (config, message) => {
  expect(() => [readStore(config), readConfig(config)]).toThrow(message)
})

test('values are read as people and environment variables spell them', () => {
  const config = readConfig({
    plans: plans({ api: ' 5000 ', seats: 5n }),
    quotas: { api: { mode: 'Fixed-Window', window: '15 Minutes' }, seats: { mode: 'snapshot' } },
  })
  const { allowances } = config.plans.planNamed(' FREE ')
  expect([...allowances.values()].map(({ terms }) => terms.limit)).toEqual([5000, 5])
  expect(config.plans.quota('api')).toMatchObject({
    span: { count: 15, unit: 'minute' },
    policy: 'fail-open',
  })
  expect(config.plans.quota('seats').policy).toBe('fail-closed')
})

test.each([
  [{ window: 60_000 }, { window: 'minute' }],
  [
    { window: '30 mins', blockFor: '1h' },
    { window: '30 minutes', blockFor: 3_600_000 },
  ],
  [
    { window: '30d', timeZone: ' Europe/Paris ' },
    { window: '30 days', timeZone: 'Europe/Paris' },
  ],
])('%j gives the same quota, and so the same keys, as %j', (typed, clean) => {
  const read = (more: object) =>
    readConfig(quota({ mode: 'fixed-window', ...more })).plans.quota('api')
  expect(read(typed)).toEqual(read(clean))
})
