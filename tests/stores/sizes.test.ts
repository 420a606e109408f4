// Counting stays exact at the limits of size. The benchmark has what those sizes cost.
import { describe, expect, onTestFinished, test } from 'vitest'
import { OperationQueue, QueuedOperation } from '../../src/client/operation_queue.js'
import { emptyPeriod } from '../../src/core/counters/periods.js'
import { emptyBalance, emptyCounter, type Hold } from '../../src/core/counters/state.js'
import { NEVER, type Credits } from '../../src/core/operations.js'
import { HOUR, MINUTE } from '../../src/core/windows/duration.js'
import { decodeRow, encodeRow } from '../../src/stores/database/row_content.js'
import { writeValue } from '../../src/stores/redis/values.js'
import { onStores, type Backend } from '../helpers/stores.js'
import { newTenants, openScene, range, type Tenant } from './large_scene.js'
import { readBalance, readCounter } from '../../src/stores/redis/read_values.js'

async function start(backend: Backend, api: object) {
  const scene = openScene(await backend.create(() => 0), { api })
  onTestFinished(() => scene.components.close())
  const { quotas } = scene
  const status = async (tenant: Tenant) => (await quotas.check(tenant, { api: 0 })).statuses[0]
  const grantMany = (tenant: Tenant, name: string, options = {}) =>
    Promise.all(
      range(1000).map((n) => quotas.grant(tenant, 'api', 2, { id: name + n, ...options }))
    )
  return { ...scene, status, grantMany, tenant: newTenants(1)[0] }
}

onStores(['memory', 'redis'], (backend) => {
  test('a log of 99,000 entries is exact to the millisecond', async () => {
    const log = { mode: 'sliding-log', window: 'hour', limit: 99_000 }
    const { quotas, clock, chargeAt, tenant, status } = await start(backend, log)
    const startedAt = clock.time
    const decisions = []
    while (decisions.length < 33) {
      decisions.push(await quotas.attempt(tenant, { api: 1 }))
      const times = range(2999).map(() => (clock.time += 10))
      await chargeAt(tenant, 'api', times)
      clock.time += 10
    }
    const fitsAt = async (api: number) =>
      clock.time + 1000 * (await quotas.check(tenant, { api })).retryAfter! - startedAt - HOUR
    expect([await fitsAt(1), await fitsAt(50_001), await fitsAt(50_002)]).toEqual([
      0, 500_000, 501_000,
    ])

    await Promise.all(decisions.map((decision) => quotas.refund(decision)))
    expect(await status(tenant)).toMatchObject({
      used: 99_000 - 33,
      resetAt: new Date(startedAt + 10 + HOUR),
    })
    await chargeAt(tenant, 'api', [startedAt + 15, startedAt + 500_005])
    await quotas.setUsage(tenant, 'api', 60_000)
    // By then 50,001 entries have left, less 17 refunds, and with one late charge.
    clock.time = startedAt + HOUR + 500_004
    expect(await quotas.getUsage(tenant, 'api')).toBe(60_000 - 49_985)
    clock.time++
    expect(await quotas.getUsage(tenant, 'api')).toBe(60_000 - 49_986)
  })

  test('one charge spends 1,000 grants, and its refund returns all but the revoked', async () => {
    const scene = await start(backend, { mode: 'billing-period', limit: 0 })
    const { quotas, tenant, status } = scene
    await scene.grantMany(tenant, 'g')
    const decision = await quotas.attempt(tenant, { api: 1999 })
    expect(await status(tenant)).toMatchObject({ used: 1999, credits: 1, overage: 0 })
    await quotas.revoke(tenant, 'api', 'g500')
    await quotas.refund(decision)
    expect(await status(tenant)).toMatchObject({ used: 0, credits: 1998 })
  })

  test('tenants with 1,000 grants each get every call counted once', async () => {
    const { quotas, status, grantMany } = await start(backend, { mode: 'billing-period', limit: 1 })
    const tenants = newTenants(24)
    for (const tenant of tenants) await grantMany(tenant, 'g'.repeat(90))
    const calls = range(10).flatMap(() => tenants.map((one) => quotas.consume(one, 'api')))
    expect((await Promise.all(calls)).reduce((sum, used) => sum + used)).toBe(24 * 55)
    for (const tenant of tenants) expect((await status(tenant)).credits).toBe(1991)
  })

  test('a long list of grants stays exact as its first ones expire, shrink and run out', async () => {
    const scene = await start(backend, { mode: 'billing-period', limit: 0 })
    const { quotas, clock, tenant, status } = scene
    const grant = (id: string, amount: number, life: number) =>
      quotas.grant(tenant, 'api', amount, { id, expiresAt: new Date(clock.time + life) })
    for (const n of range(20)) await grant(`expired${n}`, 7, 1)
    clock.time++
    await grant('first', 260, HOUR)
    await Promise.all(range(999).map((n) => grant(`g${n}`, 2, 2000 * HOUR)))
    for (const n of range(300)) {
      const { statuses } = await quotas.attempt(tenant, { api: 1 })
      expect(statuses[0].credits).toBe(260 + 1998 - n - 1)
    }
    clock.time += 900 * HOUR
    expect((await status(tenant)).credits).toBe(1958)
    await quotas.consume(tenant, 'api', 1958)
    expect(await status(tenant)).toMatchObject({ credits: 0, overage: 0 })
  })

  test('only the last 1,000 grants to expire still pay for late usage', async () => {
    const scene = await start(backend, { mode: 'billing-period', limit: 0 })
    const { clock, tenant } = scene
    const times = []
    for (const name of ['old', 'new']) {
      times.push(clock.time)
      await scene.grantMany(tenant, name, { expiresAt: new Date(clock.time + MINUTE) })
      clock.time += HOUR
    }
    await scene.chargeAt(tenant, 'api', [times[0], times[1], times[1]])
    expect(await scene.status(tenant)).toMatchObject({ used: 3, overage: 1 })
  })

  test('credits stay exact when expired ones take their total past the safe range', async () => {
    const { quotas, clock, tenant, status } = await start(backend, { limit: 0 })
    await quotas.grant(tenant, 'api', NEVER, { id: 'a', expiresAt: new Date(clock.time + 1) })
    clock.time++
    await quotas.grant(tenant, 'api', 1002, { id: 'b' })
    await quotas.consume(tenant, 'api', 2)
    clock.time += 900 * HOUR
    expect((await status(tenant)).credits).toBe(1000)
  })
})

