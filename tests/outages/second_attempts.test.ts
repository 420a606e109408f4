import { describe, expect, test, type TestContext } from 'vitest'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { behindProxy, sharingSpool } from './behind_proxy.js'
import { UNAVAILABLE, acme, stopping } from './scene.js'

describe.skipIf(!has('redis-server'))('pending usage that is handled twice', () => {
  test.for([
    { first: 'owner', charges: 0 },
    { first: 'adopter', charges: 0 },
    { first: 'owner', charges: 1 },
    { first: 'adopter', charges: 1 },
  ])(
    'a lost 503 is undone only if it is redone: the $first is back first, $charges lost before it',
    async ({ first, charges }, t) => {
      const redis = await stopping(t, startRedis())
      const { owner, adopter } = await sharingSpool(t, redis.port)
      await adopter.quotas.consume(acme, 'api', 50)
      await owner.quotas.getUsage(acme, 'api')
      await redis.call('save')
      if (charges) await owner.quotas.consume(acme, 'api', charges)

      owner.proxy.stall('replies')
      await expect(owner.quotas.consume(acme, 'api', 7)).rejects.toMatchObject(UNAVAILABLE)
      expect(await adopter.quotas.getUsage(acme, 'api')).toBe(57 + charges)
      await owner.components.outageLog.save()
      await adopter.components.outageLog.adoption.runAnew()
      expect(await adopter.quotas.getUsage(acme, 'api')).toBe(50 + charges)

      const inOrder = first === 'owner' ? [owner, adopter] : [adopter, owner]
      for (const { proxy } of inOrder) proxy.cut()
      await redis.kill()
      await redis.start()
      for (const app of inOrder) {
        app.proxy.heal()
        await app.state(acme, 'api')
      }
      await eventually(() => adopter.components.client.store.retention!(0).check())
      expect(await adopter.state(acme, 'api')).toEqual([50 + charges, 0])
    }
  )

  test('a 503 is not undone if Redis loses it just before that', async (t) => {
    const redis = await stopping(t, startRedis())
    const { owner, adopter } = await sharingSpool(t, redis.port)
    await adopter.quotas.consume(acme, 'api', 50)
    await redis.call('save')
    await owner.quotas.consume(acme, 'api', 1)
    // As if a third process had taken the owner's earlier batches from the spool.
    owner.components.client.store.retention!(0).export = () => []
    owner.proxy.stall('replies')
    await expect(owner.quotas.consume(acme, 'api', 7)).rejects.toMatchObject(UNAVAILABLE)
    owner.proxy.cut()

    const { client, outageLog } = adopter.components
    const send = client.send.bind(client)
    client.send = async (operation, ...rest) => {
      if (operation.type === 'settle') {
        client.send = send
        await redis.kill()
        await redis.start()
        await adopter.state(acme, 'api')
      }
      return send(operation, ...rest)
    }
    await owner.components.outageLog.save()
    await outageLog.adoption.runAnew()
    expect(client.send).toBe(send)

    owner.proxy.heal()
    await owner.settled()
    expect(await adopter.state(acme, 'api')).toEqual([51, 0])
  })

  test('a 503 for past usage is undone in the period of that usage', async (t) => {
    const redis = await stopping(t, startRedis())
    const quotas = { api: { mode: 'fixed-window', window: 'day', limit: 100 } }
    const app = await behindProxy(t, redis.port, { policy: 'fail-closed', quotas })
    await app.quotas.consume(acme, 'api', 50)
    app.proxy.stall('replies')
    const at = new Date(Date.now() - 2 * 86_400_000)
    await expect(app.quotas.track(acme, 'api', 7, { at })).rejects.toMatchObject(UNAVAILABLE)
    app.proxy.heal()
    await app.settled()
    expect(await app.state(acme, 'api')).toEqual([50, 0])
  })

  describe('a replay whose first call got a 503', () => {
    const keyed = { idempotencyKey: 'job' }

    /** Redis has a dump from before the first call, or from between it and the replay. */
    async function replayed(t: TestContext, dump: 'before' | 'between') {
      const redis = await stopping(t, startRedis())
      const first = await behindProxy(t, redis.port, { policy: 'fail-closed' })
      const second = await behindProxy(t, redis.port, { policy: 'fail-closed' })
      await first.quotas.consume(acme, 'api', 50)
      await redis.call('save')

      first.proxy.stall('replies')
      await expect(first.quotas.consume(acme, 'api', 7, keyed)).rejects.toMatchObject(UNAVAILABLE)
      if (dump === 'between') await redis.call('save')
      const decision = await second.quotas.attempt(acme, { api: 7 }, keyed)
      expect(decision).toMatchObject({ allowed: true, replayed: true })

      async function restart(order: string[]) {
        const apps = order.map((name) => ({ first, second })[name]!)
        for (const { proxy } of apps) proxy.cut()
        await redis.kill()
        await redis.start()
        for (const app of apps) {
          app.proxy.heal()
          await app.settled()
          await app.state(acme, 'api')
        }
      }
      return { second, decision, restart }
    }

    const CASES = (['before', 'between'] as const).flatMap((dump) => [
      { dump, order: ['first', 'second'] },
      { dump, order: ['second', 'first'] },
    ])

    test.for(CASES)('counts once, and can be refunded: $dump, $order', async (one, t) => {
      const { second, decision, restart } = await replayed(t, one.dump)
      await restart(one.order)
      expect(await second.state(acme, 'api')).toEqual([57, 0])
      expect(await second.quotas.consume(acme, 'api', 7, keyed)).toBe(57)
      expect(await second.quotas.refund(decision.id)).toBe(true)
      expect(await second.state(acme, 'api')).toEqual([50, 0])
    })

    test.for(CASES)('stays refunded: $dump, $order', async (one, t) => {
      const { second, decision, restart } = await replayed(t, one.dump)
      expect(await second.quotas.refund(decision.id)).toBe(true)
      await restart(one.order)
      expect(await second.state(acme, 'api')).toEqual([50, 0])
    })
  })

  test('a lost replay does not bring back a charge that its owner has refunded', async (t) => {
    const redis = await stopping(t, startRedis())
    const [owner, other] = [await behindProxy(t, redis.port), await behindProxy(t, redis.port)]
    const keyed = { idempotencyKey: 'job' }
    await owner.quotas.consume(acme, 'api', 50)
    await redis.call('save')
    const { id } = await owner.quotas.attempt(acme, { api: 7 }, keyed)
    await other.quotas.consume(acme, 'api', 7, keyed)
    await owner.quotas.refund(id)

    other.proxy.cut()
    await redis.kill()
    await redis.start()
    expect(await owner.state(acme, 'api')).toEqual([50, 0])
    other.proxy.heal()
    expect(await other.state(acme, 'api')).toEqual([50, 0])
  })

  test('a lost refund from before the first grant is redone after credits were spent', async (t) => {
    const redis = await stopping(t, startRedis())
    const [early, late] = [await behindProxy(t, redis.port), await behindProxy(t, redis.port)]
    const limit = await early.quotas.getLimit(acme, 'api')
    await early.quotas.consume(acme, 'api', limit - 5)
    await redis.call('save')
    await early.quotas.refund(await early.quotas.attempt(acme, { api: 5 }))
    await late.quotas.grant(acme, 'api', 20, { id: 'pack' })
    await late.quotas.consume(acme, 'api', 15)

    early.proxy.cut()
    await redis.kill()
    await redis.start()
    await late.state(acme, 'api')
    early.proxy.heal()
    await early.state(acme, 'api')
    const { statuses } = await early.quotas.snapshot(acme)
    expect(statuses.find(({ quota }) => quota === 'api')).toMatchObject({
      used: limit + 10,
      credits: 10,
      overage: 0,
    })
  })

  test('is reported once if the store goes away while it is sent', async (t) => {
    const redis = await stopping(t, startRedis())
    const { proxy, quotas, components, settled, recovered } = await behindProxy(t, redis.port)
    const { client } = components
    await quotas.consume(acme, 'api')
    proxy.cut()
    await Promise.all(Array.from({ length: 300 }, (_, id) => quotas.consume({ id }, 'api')))

    const apply = client.store.apply.bind(client.store)
    const interrupted = new Promise<void>((resolve) => {
      client.store.apply = async (batch) => {
        const result = await apply(batch)
        if (batch.operations.length < client.store.batchSize) return result
        client.store.apply = apply
        proxy.cut()
        resolve()
        return result
      }
    })
    proxy.heal()
    await interrupted
    await eventually(() => !!client.breaker(0).failure)
    proxy.heal()
    await settled()
    expect(recovered()).toMatchObject([{ amount: 300 }])
  })
})
