import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { QuotaAdjusted, QuotaExceeded } from '../../src/core/events.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { createHarness } from '../../src/testing/harness.js'

const acme = { id: 7 }

function setUp(more = {}) {
  const harness = createHarness(new MemoryStore(), {
    plans: {
      defaultPlan: 'free',
      definitions: {
        free: { limits: { api: 3, files: 10 } },
        pro: { limits: { api: Infinity, files: 10 }, features: ['sso'] },
      },
      getPlan: async (tenant) => tenant.plan,
      getLimits: (tenant, subjects) => (subjects.user === 'boss' ? { each: 99 } : tenant.limits),
    },
    quotas: {
      each: { per: 'user', limit: 2 },
      maybe: { per: 'user', limit: 1, optional: true },
      jobs: { mode: 'concurrency', limit: 1 },
      drip: { mode: 'leaky-bucket', limit: { rate: 10, burst: 5 } },
      login: { per: 'ip', tenantless: true, limit: 1 },
    },
    subjects: { user: () => null },
    ...more,
  })
  onTestFinished(() => harness.components.close())
  return harness
}

test.each([-1, 1.5, Number.NaN, Infinity, 2 ** 53, '', '1.000', 'ten', null, true, [1]])(
  'the amount %j is an error, and changes nothing',
  async (amount: any) => {
    const { quotas, events } = setUp()
    for (const call of [
      () => quotas.consume(acme, 'api', amount),
      () => quotas.track(acme, 'api', amount),
      () => quotas.attempt(acme, { files: 1, api: amount }),
      () => quotas.reserve(acme, { api: amount }),
      () => quotas.setUsage(acme, 'files', amount),
      () => quotas.free(acme, 'files', amount),
      () => quotas.grant(acme, 'api', amount, { id: 1 }),
    ]) {
      await expect(call()).rejects.toMatchObject({ code: 'E_INVALID_AMOUNT' })
    }
    expect((await quotas.snapshot(acme)).usage).toMatchObject({ api: 0, files: 0 })
    expect(events).toEqual([])
  }
)

