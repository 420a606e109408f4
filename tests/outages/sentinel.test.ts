import { describe, expect, test } from 'vitest'
import { startProxy } from '../helpers/proxy.js'
import { startSentinel } from '../helpers/sentinel.js'
import { eventually, has } from '../helpers/servers.js'
import { acme, startService, stopping, timeOf } from './scene.js'

async function startScene(t: any) {
  const servers = await stopping(t, startSentinel())
  const service = await startService(t, servers.config)
  await service.quotas.consume(acme, 'api', 5)
  await eventually(async () => (await servers.replica.call('keys', '*:api:*')).length === 1)
  return { ...servers, ...service }
}

describe.skipIf(!has('redis-server')).concurrent('Sentinel', () => {
  test.for(['SIGKILL', 'SIGSTOP'] as const)(
    'the replica takes over after %s',
    async (signal, t) => {
      const { master, promoted, quotas, state, settled } = await startScene(t)
      master.child.kill(signal)
      expect(await quotas.attempt(acme, { api: 2 })).toMatchObject({ degraded: true })
      await promoted()
      expect(await timeOf(settled)).toBeLessThan(2000)
      expect(await state(acme, 'api')).toEqual([7, 0])
    }
  )

  test('what the replica had not been sent is charged again, with no ledger', async (t) => {
    const { master, replica, quotas, state, events } = await startScene(t)
    await replica.call('config', 'set', 'masteruser', 'nobody', 'masterauth', 'unknown')
    await master.call('client', 'kill', 'type', 'replica')
    expect(await quotas.consume(acme, 'api', 30)).toBe(35)
    await master.kill()
    await quotas.consume(acme, 'api', 2)
    expect(await state(acme, 'api')).toEqual([37, 0])
    expect(events.filter((event) => 'cause' in event)).toMatchObject([{ cause: 'lost', calls: 1 }])
  })

  test('calls leave an old master that is still up', async (t) => {
    const { master, replica, switchOver, promoted, quotas } = await startScene(t)
    // Sentinel would close its clients in the end, but only once it has made it a replica.
    await master.call('acl', 'setuser', 'default', '-client|kill', '-replicaof', '-slaveof')
    await switchOver()
    await promoted()
    await eventually(async () => {
      await quotas.track(acme, 'bulk')
      return (await replica.call('keys', '*:bulk:*')).length === 1
    })
  })

  test('a silent sentinel is passed over', async (t) => {
    const { config } = await stopping(t, startSentinel())
    const silent = await stopping(t, startProxy(config.sentinels[0].port))
    silent.blackHole()
    const sentinels = [silent.config, ...config.sentinels]
    const { quotas, state } = await startService(t, { ...config, sentinels })
    await quotas.consume(acme, 'api', 2)
    expect(await state(acme, 'api')).toEqual([2, 0])
  })
})
