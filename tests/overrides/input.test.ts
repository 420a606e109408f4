import { expect, onTestFinished, test } from 'vitest'
import { bucketFor, replacing, type Head } from '../../src/overrides/records.js'
import { MOST_OVERRIDES } from '../../src/overrides/writer.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { START, newTenant } from '../ledger/setup.js'
import { startApp } from './scene.js'

const tenant = newTenant()

test('wrong input names its cause and stores nothing', async () => {
  const { quotas } = await startApp({})
  const cases: [unknown[], RegExp][] = [
    [[tenant, 'cals', 1], /Unknown quota/],
    [[tenant, 'calls', -1], /override of "calls".*whole number/],
    [[tenant, 'calls', null], /whole number/],
    [[tenant, 'calls', { rate: 1 }], /takes a number or \{ limit, grace \}/],
    [[tenant, 'calls', 1, { until: '2030-01-01' }], /in the future/],
    [[tenant, 'calls', 1, { until: 'soon' }], /"until"/],
    [[tenant, 'calls', 1, { untill: '2040-01-01' }], /no option "untill"/],
    [[tenant, 'calls', 1, { reason: 'x'.repeat(501) }], /reason.*500 characters/],
    [[tenant, 'calls', 1, { subjects: { user: 1 } }], /per no subject/],
    [[tenant, 'perUser', 1, { subjects: { user: undefined } }], /subjects\.user/],
    [[tenant, 'perAddress', 1, { subjects: { ip: '203.0.113.0/24' } }], /Nothing is counted/],
    [[tenant, 'login', 1], /pass null as the tenant/],
    [[null, 'calls', 1], /needs a tenant/],
    [[{ ...tenant, period: 'monthly' }, 'calls', 1], /getBillingPeriod/],
  ]
  for (const [args, message] of cases)
    await expect((quotas.override as any)(...args)).rejects.toThrow(message)
  expect([await quotas.overrides(tenant), await quotas.overrides(null)]).toEqual([[], []])
})

test('an address is read as people type it, with or without a tenant', async () => {
  const { quotas, limit } = await startApp({})
  await quotas.override(tenant, 'perAddress', 5, { subjects: { ip: ' 203.000.113.009:443' } })
  await quotas.override(null, 'login', 6, { subjects: { ip: '2001:db8::1' } })
  expect(await limit(tenant, 'perAddress', { ip: '::ffff:203.0.113.9' })).toBe(5)
  expect(await limit(tenant, 'login', { ip: '2001:db8::2' })).toBe(6)
  expect(await limit(null, 'login', { ip: '203.0.113.9' })).toBe(1)
  const subjects = { ip: '203.0.113.9/32' }
  expect(await quotas.removeOverride(tenant, 'perAddress', { subjects })).toBe(true)
})

test('one whose quota has left the config can still be removed', async () => {
  const store = new MemoryStore(() => START)
  const old = await startApp({ store, quotas: { gone: { limit: 1 } } })
  await old.quotas.override(tenant, 'gone', 5)
  const { quotas } = await startApp({ store })
  expect(await quotas.removeOverride(tenant, 'gone')).toBe(true)
  await expect(quotas.removeOverride(tenant, 'gone')).rejects.toThrow(/Unknown quota/)
})

test('a fake has its own, which follow its clock and hold in its outage', async () => {
  const { quotas, limit } = await startApp({})
  await quotas.override(tenant, 'calls', 1)
  const fake = quotas.fake()
  expect(await limit(tenant)).toBe(100)
  await quotas.override(tenant, 'calls', 2, { until: new Date(START + 1000) })
  fake.startOutage()
  expect(await limit(tenant)).toBe(2)
  await fake.endOutage()
  fake.advance(1000)
  expect(await limit(tenant)).toBe(100)
  quotas.restore()
  expect(await limit(tenant)).toBe(1)
})

test('a new one past the most is refused, until another ends', async () => {
  const { quotas, clock, limit, store } = await startApp({})
  const set = (ip: string, until?: Date) =>
    quotas.override(null, 'login', 5, { subjects: { ip }, until })
  // Written as the store has them, which is far quicker than one by one.
  const all = Array.from({ length: MOST_OVERRIDES - 1 }, (_, index) => {
    return { tenant: '', quota: 'login', per: 'ip', subject: `host${index}`, limit: 5, at: START }
  })
  const head: Head = { version: 1, buckets: {}, pending: [] }
  for (const [number, overrides] of Map.groupBy(all, bucketFor)) {
    const bucket = { version: 1, overrides }
    store.applyNow(replacing(number, { ...bucket, version: 0 }, bucket), START)
    head.buckets[number] = 1
  }
  store.applyNow(replacing('head', { ...head, version: 0 }, head), START)
  await set('first', new Date(START + 1))
  await expect(set('new')).rejects.toThrow(/100000 overrides already/)
  await set('host7')
  clock.time++
  await set('new')
  expect(await limit(null, 'login', { ip: 'new' })).toBe(5)
})

function withWholePlans(getPlan: (tenant: any) => any = (one) => one.plan) {
  const harness = createHarness(new MemoryStore(() => START), {
    plans: { defaultPlan: 'free', definitions: { free: { limits: { calls: 1 } } }, getPlan },
    quotas: {
      seats: { mode: 'snapshot', limit: 3 },
      images: { draws: { from: 'calls', cost: 1 } },
      everyone: { per: 'global', limit: 9 },
    },
  })
  onTestFinished(() => harness.components.close())
  return harness
}

test.each([(one: any) => one.plan, async (one: any) => one.plan])(
  'getPlan may give a whole plan, and change it in place: %s',
  async (getPlan) => {
    const { quotas, logs } = withWholePlans(getPlan)
    const limits: any = { calls: { limit: '10' }, removed: 1 }
    const own = { id: 1, plan: { id: 5, name: 'Deal', limits, features: ['sso'] } }
    expect(await quotas.snapshot(own)).toMatchObject({
      plan: 'Deal',
      limits: { calls: 10, seats: 3, images: 0 },
    })
    expect(await quotas.hasFeature(own, 'sso')).toBe(true)
    limits.calls.limit = 20
    own.plan.features.pop()
    expect(await quotas.consume(own, 'calls', 20)).toBe(20)
    expect(await quotas.hasFeature(own, 'sso')).toBe(false)
    expect(
      await quotas.getLimit({ id: 2, plan: { name: 'Deal', limits: { calls: 2 } } }, 'calls')
    ).toBe(2)
    await quotas.override(own, 'calls', 30)
    expect(await quotas.getLimit(own, 'calls')).toBe(30)
    expect(logs).toMatchObject([{ message: expect.stringMatching(/getPlan.*'removed'/) }])
  }
)

test('a wrong whole plan is an error that names the cause', async () => {
  const { quotas } = withWholePlans()
  const cases: [unknown, RegExp][] = [
    [{ limits: { calls: 1 } }, /a string as "name"/],
    [{ name: 'a', limits: '{"calls":1}' }, /an object of limits/],
    [{ name: 'a', limits: { calls: 1.5 } }, /getPlan.*for "calls"/],
    [{ name: 'a', limits: { calls: 1 }, features: 'sso' }, /list of names as "features"/],
    [{ name: 'a', limits: { calls: 1, everyone: 1 } }, /counts across tenants/],
    [{ name: 'a', limits: {} }, /plan "a" has no limit for "calls"/],
  ]
  for (const [plan, message] of cases)
    await expect(quotas.consume({ id: 1, plan }, 'calls')).rejects.toThrow(message)
  expect(await quotas.consume({ id: 1, plan: { name: 'a', limits: {} } }, 'seats')).toBe(1)
})
