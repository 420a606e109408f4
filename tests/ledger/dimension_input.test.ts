import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { formatExport } from '../../src/ledger/export_formats.js'
import { has, startCluster, startRedis } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { by, scene } from './dimensions_scene.js'
import { proxyTo } from './scenes.js'

onStores(['sqlite'], (backend) => {
  test('bad names and values are errors, and charge nothing', async () => {
    const { quotas, tenant, history, exported } = await scene(undefined, backend.server.config)
    const charge = (dimensions: any) => quotas.consume(tenant, 'ai', 1, { dimensions })
    await expect(charge({ modle: 'a' })).rejects.toThrow(`Unknown dimension 'modle'`)
    await expect(charge(['a'])).rejects.toThrow('must be an object')
    for (const model of ['a'.repeat(257), {}, Number.NaN])
      await expect(charge({ model })).rejects.toMatchObject({ code: 'E_INVALID_DIMENSION' })
    await expect(quotas.setUsage(tenant, 'calls', 1, by('a'))).rejects.toThrow('Unknown dimension')
    expect(await history({})).toEqual([])

    await expect(history({ groupBy: 'model' })).rejects.toThrow('must be a list')
    await expect(history({ groupBy: ["model'"] })).rejects.toThrow('has "model", "user"')
    await expect(history({ where: { user: 1 } }, 'burst')).rejects.toThrow('For "burst"')
    await expect(history({ where: 'a' })).rejects.toThrow('must be an object')
    await expect(exported({ groupBy: ['x'] })).rejects.toThrow('Unknown dimension')
    await expect(exported({ quota: 'calls', groupBy: ['model'] })).rejects.toThrow('has none')
  })

  test('a value cannot start a formula or reach a terminal from an export', async () => {
    const { quotas, tenant, setTime } = await scene(undefined, backend.server.config)
    const model = '=1;=2,@3\n\u001b[2J\u009b\u202e'
    await quotas.track(tenant, 'ai', 3, by(model))
    setTime('2031-02-02')
    const rows = () => quotas.exportUsage({ tenantId: tenant.id, groupBy: ['model'] })
    const [head, line] = (await text(formatExport(rows(), 'csv', true))).split('\n')
    const json = await text(formatExport(rows(), 'jsonl'))
    const breakdown = [{ dimensions: { model }, usage: 3 }]
    expect(head).toMatch(/,credits,peak,breakdown$/)
    expect(JSON.parse(/,"(\[.*)"$/.exec(line)![1].replaceAll('""', '"'))).toEqual(breakdown)
    expect(JSON.parse(json).breakdown).toEqual(breakdown)
    expect(line).not.toMatch(/;=|,@/)
    expect(line + json.trim()).toMatch(/^[ -~]+$/)
  })

  test.skipIf(!has('redis-server'))(
    'a cluster keeps them through both steps of a charge',
    async () => {
      const cluster = await startCluster()
      onTestFinished(async () => void (await cluster.stop()))
      const everyone = { mode: 'fixed-window', window: 'day', per: 'global', limit: 100 }
      const { quotas, tenant, models, peaks, setTime } = await scene(
        cluster.config,
        backend.server.config,
        {
          quotas: { ai: { mode: 'billing-period', limit: 100, dimensions: ['model'] }, everyone },
        }
      )
      await quotas.attempt(tenant, { ai: 1, everyone: 1, seats: 3 }, by('{a}'))
      await quotas.refund((await quotas.attempt(tenant, { ai: 2, everyone: 1 }, by('b'))).id!)
      await (
        await quotas.reserve(tenant, { ai: 9, everyone: 1 }, by('b'))
      ).commit({ ai: 4 }, by('c'))
      await quotas.track(tenant, 'ai', 8, by('d', { at: '2031-01-02' }))
      expect(await models()).toEqual({ '{a}': 1, 'c': 4, 'd': 8 })
      setTime('2031-01-16T01:00Z')
      expect(await peaks()).toEqual([['15T00', 3, 3]])
    }
  )

  test.skipIf(!has('redis-server'))(
    'usage in an outage keeps its dimensions and time',
    async () => {
      const redis = await startRedis()
      onTestFinished(async () => void (await redis.stop()))
      const proxy = await proxyTo(redis.config.port)
      const store = { ...redis.config, port: proxy.port }
      const { quotas, tenant, models } = await scene(store, backend.server.config, {
        resilience: { timeout: 1000 },
      })
      await quotas.track(tenant, 'ai', 1, by('a'))
      proxy.cut()
      const decision = await quotas.attempt(tenant, { ai: 2 }, by('a'))
      expect(decision.degraded).toBe(true)
      await quotas.track(tenant, 'ai', 4, by('b'))
      await quotas.track(tenant, 'ai', 8)
      await quotas.track(tenant, 'ai', 16, by('c', { at: '2030-12-20' }))
      await quotas.refund((await quotas.attempt(tenant, { ai: 32 }, by('d'))).id!)
      proxy.heal()
      const settled = { timeout: 20_000 }
      await expect.poll(() => models({ to: '2031-01-01' }), settled).toEqual({ c: 16 })
      await expect
        .poll(() => models({ from: '2031-01-01' }), settled)
        .toEqual({ a: 3, b: 4, null: 8 })
    }
  )
})
