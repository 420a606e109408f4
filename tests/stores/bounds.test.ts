// What happens at each bound of the counting rules, and to input that they cannot take.
import { randomUUID } from 'node:crypto'
import { expect, onTestFinished, test } from 'vitest'
import { MOST_GRANTS } from '../../src/core/counters/credits.js'
import { HOUR } from '../../src/core/windows/duration.js'
import { times } from '../../src/testing/contract/scene.js'
import { createHarness } from '../../src/testing/harness.js'
import { QuotaRequest, requestedAmounts } from '../../src/usage/quota_request.js'
import { onStores } from '../helpers/stores.js'

const MOST = Number.MAX_SAFE_INTEGER
const OVERFLOW = { code: 'E_USAGE_OVERFLOW' }

onStores(['memory', 'redis', 'sqlite'], (backend) => {
  async function start(more: any = {}) {
    const clock = { time: Date.parse('2031-01-15T12:00Z'), now: () => clock.time }
    const harness = createHarness(await backend.create(clock.now), {
      clock,
      resilience: { timeout: 20_000 },
      quotas: {
        units: { mode: 'billing-period', limit: 100 },
        jobs: { mode: 'concurrency', limit: 150 },
        seats: { mode: 'snapshot', limit: 10 },
      },
      ...more,
      plans: { defaultPlan: 'only', definitions: { only: { limits: {} } }, ...more.plans },
    })
    onTestFinished(() => harness.components.close())
    return { ...harness, clock, tenant: { id: randomUUID() } as any }
  }

  test('a commit that would overflow is an error, and can be made again', async () => {
    const { quotas, tenant } = await start()
    const reservation = await quotas.reserve(tenant, { units: 1 })
    await quotas.track(tenant, 'units', MOST - 5)
    await expect(reservation.commit({ units: 6 })).rejects.toMatchObject(OVERFLOW)
    await expect(reservation.commit({ seats: 1 })).rejects.toThrow('holds "units", not "seats"')
    expect(await reservation.commit({ units: 5 })).toBe(true)
    expect([await quotas.getUsage(tenant, 'units'), await reservation.extend(1000)]).toEqual([
      MOST,
      false,
    ])
  })

  test('a grant past the safe range, or past the most that can be open, adds nothing', async () => {
    const { quotas, tenant } = await start()
    await times(MOST_GRANTS - 1, (id) => quotas.grant(tenant, 'units', 1, { id }))
    await expect(quotas.grant(tenant, 'units', MOST, { id: 'a' })).rejects.toMatchObject(OVERFLOW)
    expect(await quotas.grant(tenant, 'units', 1, { id: 'a' })).toBe(true)
    await expect(quotas.grant(tenant, 'units', 1, { id: 'b' })).rejects.toThrow('1000 open grants')
    expect((await quotas.check(tenant, { units: 0 })).statuses[0].credits).toBe(MOST_GRANTS)
  })

  test('behind more than 100 holds, the wait given is the end of the last', async () => {
    const { quotas, tenant, components, clock } = await start()
    await times(150, (index) => quotas.reserve(tenant, { jobs: 1 }, { lease: 1000 * (index + 1) }))
    // A decision would say 1, since only holds are in the way.
    const wait = async (jobs: number) => {
      const amounts = requestedAmounts(components.plans, { jobs })
      const request = new QuotaRequest('check', 'check', tenant, amounts)
      const { readings } = await components.admission.decide(request)
      return (readings[0]!.retryAt - clock.time) / 1000
    }
    expect([await wait(1), await wait(100), await wait(101)]).toEqual([1, 100, 150])
  })

  test('a counter remembers its last 100 periods', async () => {
    const { quotas, tenant, clock } = await start({
      plans: { getBillingPeriod: (one: any) => one.period },
    })
    const charges = []
    for (let count = 0; count < 101; count++, clock.time += HOUR) {
      tenant.period = { start: new Date(clock.time), end: new Date(clock.time + 999 * HOUR) }
      charges.push([{ ...tenant }, await quotas.consume(tenant, 'units', 1 + (count % 7))] as const)
    }
    expect(charges.map(([, used]) => used)).toEqual(charges.map((_, count) => 1 + (count % 7)))
    expect(await quotas.getUsage(charges[1][0], 'units')).toBe(2)
  })

  test("a commit whose tenant cannot be loaded is judged by the reservation's limit", async () => {
    let isBroken = false
    const fail = () => Promise.reject(new Error('No database'))
    const { quotas, tenant, logs } = await start({
      tenants: { find: fail },
      plans: { getLimits: () => (isBroken ? fail() : { units: 200 }) },
    })
    const reservation = await quotas.reserve(tenant, { units: 1 })
    isBroken = true
    expect(await reservation.commit({ units: 230 })).toBe(true)
    expect(logs.map(({ message }) => message)).toEqual([
      expect.stringContaining('"tenants.find" failed'),
      expect.stringContaining('present limits'),
    ])
    isBroken = false
    expect((await quotas.check(tenant, { units: 0 })).statuses).toMatchObject([
      { used: 230, overage: 30 },
    ])
  })

  test('a keyed free lowers a snapshot once', async () => {
    const { quotas, tenant } = await start()
    await quotas.consume(tenant, 'seats', 5, { idempotencyKey: 1 })
    const free = () => quotas.free(tenant, 'seats', 2, { idempotencyKey: 1 })
    expect([await free(), await free(), await quotas.getUsage(tenant, 'seats')]).toEqual([3, 3, 3])
  })

  test('calls that cannot mean anything say why', async () => {
    const { quotas, tenant, clock } = await start()
    await expect(quotas.setUsage(tenant, 'jobs', 1)).rejects.toThrow('counts leases')
    await expect(quotas.reset(null)).rejects.toThrow('needs a quota or a subject')
    const { time } = clock
    clock.time = new Date() as never
    await expect(quotas.consume(tenant, 'units')).rejects.toThrow('now() must return epoch ms')
    clock.time = time
  })
})
