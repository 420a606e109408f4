import { describe, expect, test } from 'vitest'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { behindProxy, sharingSpool } from './behind_proxy.js'
import { UNAVAILABLE, acme, stopping } from './scene.js'

const keyed = { idempotencyKey: 'job' }
const ORDERS = [
  ['owner', 'retrier', 'adopter'],
  ['owner', 'adopter', 'retrier'],
  ['retrier', 'owner', 'adopter'],
  ['retrier', 'adopter', 'owner'],
  ['adopter', 'owner', 'retrier'],
  ['adopter', 'retrier', 'owner'],
] as const
const CASES = ['unanswered', 'refunded'].flatMap((first) =>
  ['served', 'refunded', 'unanswered'].flatMap((retry) =>
    ORDERS.map((order) => ({ first, retry, order }))
  )
)

describe.skipIf(!has('redis-server'))('Redis loses a call, its undoing and its retry', () => {
  test.for(CASES)('$first, then $retry: they return as $order', async (one, t) => {
    const redis = await stopping(t, startRedis())
    const { owner, adopter } = await sharingSpool(t, redis.port)
    const retrier = await behindProxy(t, redis.port, { policy: 'fail-closed' })
    const apps = { owner, adopter, retrier }
    await adopter.quotas.consume(acme, 'api', 50)
    for (const { quotas } of [owner, retrier]) await quotas.getUsage(acme, 'api')
    await redis.call('save')

    if (one.first === 'refunded') {
      await owner.quotas.refund(await owner.quotas.attempt(acme, { api: 7 }, keyed))
    } else {
      owner.proxy.stall('replies')
      await expect(owner.quotas.consume(acme, 'api', 7, keyed)).rejects.toMatchObject(UNAVAILABLE)
      await owner.components.outageLog.save()
      await adopter.components.outageLog.adoption.runAnew()
    }
    expect(await adopter.quotas.getUsage(acme, 'api')).toBe(50)

    if (one.retry === 'unanswered') retrier.proxy.stall('replies')
    const retry = retrier.quotas.attempt(acme, { api: 7 }, keyed)
    if (one.retry === 'unanswered') await expect(retry).rejects.toMatchObject(UNAVAILABLE)
    else if (one.retry === 'refunded') await retrier.quotas.refund(await retry)
    else await retry

    for (const name of one.order) apps[name].proxy.cut()
    await redis.kill()
    await redis.start()
    for (const name of one.order) {
      apps[name].proxy.heal()
      await apps[name].state(acme, 'api')
    }
    for (const app of Object.values(apps))
      await eventually(() => app.components.client.store.retention!(0).check())
    expect(await adopter.state(acme, 'api')).toEqual([one.retry === 'served' ? 57 : 50, 0])
  })
})