test('a mistake is named, and never means unlimited', async () => {
  const { quotas } = setUp()
  const { id } = await quotas.attempt(acme, { api: 1 })
  const mistakes: [Promise<unknown>, RegExp][] = [
    [quotas.consume(acme, 'constructor'), /Unknown quota 'constructor'/],
    [quotas.consume({ id: 1, plan: 'toString' }, 'api'), /"plans.getPlan" returned 'toString'/],
    [quotas.consume({ id: 1, limits: { api: null } }, 'api'), /"plans.getLimits".*"api".*not null/],
    [quotas.consume({ id: 1, limits: { login: 5 } }, 'api'), /counts across tenants/],
    [quotas.consume({} as any, 'api'), /must be an object with an id/],
    [quotas.consume(undefined as any, 'api'), /must be an object with an id/],
    [quotas.consume({ id: '' }, 'api'), /A tenant's id/],
    [quotas.consume(null, 'api'), /needs a tenant/],
    [quotas.consume(acme, 'each'), /counts per "user"/],
    [quotas.consume(acme, 'each', 1, { subjects: { user: {} as any } }), /"user" must be/],
    [quotas.consume(acme, 'jobs'), /use reserve/],
    [quotas.consume(acme, 'api', 1, { idempotencyKey: '' }), /An idempotency key/],
    [quotas.attempt(acme, ['api'] as any), /Charges must be an object/],
    [quotas.free(acme, 'drip', 1), /Only a snapshot/],
    [quotas.reserve(acme, { api: 1 }, { lease: 0 }), /A lease must be/],
    [quotas.reset(acme, undefined, { subjects: { usr: 1 } }), /Nothing to reset/],
    [quotas.reset(acme, undefined, { subjects: { user: undefined } }), /counts per "user"/],
    [quotas.reset(acme, 'login'), /pass null as the tenant/],
    [quotas.grant(acme, 'each', 1, { id: 1 }), /cannot have credits/],
    [quotas.grant(acme, 'api', 1, { id: 1, expiresAt: '2001-01-01' }), /must be in the future/],
    [quotas.hasFeature(acme, 'ssso'), /Unknown feature/],
    [quotas.refund(id.slice(0, -1)), /not the whole id of a decision/],
    [quotas.commit(id), /not the whole id of a reservation/],
    [quotas.history(acme, 'api', {} as any), /needs the ledger/],
  ]
  await Promise.all(mistakes.map(([call, message]) => expect(call).rejects.toThrow(message)))
  expect(await quotas.getUsage({ id: '7' }, 'api')).toBe(1)
})

test('amounts and leases are read as people type them', async () => {
  const { quotas } = setUp({ clock: { now: () => 4e12 } })
  const pro = { id: 1, plan: 'pro', limits: { files: '1,000,000' } }
  expect(await quotas.consume(pro, 'api', '1_000')).toBe(1000)
  expect(await quotas.track(pro, 'api', '1e3')).toBe(2000)
  expect(await quotas.getLimit(pro, 'files')).toBe(1_000_000)
  const { expiresAt } = await quotas.reserve(pro, { jobs: 1 }, { lease: '2 hrs' })
  expect(expiresAt.getTime()).toBe(4e12 + 7_200_000)
})

test('an unknown option is named, and changes nothing', async () => {
  const { quotas } = setUp({ clock: { now: () => 4e12 } })
  const decision = await quotas.attempt(acme, { api: 1 })
  await quotas.grant(acme, 'api', 5, { id: 1 })
  const before = await quotas.snapshot(acme)
  const calls: Record<string, (options: any) => Promise<unknown>> = {
    consume: (options) => quotas.consume(acme, 'api', 1, options),
    track: (options) => quotas.track(acme, 'api', 1, options),
    attempt: (options) => quotas.attempt(acme, { api: 1 }, options),
    check: (options) => quotas.check(acme, { api: 1 }, options),
    refund: (options) => quotas.refund(decision, options),
    reserve: (options) => quotas.withReservation(acme, { api: 1 }, () => {}, options),
    setUsage: (options) => quotas.setUsage(acme, 'files', 1, options),
    free: (options) => quotas.free(acme, 'files', 1, options),
    getUsage: (options) => quotas.getUsage(acme, 'api', options),
    getLimit: (options) => quotas.getLimit(acme, 'api', options),
    snapshot: (options) => quotas.snapshot(acme, options),
    reset: (options) => quotas.reset(acme, 'api', options),
    grant: (options) => quotas.grant(acme, 'api', 5, options),
    revoke: (options) => quotas.revoke(acme, 'api', 1, options),
  }
  for (const [method, call] of Object.entries(calls)) {
    await expect(call({ expires_at: 1 })).rejects.toThrow(`${method} has no option "expires_at"`)
    await expect(call('job-1')).rejects.toThrow(`${method} needs an object as its options`)
  }
  await expect(calls.consume({ lease: 5 })).rejects.toThrow('Use "subjects", "idempotencyKey"')
  expect(await quotas.snapshot(acme)).toEqual(before)
  expect(await calls.consume({ lease: undefined })).toBe(before.usage.api + 1)
})

test.each([
  ['203.0.113.9', '203.000.113.009'],
  ['203.0.113.9', ' 203.0.113.9/32 '],
  ['2001:db8::1', '2001:db8::/64'],
  ['203.000.113.009', '203.000.113.009'],
  ['203.0.113', '203.0.113'],
  ['unknown', 'unknown'],
])('calls from %j are reset by %j', async (ip, typed) => {
  const { quotas } = setUp()
  await quotas.consume(null, 'login', 1, { subjects: { ip } })
  await quotas.reset(null, 'login', { subjects: { ip: typed } })
  expect(await quotas.getUsage(null, 'login', { subjects: { ip } })).toBe(0)
})

test('a reset refuses part of an address, but not a word that stands in for one', async () => {
  const { quotas } = setUp()
  const reset = (ip: string) => quotas.reset(null, 'login', { subjects: { ip } })
  await expect(reset('203.0.113')).rejects.toThrow('Give a whole address')
  await expect(reset('unknown')).resolves.toBeUndefined()
})

test('a name with no mode is a counter or a snapshot, by the call', async () => {
  const { quotas } = setUp()
  await quotas.setUsage(acme, 'files', 8)
  expect([await quotas.free(acme, 'files', 2), await quotas.getUsage(acme, 'files')]).toEqual([
    6, 6,
  ])
  expect([await quotas.track(acme, 'files', 20), await quotas.getUsage(acme, 'files')]).toEqual([
    20, 20,
  ])
  await quotas.reset(acme, 'files')
  expect(await quotas.getUsage(acme, 'files')).toBe(0)
})

test('limits follow the plan and what is laid over it', async () => {
  const { quotas } = setUp()
  const pro = { id: 1, plan: 'pro' }
  expect(await quotas.getLimit({ ...pro, limits: { files: '77' } }, 'files')).toBe(77)
  expect(await quotas.getLimit(pro, 'each', { subjects: { user: 'boss' } })).toBe(99)
  expect([await quotas.hasFeature(pro, 'sso'), await quotas.hasFeature(acme, 'sso')]).toEqual([
    true,
    false,
  ])

  const decision = JSON.parse(JSON.stringify(await quotas.attempt(pro, { api: 5, maybe: 9 })))
  expect(decision.statuses).toMatchObject([{ quota: 'api', limit: null, used: 5, remaining: null }])
  expect(await quotas.refund(decision)).toBe(true)
  expect(Object.keys((await quotas.snapshot(pro)).limits)).toEqual(['api', 'files', 'jobs', 'drip'])
})

test('a tenantless quota counts across tenants', async () => {
  const { quotas } = setUp()
  const from = { subjects: { ip: '203.0.113.9' } }
  await quotas.consume(null, 'login', 1, from)
  await quotas.reset(acme)
  expect((await quotas.attempt(acme, { login: 1 }, from)).allowed).toBe(false)
  await quotas.reset(null, 'login', from)
  expect(await quotas.consume(null, 'login', 1, from)).toBe(1)
})

test('withReservation renews its lease, then commits or releases', async () => {
  let now = Date.now()
  const { quotas } = setUp({ clock: { now: () => now } })
  const work = async (reservation: any) => {
    for (let step = 0; step < 4; step++) {
      now += 20
      while (reservation.expiresAt.getTime() < now + 30) await sleep(5)
    }
    return quotas.getUsage(acme, 'jobs')
  }
  expect(await quotas.withReservation(acme, { api: 2, jobs: 1 }, work, { lease: 30 })).toBe(1)

  const failing = quotas.withReservation(acme, { api: 1 }, () => Promise.reject(new Error('No')))
  await expect(failing).rejects.toThrow('No')
  await quotas.withReservation(acme, { files: 5 }, (held) => held.commit({ files: 1 }))
  expect((await quotas.snapshot(acme)).usage).toMatchObject({ api: 2, files: 1, jobs: 0 })
})

test('consume waits out a leaky bucket', async () => {
  const { quotas } = setUp({ clock: { now: () => 4e12 } })
  const order: string[] = []
  await quotas.consume(acme, 'drip', 2)
  await Promise.all([
    quotas.consume(acme, 'drip').then(() => order.push('queued')),
    sleep(150).then(() => order.push('150 ms')),
  ])
  expect(order).toEqual(['150 ms', 'queued'])
})

test('decisions are published, and refusals and changes emitted', async () => {
  const { quotas, events } = setUp()
  const seen: any[] = []
  const listener = (message: any) =>
    seen.push([message.operation, message.decision.allowed, message.decision.replayed])
  subscribe('adonisjs-tenant-quotas:decision', listener)
  onTestFinished(() => void unsubscribe('adonisjs-tenant-quotas:decision', listener))

  await quotas.consume(acme, 'api', 3, { idempotencyKey: 'k' })
  await quotas.consume(acme, 'api', 3, { idempotencyKey: 'k' })
  await quotas.check(acme, { api: 1 })
  const refusal = await quotas.consume(acme, 'api', 2).catch((error) => error)
  await quotas.reset(acme, 'api', { actor: 'support' })

  const fields = { tenantId: 7, quota: 'api', limit: 3, used: 3, attempted: 2 }
  expect(refusal).toMatchObject({ ...fields, status: 429, decision: { violated: ['api'] } })
  expect(events.map((event) => event.constructor)).toEqual([QuotaExceeded, QuotaAdjusted])
  expect(events).toMatchObject([fields, { action: 'reset', quota: 'api', actor: 'support' }])
  expect(seen).toEqual([
    ['consume', true, false],
    ['consume', true, true],
    ['check', false, false],
    ['consume', false, false],
  ])
})

test('fake() counts apart from the real store, with a clock, an outage and assertions', async () => {
  const { quotas } = setUp()
  await quotas.consume(acme, 'api')
  {
    using fake = quotas.fake()
    await quotas.consume(acme, 'api', 3)
    fake.assertNotRefused(acme)
    await quotas.attempt(acme, { api: 1 })
    fake.assertRefused(acme, 'api')
    fake.advance('25 hours')
    await quotas.refund(await quotas.attempt(acme, { api: 2 }))
    fake.assertCharged(acme, 'api', 3)
    fake.assertNotCharged(acme, 'files')
    expect(() => fake.assertCharged(acme, 'api', 4)).toThrow('but it was 3')
    expect(() => fake.assertNotRefused(acme)).toThrow('but saw 1')

    fake.startOutage()
    expect(await quotas.consume(acme, 'files', 4)).toBe(0)
    await expect(quotas.getUsage(acme, 'files')).rejects.toMatchObject({ status: 503 })
    await fake.endOutage()
    expect(await quotas.getUsage(acme, 'files')).toBe(4)
    fake.assertCharged(acme, 'files', 4)
  }
  expect((await quotas.snapshot(acme)).usage).toMatchObject({ api: 1, files: 0 })
})
