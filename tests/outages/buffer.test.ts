import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test, vi } from 'vitest'
import { eventually, has } from '../helpers/servers.js'
import { acme, QUOTAS, startScene, startService } from './scene.js'

const MINUTE = 60_000
const key = { idempotencyKey: 'job-1' }

function movableClock(time: string) {
  const clock = { time: Date.parse(time), now: () => clock.time }
  return clock
}

describe.skipIf(!has('redis-server')).concurrent('the outage buffer', () => {
  test('charges each window what happened in it', async (t) => {
    const clock = movableClock('2030-05-31T23:50:00Z')
    const month = { mode: 'fixed-window', window: 'month', limit: 1000 }
    const day = { mode: 'rolling-day', limit: 1000 }
    const { quotas, proxy, state } = await startScene(t, {
      clock,
      quotas: { ...QUOTAS, month, day },
    })
    proxy.cut()
    for (let call = 0; call < 45; call++, clock.time += 20_000) {
      await quotas.attempt(acme, { minute: 1, month: 1, day: 1 })
      await quotas.attempt(acme, { minute: 1, month: 1 }, { idempotencyKey: `job-${call}` })
    }
    clock.time -= 20_000
    proxy.heal()
    expect(await state(acme, 'minute')).toEqual([6, 0])
    expect(await state(acme, 'month')).toEqual([30, 0])
    expect(await state(acme, 'day')).toEqual([45, 0])
    clock.time = Date.parse('2030-06-02T00:00:00Z')
    expect(await state(acme, 'day')).toEqual([15, 0])
  })

  test('leaves out charges that are older than a reset', async (t) => {
    const clock = movableClock('2030-05-01T12:00:00Z')
    const { quotas, proxy, redis, state } = await startScene(t, { clock })
    const operator = await startService(t, redis.config, { clock })
    proxy.cut()
    await quotas.consume(acme, 'api', 50)
    await quotas.consume(acme, 'api', 20, key)
    clock.time += MINUTE
    await operator.quotas.reset(acme)
    clock.time += MINUTE
    await quotas.consume(acme, 'api', 3)
    proxy.heal()
    expect(await state(acme, 'api')).toEqual([3, 0])
  })

  test('counts a retried key once, and again after its refund', async (t) => {
    const { quotas, proxy, state } = await startScene(t)
    proxy.cut()
    const first = await quotas.attempt(acme, { api: 3 }, key)
    await quotas.refund(first)
    await quotas.refund(first)
    for (let retry = 0; retry < 3; retry++) await quotas.attempt(acme, { api: 3 }, key)
    proxy.heal()
    expect(await state(acme, 'api')).toEqual([3, 0])
  })

  test('keeps refunds behind their charges when a batch of the replay is resent', async (t) => {
    const { quotas, proxy, state, components } = await startScene(t)
    proxy.cut()
    await quotas.consume(acme, 'bulk')
    const decisions = await Promise.all(
      Array.from({ length: 100 }, (_, idempotencyKey) =>
        quotas.attempt(acme, { bulk: 1 }, { idempotencyKey })
      )
    )
    await Promise.all(decisions.map((decision) => quotas.refund(decision)))
    vi.spyOn(components.client.store, 'apply').mockRejectedValueOnce(new Error('TRYAGAIN'))
    proxy.heal()
    expect(await state(acme, 'bulk')).toEqual([1, 0])
  })

  test('records a reservation that was made without the store once', async (t) => {
    const { quotas, proxy, redis, state, settled } = await startScene(t)
    const other = await startService(t, redis.config)
    proxy.cut()
    const [during, after] = await Promise.all([1, 2].map(() => quotas.reserve(acme, { api: 50 })))
    expect(await during.extend(MINUTE)).toBe(true)
    await during.commit({ api: 4 })
    proxy.heal()
    await settled()
    expect(await other.quotas.commit(during.id)).toBe(false)
    expect(await other.quotas.commit(after.id, { api: 5 })).toBe(true)
    expect(await after.commit()).toBe(false)
    expect(await state(acme, 'api')).toEqual([9, 0])
  })

  test('replays a keyed call that also took a concurrency slot', async (t) => {
    const { enforce, quotas, proxy, state, settled } = await startScene(t)
    proxy.cut()
    await enforce(acme, { jobs: 1, api: 3 }, key)
    proxy.heal()
    await settled()
    const [retry, next] = await Promise.all([
      enforce(acme, { jobs: 1, api: 3 }, key),
      quotas.consume(acme, 'api'),
    ])
    expect(retry.decision).toMatchObject({ replayed: true, statuses: [{ used: 0 }, { used: 3 }] })
    expect(next).toBe(4)
    expect(await state(acme, 'jobs')).toEqual([0, 0])
  })

  test.for([{}, key])(
    'a refund from another process waits for its charge: %o',
    async (options, t) => {
      const first = await startScene(t)
      const other = await startService(t, first.redis.config)
      first.proxy.cut()
      const { id } = await first.quotas.attempt(acme, { api: 3 }, options)
      await Promise.all([other.quotas.refund(id), other.quotas.refund(id)])
      await sleep(600)
      first.proxy.heal()
      await first.settled()
      expect(await other.state(acme, 'api')).toEqual([0, 0])
      await other.quotas.consume(acme, 'api', 1)
      expect(await other.quotas.refund(id)).toBe(false)
      expect(await first.quotas.refund(id)).toBe(false)
      expect(await other.state(acme, 'api')).toEqual([1, 0])
    }
  )

  test('a refund gives back the credits that paid for a buffered charge', async (t) => {
    const { quotas, proxy, settled } = await startScene(t)
    const limit = await quotas.getLimit(acme, 'api')
    await quotas.grant(acme, 'api', 5, { id: 'gift' })
    proxy.cut()
    const decision = await quotas.attempt(acme, { api: limit + 3 })
    proxy.heal()
    await settled()
    expect((await quotas.check(acme, { api: 0 })).statuses).toMatchObject([{ credits: 2 }])
    await quotas.refund(decision)
    expect((await quotas.check(acme, { api: 0 })).statuses).toMatchObject([{ used: 0, credits: 5 }])
  })

  test('steady traffic is not all charged at the last moment of the outage', async (t) => {
    const clock = movableClock('2030-05-01T12:00:00Z')
    const { quotas, proxy, state } = await startScene(t, {
      clock,
      quotas: {
        api: { mode: 'sliding-log', window: '3 seconds', limit: 60 },
        bucket: { mode: 'token-bucket', limit: { rate: 20, burst: 50 } },
      },
    })
    proxy.cut()
    for (let call = 0; call < 120; call++, clock.time += 100) {
      await quotas.attempt(acme, { api: 1, bucket: 1 })
    }
    proxy.heal()
    // With no outage they would be 29 and 0. Charges move by a part of the window at the most.
    const [[log], [bucket]] = [await state(acme, 'api'), await state(acme, 'bucket')]
    expect(log).toBeGreaterThanOrEqual(29)
    expect(log).toBeLessThanOrEqual(38)
    expect(bucket).toBeLessThanOrEqual(8)
  })

  test('a store that is slower than a window does not keep a call waiting', async (t) => {
    const { quotas, proxy, degraded } = await startScene(t, {
      quotas: { ...QUOTAS, second: { mode: 'fixed-window', window: 'second', limit: 5 } },
      resilience: { timeout: 10_000 },
    })
    proxy.delay(1050)
    expect(await quotas.consume(acme, 'second')).toBe(0)
    expect(degraded()).toHaveLength(1)
  })

  test('work is recorded though Redis has lost its lease', async (t) => {
    const { quotas, redis, state } = await startScene(t)
    await quotas.withReservation(acme, { api: 7 }, () => redis.call('flushall'))
    expect(await state(acme, 'api')).toEqual([7, 0])
  })

  test('a grant that got 503 and ran is announced', async (t) => {
    const { quotas, proxy, settled, events } = await startScene(t)
    proxy.stall('replies')
    await expect(quotas.grant(acme, 'api', 5, { id: 1 })).rejects.toMatchObject({ status: 503 })
    proxy.heal()
    await settled()
    expect(await quotas.grant(acme, 'api', 5, { id: 1 })).toBe(false)
    expect(events.filter((event) => 'action' in event)).toMatchObject([
      { action: 'grant', value: 5 },
    ])
  })

  test('logs what a shutdown cannot save, so that it can be entered again', async (t) => {
    const clock = movableClock('2030-05-01T12:00:00Z')
    const { quotas, proxy, components, logs } = await startScene(t, { clock })
    const reservation = await quotas.reserve(acme, { api: 1 })
    const decision = await quotas.attempt(acme, { bulk: 9 })
    proxy.blackHole()
    await quotas.consume(acme, 'api', 1)
    await quotas.consume({ id: 7 }, 'perUser', 2, { subjects: { user: 'ann' } })
    await reservation.commit({ api: 5 })
    await quotas.refund(decision)
    await components.close()
    await quotas.consume(acme, 'api', 6)
    await eventually(() => logs.length === 4)

    const line = { tenantId: 'acme', quota: 'api', at: '2030-05-01T12:00:00.000Z' }
    expect(logs.slice(1).map(({ message, fields }) => [message, fields.usage])).toEqual([
      [
        'Quota usage was not recorded: the app shut down',
        [
          { ...line, tenantId: '7', quota: 'perUser', subject: 'ann', amount: 2 },
          { ...line, amount: 5 },
          { ...line, quota: 'bulk', amount: -9 },
        ],
      ],
      [expect.stringContaining('may or may not'), [{ ...line, amount: 1 }]],
      [expect.stringContaining('the app shut down'), [{ ...line, amount: 6 }]],
    ])
  })
})

