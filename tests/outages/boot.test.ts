import { expect, test, vi } from 'vitest'
import { createHarness } from '../../src/testing/harness.js'
import { eventually } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { acme } from './scene.js'

onStores(['redis', 'cluster', 'postgres', 'mysql', 'sqlite'], (backend) => {
  test('a process that has never reached the store recovers', async (t) => {
    const store = await backend.create()
    const { quotas, components } = createHarness(store, {
      plans: { defaultPlan: 'free', definitions: { free: { limits: { api: 10 } } } },
    })
    t.onTestFinished(() => components.close())
    const apply = vi.spyOn(store, 'apply').mockRejectedValue(new Error('connect ECONNREFUSED'))
    expect(await quotas.consume(acme, 'api', 4)).toBe(0)
    apply.mockRestore()
    expect(await eventually(() => quotas.getUsage(acme, 'api'))).toBe(4)
  })
})
