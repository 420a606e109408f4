import { expect, onTestFinished, test } from 'vitest'
import { watchRequests } from '../helpers/request_context.js'
import { has, startRedis } from '../helpers/servers.js'
import { start } from '../ledger/scenes.js'
import { newTenant } from '../ledger/setup.js'

test.skipIf(!has('redis-server')).each(['consume', 'diagnose'])(
  'a Redis connection that %s opens in a request does not keep its context',
  async (method) => {
    const redis = await startRedis()
    onTestFinished(() => redis.stop())
    const { quotas, store } = await start({ store: redis.config })
    const { inRequest, lasting } = watchRequests()
    await inRequest(() =>
      method === 'consume' ? quotas.consume(newTenant(), 'calls') : store.diagnose()
    )
    expect(lasting()).toEqual([])
  }
)

test('nor does the timer that renews a lease', async () => {
  const { quotas } = await start({})
  const { inRequest, lasting } = watchRequests()
  await inRequest(async () => {
    const reservation = await quotas.reserve(newTenant(), { calls: 1 })
    reservation.keepAlive()()
  })
  expect(lasting()).toEqual([])
})