describe.skipIf(!has('redis-server'))('a large outage buffer', () => {
  test('is charged once, with no call waiting behind it, though the replay is cut', async (t) => {
    const clock = movableClock('2030-05-01T00:00:00Z')
    const { quotas, proxy, state, degraded, recovered } = await startScene(t, { clock })
    const tenants = Array.from({ length: 1000 }, (_, id) => ({ id }))
    proxy.cut()
    for (let hour = 0; hour < 45; hour++, clock.time += 60 * MINUTE) {
      await Promise.all(tenants.map((tenant) => quotas.consume(tenant, 'api')))
    }
    proxy.heal()
    await proxy.dropNextReply(/:api:/)
    expect(await quotas.attempt(acme, { api: 1 })).toMatchObject({ degraded: true })
    expect(degraded().at(-1)!.errorCode).toBe('EAGAIN')
    proxy.stall('replies')
    await sleep(1000)
    proxy.heal()

    expect(await state(acme, 'api')).toEqual([1, 0])
    const usage = await Promise.all(tenants.map((tenant) => quotas.getUsage(tenant, 'api')))
    expect(new Set(usage)).toEqual(new Set([45]))
    expect(recovered()).toMatchObject([{ replayed: 45_001, amount: 45_001 }])
  })

  test('drops no keyed call for room', async (t) => {
    const { quotas, proxy, state, lost, recovered } = await startScene(t)
    proxy.cut()
    await Promise.all(
      Array.from({ length: 55_000 }, (_, idempotencyKey) =>
        quotas.track(acme, 'bulk', 2, { idempotencyKey })
      )
    )
    proxy.heal()
    expect([await state(acme, 'bulk'), lost()]).toEqual([[110_000, 0], []])
    expect(recovered()).toMatchObject([{ replayed: 55_000, amount: 110_000, dropped: 0 }])
  })

  test('drops no billable usage for a flood of addresses', async (t) => {
    const perIp = { mode: 'fixed-window', window: 'minute', limit: 5, per: 'ip', tenantless: true }
    const { quotas, proxy, settled, lost } = await startScene(t, {
      quotas: { ...QUOTAS, perIp },
      subjects: { user: () => null, ip: () => null },
    })
    const tenants = Array.from({ length: 1000 }, (_, id) => ({ id }))
    proxy.cut()
    await Promise.all(tenants.map((tenant) => quotas.track(tenant, 'bulk', 1000)))
    for (let block = 0; block < 130; block++) {
      const ip = (id: number) => `10.${block}.${id >> 8}.${id % 256}`
      await Promise.all(
        tenants.map(({ id }) => quotas.attempt(null, { perIp: 1 }, { subjects: { ip: ip(id) } }))
      )
    }
    proxy.heal()
    await settled()
    const usage = await Promise.all(tenants.map((tenant) => quotas.getUsage(tenant, 'bulk')))
    expect([new Set(usage), lost()]).toEqual([new Set([1000]), []])
  })
})
