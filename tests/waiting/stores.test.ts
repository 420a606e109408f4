import { expect, test } from 'vitest'
import { onStores } from '../helpers/stores.js'
import { LONG, REFUSED, newTenant, start } from './scene.js'

onStores(['memory', 'redis', 'cluster', 'postgres', 'sqlite'], (backend) => {
  const setUp = async (plans?: object) => ({
    ...start(await backend.create(Date.now), plans),
    tenant: newTenant(),
  })

  test('waiters take a slot in order of arrival, though their plans load in another', async () => {
    let delay = 40
    const getPlan = () =>
      new Promise((done) => setTimeout(done, (delay = Math.max(0, delay - 4)), 'free'))
    const { quotas, tenant, refusals } = await setUp({ getPlan })
    const order: number[] = []
    const numbers = [...Array(10).keys()]
    await Promise.all(
      numbers.map((n) => quotas.withReservation(tenant, { jobs: 1 }, () => order.push(n), LONG))
    )
    expect(order).toEqual(numbers)
    expect(refusals()).toEqual([])
  })

  test('consume waits for a bucket to refill', async () => {
    const { quotas, tenant, refusals } = await setUp()
    const order: number[] = []
    await Promise.all(
      [0, 1, 2, 3].map((n) => quotas.consume(tenant, 'brisk', 1, LONG).then(() => order.push(n)))
    )
    expect(order).toEqual([0, 1, 2, 3])
    expect(refusals()).toEqual([])
  })

  test('only the final refusal is reported, and starts a block', async () => {
    const { quotas, tenant, refusals, attempts } = await setUp()
    const first = await quotas.reserve(tenant, { guarded: 1 })
    const waiting = quotas.reserve(tenant, { guarded: 1 }, LONG)
    await attempts(2)
    await first.release()
    const second = await waiting
    expect(refusals()).toEqual([])

    await expect(quotas.reserve(tenant, { guarded: 1 }, { wait: 300 })).rejects.toMatchObject(
      REFUSED
    )
    expect(refusals()).toHaveLength(1)
    await second.release()
    await expect(quotas.reserve(tenant, { guarded: 1 }, LONG)).rejects.toMatchObject({
      decision: { retryAfter: expect.toSatisfy((seconds: number) => seconds > 3000) },
    })
  })

  test('a call that cannot fit in time throws at once, also from behind another', async () => {
    const { quotas, tenant, attempts } = await setUp()
    await quotas.consume(tenant, 'tokens', 10)
    await expect(quotas.consume(tenant, 'tokens', 1, LONG)).rejects.toMatchObject(REFUSED)

    const stop = new AbortController()
    const ahead = quotas.consume(tenant, 'tokens', 5, { wait: '2 hours', signal: stop.signal })
    await attempts(2)
    for (const [amount, wait] of [
      [1, '30 minutes'],
      [7, '30 minutes'],
      [11, '1 year'],
    ]) {
      await expect(quotas.consume(tenant, 'tokens', amount, { wait })).rejects.toMatchObject(
        REFUSED
      )
    }
    stop.abort('enough')
    await expect(ahead).rejects.toBe('enough')
  })

  test('a hold is waited for, though its lease outlasts the wait', async () => {
    const { quotas, tenant, attempts } = await setUp()
    const held = await quotas.reserve(tenant, { tokens: 10 }, { lease: '30 minutes' })
    const waiting = quotas.consume(tenant, 'tokens', 6, LONG)
    await attempts(2)
    await held.commit({ tokens: 4 })
    expect(await waiting).toBe(10)
  })

  test('a big waiter holds up a small one until it leaves', async () => {
    const { quotas, tenant, attempts } = await setUp()
    await quotas.reserve(tenant, { workers: 3 })
    const stop = new AbortController()
    const ended: string[] = []
    const big = quotas.reserve(tenant, { workers: 4 }, { ...LONG, signal: stop.signal })
    const small = quotas.reserve(tenant, { workers: 1 }, LONG).then(() => ended.push('small'))
    await attempts(2)
    expect(ended).toEqual([])
    stop.abort()
    await Promise.all([small, expect(big).rejects.toMatchObject({ name: 'AbortError' })])

    const late = quotas.reserve(tenant, { workers: 4 }, { wait: 100 })
    const next = quotas.reserve(tenant, { workers: 1 }, LONG)
    await Promise.all([next, expect(late).rejects.toMatchObject(REFUSED)])
  })

  test('a line holds up no other tenant, nor a subject that shares another quota', async () => {
    const { quotas, tenant } = await setUp()
    const reserve = (who: object, user: string) =>
      quotas.reserve(who, { workers: 1, perUser: 1 }, { ...LONG, subjects: { user } })
    const first = await reserve(tenant, 'ann')
    const waiting = reserve(tenant, 'ann')
    await reserve(tenant, 'bob')
    await quotas.reserve(tenant, { workers: 1 }, LONG)
    await reserve(newTenant(), 'ann')
    await first.release()
    await waiting
  })

  test('a replay does not wait in line, and a keyed waiter is charged once', async () => {
    const { quotas, tenant, attempts } = await setUp()
    const consume = (idempotencyKey: string) =>
      quotas.consume(tenant, 'tokens', 2, { ...LONG, idempotencyKey })
    await consume('old')
    const held = await quotas.reserve(tenant, { tokens: 5 })
    const big = quotas.consume(tenant, 'tokens', 4, LONG)
    const twins = [consume('new'), consume('new')]
    expect(await consume('old')).toBe(2)
    await attempts(1)
    expect(await quotas.getUsage(tenant, 'tokens')).toBe(2)
    await held.release()
    expect(await Promise.all([big, ...twins])).toEqual([6, 8, 8])
  })

  test.each(['consume', 'reserve'])(
    'an abort during an attempt of %s leaves nothing',
    async (method) => {
      const stop = new AbortController()
      const { quotas, tenant } = await setUp({ getPlan: () => (stop.abort('gone'), 'free') })
      const call = (more: object) => {
        const options = { ...LONG, idempotencyKey: 'job', ...more }
        return method === 'consume'
          ? quotas.consume(tenant, 'tokens', 3, options)
          : quotas.reserve(tenant, { tokens: 3 }, options)
      }
      const remaining = async () =>
        (await quotas.check(tenant, { tokens: 0 })).statuses[0].remaining
      await expect(call({ signal: stop.signal })).rejects.toBe('gone')
      expect(await remaining()).toBe(10)
      await call({})
      expect(await remaining()).toBe(7)
    }
  )

  test('a thousand waiters poll as one, and all get their turn', async () => {
    const { quotas, tenant, charges, attempts } = await setUp()
    const held = await quotas.reserve(tenant, { bulk: 100_000 })
    const startedAt = Date.now()
    const all = Array.from({ length: 1000 }, () => quotas.consume(tenant, 'bulk', 1, LONG))
    await attempts(3)
    expect(charges.length).toBeLessThan(5 + (Date.now() - startedAt) / 100)

    await held.release()
    const before = charges.length
    expect(new Set(await Promise.all(all)).size).toBe(1000)
    expect(charges.length - before).toBeLessThan(1005)
  })
})

onStores(['redis'], (backend) => {
  test('a slot that another service frees is taken, and two lines never share it', async () => {
    const services = [start(await backend.create()), start(await backend.create())]
    const tenant = newTenant()
    const held = await services[0].quotas.reserve(tenant, { jobs: 1 })
    const waiting = services[1].quotas.reserve(tenant, { jobs: 1 }, LONG)
    await services[1].attempts(1)
    await held.release()
    await (await waiting).release()

    const seen: number[] = []
    let running = 0
    const work = async () => {
      seen.push(++running)
      await new Promise((done) => setTimeout(done, 5))
      running--
    }
    await Promise.all(
      Array.from({ length: 20 }, (_, n) =>
        services[n % 2].quotas.withReservation(tenant, { jobs: 1 }, work, LONG)
      )
    )
    expect(seen).toEqual(Array(20).fill(1))
  })
})