onStores(['redis'], (backend) => {
  async function withLongBalance(options = {}) {
    const scene = await start(backend, { limit: 0 })
    await scene.grantMany(scene.tenant, 'g', options)
    await scene.status(scene.tenant)
    const [key] = await backend.server.call('keys', `*}ac:api:${scene.tenant.id}`)
    return { ...scene, key }
  }

  test('spending from the first grant leaves the later ones unread and unwritten', async () => {
    const { quotas, tenant, key, status } = await withLongBalance()
    // Writing the value whole would drop this.
    await backend.server.call('append', key, 'end')
    await quotas.consume(tenant, 'api')
    expect((await status(tenant)).credits).toBe(1999)
    expect(await backend.server.call('getrange', key, -3, -1)).toBe('end')
  })

  test('a long balance lasts as long as a hold that outlives its grants', async () => {
    const expiresAt = new Date('2031-01-03T12:00Z')
    const { quotas, tenant, key } = await withLongBalance({ expiresAt })
    await quotas.reserve(tenant, { api: 1 }, { lease: 2000 * HOUR })
    expect(await backend.server.call('pttl', key)).toBeGreaterThan(2000 * HOUR)
  })

  test('a long balance is read whole where GETRANGE is denied', async () => {
    const { quotas, tenant, status } = await withLongBalance()
    await backend.server.call('acl', 'setuser', 'default', '-getrange')
    onTestFinished(() => backend.server.call('acl', 'setuser', 'default', '+getrange'))
    await quotas.consume(tenant, 'api', 101)
    expect((await status(tenant)).credits).toBe(1899)
  })

  test('a long balance that was cut short fails only the calls that reach its end', async () => {
    const { quotas, tenant, key } = await withLongBalance()
    const cut = "redis.call('SET', KEYS[1], redis.call('GETRANGE', KEYS[1], 0, 9000))"
    await backend.server.call('eval', cut, 1, key)
    await expect(quotas.consume(tenant, 'api', 2000)).rejects.toThrow(key)
    expect(await quotas.track(newTenants(1)[0], 'api')).toBe(1)
  })

  test('a replay has its long subject, though the store keeps only a digest', async () => {
    const { quotas, tenant } = await start(backend, { per: 'user', limit: 5 })
    const options = { subjects: { user: 'u'.repeat(65_536) }, idempotencyKey: 'k' }
    await quotas.attempt(tenant, { api: 2 }, options)
    const [key] = await backend.server.call('keys', `*}i:admit:${tenant.id}:k`)
    expect(await backend.server.call('strlen', key)).toBeLessThan(500)
    const replay = await quotas.attempt(tenant, { api: 2 }, options)
    expect(replay.replayed).toBe(true)
    await quotas.refund(replay.id!)
    expect(await quotas.getUsage(tenant, 'api', { subjects: options.subjects })).toBe(0)
  })

  test('a damaged page of grants fails only the calls that need it, and names its key', async () => {
    const { quotas, tenant, grantMany } = await start(backend, { limit: 0 })
    await grantMany(tenant, 'g')
    const [key] = await backend.server.call('keys', `*}ac:api:${tenant.id}`)
    await backend.server.call('setrange', key, 5000, 'x'.repeat(1000))
    const [damaged, other] = await Promise.allSettled([
      quotas.consume(tenant, 'api', 2000),
      quotas.track({ id: 'other' }, 'api'),
    ])
    expect(damaged).toMatchObject({ reason: { message: expect.stringContaining(key) } })
    expect(other).toMatchObject({ value: 1 })
  })
})

