import { describe, expect, test } from 'vitest'
import { DependencyRecovered } from '../../src/core/events.js'
import { watchRequests } from '../helpers/request_context.js'
import { eventually } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { proxyTo, start } from '../ledger/scenes.js'
import { newTenant, through } from '../ledger/setup.js'

test('a fake that is made in a request does not keep its context', async () => {
  const { quotas } = await start({})
  const { inRequest, lasting } = watchRequests()
  using fake = inRequest(() => quotas.fake())
  await inRequest(() => quotas.consume({ id: 1 }, 'calls'))
  fake.assertCharged({ id: 1 }, 'calls')
  expect(lasting()).toEqual([])
})

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  test('the timers and sockets that a first request starts do not keep its context', async () => {
    const { config } = backend.server
    const [{ inRequest, lasting }, tenant] = [watchRequests(), newTenant()]
    const { quotas, recorded } = await inRequest(() => start({ store: config, sql: config }))
    await inRequest(async () => {
      await Promise.all([quotas.consume(tenant, 'calls'), quotas.consume(newTenant(), 'calls')])
      await quotas.grant(tenant, 'calls', 5, { id: 'pack' })
      expect(await recorded(tenant)).toBe(1)
    })
    expect(lasting()).toEqual([])
  })

  describe.skipIf(backend.name === 'sqlite')('in an outage', () => {
    test('nor do the probes, a deferred refund or the new connections', async () => {
      const [proxy, tenant] = [await proxyTo(backend.server.port), newTenant()]
      const store = through(proxy, backend.server.config)
      const resilience = { timeout: 1000 }
      const [one, other] = [await start({ store, resilience }), await start({ store, resilience })]
      const { inRequest, lasting } = watchRequests()

      proxy.cut()
      const { id } = await inRequest(() => other.quotas.attempt(tenant, { calls: 2 }))
      await inRequest(() => one.quotas.refund(id!))
      expect(one.components.outageLog.deferredRefunds.size).toBe(1)
      proxy.heal()
      await eventually(() => other.events.some((event) => event instanceof DependencyRecovered))
      await eventually(() => one.components.outageLog.size === 0)
      expect(await inRequest(() => one.quotas.getUsage(tenant, 'calls'))).toBe(0)
      expect(lasting()).toEqual([])
    })
  })
})
