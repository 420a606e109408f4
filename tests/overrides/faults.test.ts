import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { QuotaAdjusted } from '../../src/core/events.js'
import { migrate } from '../helpers/migrate.js'
import { eventually, has, startCluster, startRedis, startSqlite } from '../helpers/servers.js'
import { proxyTo } from '../ledger/scenes.js'
import { UNAVAILABLE, newTenant } from '../ledger/setup.js'
import { newPrefix, startApp, watchRecords } from './scene.js'

async function startLedger() {
  const server = await startSqlite()
  await migrate(server.config)
  onTestFinished(() => server.stop())
  return server.config
}

describe.runIf(has('redis-server'))('overrides on Redis', () => {
  let redis: Awaited<ReturnType<typeof startRedis>>
  beforeAll(async () => void (redis = await startRedis()))
  afterAll(() => redis.stop())
  const tenant = newTenant()

  test('a call that has looked up its limits keeps them while the replica is reloaded', async () => {
    const { quotas, components } = await startApp({ store: redis.config, sql: await startLedger() })
    const [own, quota] = [newTenant(), components.plans.quota('calls')]
    await quotas.override(own, 'calls', 7)
    const entitlement = await components.resolver.resolve(own, [{ quota }])
    await quotas.overrides(own)
    expect(components.resolver.allowance(entitlement, quota).terms.limit).toBe(7)
  })

  test.each(['redis', 'cluster'])('they survive a rebuild of a %s', async (kind) => {
    const server: any = await (kind === 'redis' ? startRedis() : startCluster())
    onTestFinished(() => server.stop())
    const options = { store: server.config, sql: await startLedger() }
    const first = await startApp(options)
    await first.quotas.override(tenant, 'calls', 7)
    await first.quotas.override(tenant, 'seats', 8)
    await first.quotas.removeOverride(tenant, 'seats')
    for (const node of server.nodes ?? [server]) await node.call('flushall')

    const second = await startApp(options)
    expect([await second.limit(tenant), await second.limit(tenant, 'seats')]).toEqual([7, 100])
    await second.quotas.override(tenant, 'calls', 9)
    await eventually(async () => (await first.limit(tenant)) === 9)
  })

  test('with no ledger, the process that set one puts it back after a restart', async () => {
    const server = await startRedis()
    onTestFinished(() => server.stop())
    const first = await startApp({ store: server.config })
    await first.quotas.override(tenant, 'calls', 7)
    await server.kill()
    await server.start()
    await eventually(() => first.quotas.getUsage(tenant, 'calls'))
    expect(await (await startApp({ store: server.config })).limit(tenant)).toBe(7)
  })

  test('one holds in an outage, when none can be changed', async () => {
    const proxy = await proxyTo(redis.port)
    const options = { store: proxy.config, prefix: newPrefix(), resilience: { timeout: 2000 } }
    const { quotas, admits, limit } = await startApp(options)
    await eventually(() => quotas.override(tenant, 'tokens', 5).then(() => true))
    await quotas.consume(tenant, 'tokens', 4)
    proxy.cut()
    await expect(quotas.override(tenant, 'tokens', 50)).rejects.toMatchObject(UNAVAILABLE)
    await expect(quotas.overrides(tenant)).rejects.toMatchObject(UNAVAILABLE)
    expect(await admits(tenant, { tokens: 2 })).toBe(false)
    proxy.heal()
    await eventually(() => quotas.overrides(tenant))
    expect(await limit(tenant, 'tokens')).toBe(5)
  })

  test('a process that starts in an outage reads them from the ledger', async () => {
    const [proxy, sql] = [await proxyTo(redis.port), await startLedger()]
    const options = { sql, prefix: newPrefix() }
    await (await startApp({ ...options, store: redis.config })).quotas.override(tenant, 'calls', 7)
    proxy.cut()
    const late = await startApp({ ...options, store: proxy.config, resilience: { timeout: 2000 } })
    expect(await late.limit(tenant)).toBe(7)
    proxy.heal()
  })

  test('a process that dies right after its commit has made the whole change', async () => {
    const [proxy, sql] = [await proxyTo(redis.port), await startLedger()]
    const options = { sql, prefix: newPrefix() }
    const dying = await startApp({ ...options, store: proxy.config, resilience: { timeout: 2000 } })
    const running = await startApp({ ...options, store: redis.config })
    await running.limit(tenant)
    await eventually(() => dying.quotas.overrides(tenant))
    // The event comes between the write of the head and that of the bucket.
    dying.events.push = (event) => Number(event instanceof QuotaAdjusted && proxy.cut())
    await expect(dying.quotas.override(tenant, 'calls', 7)).rejects.toMatchObject(UNAVAILABLE)
    expect(await redis.call('keys', `${options.prefix}:*}v:*`)).toHaveLength(1)

    await eventually(async () => (await running.limit(tenant)) === 7)
    await running.quotas.override(tenant, 'seats', 1)
    expect(await (await startApp({ ...options, store: redis.config })).limit(tenant)).toBe(7)
    expect(await running.ledger.changes(tenant)).toMatchObject([{ limit: 1 }, { limit: 7 }])
    proxy.heal()
  })

  test('polls read one record, a change one bucket more, and decisions none', async () => {
    const options = { store: redis.config, prefix: newPrefix() }
    const [writer, reader] = [await startApp(options), await startApp(options)]
    const tenants = Array.from({ length: 600 }, () => newTenant())
    await Promise.all(tenants.map((one) => writer.quotas.override(one, 'tokens', 5)))
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] })
    onTestFinished(() => void vi.useRealTimers())
    await reader.limit(tenant)
    const read = watchRecords(reader.store)

    await writer.quotas.override(tenant, 'tokens', 1)
    for (const one of tenants.slice(0, 20))
      expect(await reader.admits(one, { tokens: 6 })).toBe(false)
    expect(read).toEqual([])
    vi.advanceTimersByTime(500)
    await eventually(async () => (await reader.limit(tenant, 'tokens')) === 1)
    expect(read).toEqual(['{8n}v:head', expect.stringMatching(/v:\d+$/)])
  })

  test('a process that was frozen, or has rested, catches up before it decides', async () => {
    const options = { store: redis.config, prefix: newPrefix() }
    const [writer, resting, frozen] = await Promise.all([1, 2, 3].map(() => startApp(options)))
    vi.useFakeTimers({ toFake: ['performance'] })
    onTestFinished(() => void vi.useRealTimers())
    await Promise.all([resting.limit(tenant), frozen.limit(tenant)])
    await resting.components.poller.rest()
    await writer.quotas.override(tenant, 'calls', 7)
    expect(await resting.limit(tenant)).toBe(7)
    vi.advanceTimersByTime(1000)
    expect(await frozen.limit(tenant)).toBe(7)
  })
})