onStores(['memory', 'redis', 'postgres', 'mysql', 'sqlite'], (backend) => {
  test('each of 10,000 holds ends once, whether it is settled or lapses', async () => {
    const { quotas, clock, tenant, status } = await start(backend, { limit: 1e9 })
    const [short, long] = await Promise.all(
      [MINUTE, HOUR].map((lease) =>
        Promise.all(range(5000).map((n) => quotas.reserve(tenant, { api: 1 + (n % 2) }, { lease })))
      )
    )
    await Promise.all([short[1].commit(), short[2].release(), short[3].extend(HOUR)])
    expect(await status(tenant)).toMatchObject({ used: 2, held: 15_000 - 3 })
    clock.time += MINUTE
    await Promise.all([short[5].commit(), long[1].release(), long[1].release()])
    expect(await status(tenant)).toMatchObject({ used: 4, held: 7500 })
  })
})

test.each([1024, 1025, 1121])('a converted log of %i entries keeps them all', (count) => {
  const state = emptyCounter()
  state.plan.buckets = range(count).flatMap((n) => [1e12 + 7 * n, 1 + (n % 2)])
  state.plan.used = count + Math.floor(count / 2)
  const { plan } = readCounter(writeValue(state, 'trailing'), { kind: 'trailing', step: 1 })
  expect(plan.buckets).toEqual(state.plan.buckets)
})

test('converted grants and payments keep their order', () => {
  const grants = range(1000).map((n): Credits => [`g${n}`, n % 7 || -1, 2e12 + n, 0])
  expect(readBalance(writeValue({ ...emptyBalance(), grants }), []).grants).toEqual(grants)
  const periods = [1e12, 2e12].map((at) => ({
    ...emptyPeriod(at, at + 1, 5, at),
    payments: grants,
  }))
  const stored = writeValue({ ...emptyCounter(), periods }, 'period')
  expect(readCounter(stored, { kind: 'period', step: 0 }).periods).toEqual(periods)
})

test("a row keeps its holds' times and amounts, however large", () => {
  const holds: Hold[] = [1, 127, 128, 128, NEVER].map((amount, n) => [
    2e12 + 64 * n * n,
    '',
    amount,
  ])
  const balance = { ...emptyBalance(), holds }
  expect(decodeRow(encodeRow(balance))).toEqual(balance)
})

describe('a batch', () => {
  const queued = (names: unknown[], more = {}) => {
    const entries = names.map((name) => ({ name: `${name}`, rule: {} }))
    return new QueuedOperation({ type: 'charge', entries, ...more } as never, Boolean, Boolean)
  }
  function sizesOf(items: QueuedOperation[], queue = new OperationQueue([])) {
    for (const item of items) queue.add(item)
    const sizes = []
    while (queue.length > 0) sizes.push(queue.take(128).length)
    return sizes
  }

  test('has fewer operations if they have many quotas or long ids', () => {
    expect(sizesOf([queued([1]), queued(range(500)), queued([1])])).toEqual([1, 1, 1])
    const idempotency = { memo: 'x'.repeat(65_536) }
    expect(sizesOf(range(5).map((n) => queued([n], { idempotency })))).toEqual([2, 2, 1])
  })

  test('has few counters that were put back, until that no longer happens', () => {
    const queue = new OperationQueue([])
    const slow = () => range(128).map((n) => queued([n]))
    queue.addFirst(slow())
    expect(sizesOf([], queue).slice(0, 5)).toEqual([4, 4, 4, 4, 5])
    expect(
      sizesOf(
        range(128).map((n) => queued([`other${n}`])),
        queue
      )
    ).toEqual([128])
    expect(
      range(500)
        .map(() => sizesOf(slow(), queue))
        .at(-1)
    ).toEqual([128])
  })
})
