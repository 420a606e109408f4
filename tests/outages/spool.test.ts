import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, expect, test, type TestContext } from 'vitest'
import { warnOfOtherFolders } from '../../src/service/upkeep.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { startProxy } from '../helpers/proxy.js'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { countRows, ledgerOn, through, withKnex } from '../ledger/setup.js'
import { acme, QUOTAS, stopping } from './scene.js'

const key = { idempotencyKey: 'job-1' }

/** A Redis behind a proxy, and an app's tmp folder. */
async function startScene(t: TestContext, sql?: object) {
  const redis = await stopping(t, startRedis())
  const proxy = await stopping(t, startProxy(redis.port))
  if (sql) await withKnex(sql, (db) => db('quota_backups').del())
  const folder = mkdtempSync(join(tmpdir(), 'quotas-'))
  t.onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  const files = () =>
    readdirSync(folder, { recursive: true, withFileTypes: true }).filter((one) => one.isFile())

  async function startProcess({ ledger = sql, prefix = `p${redis.port}` }: any = {}) {
    const store = await RedisStore.create(proxy.config, { prefix })
    const config: any = {
      plans: { defaultPlan: 'free', definitions: { free: { limits: {} } } },
      quotas: QUOTAS,
      subjects: { user: () => null },
      ledger: ledger && { flushEvery: '1 day' },
    }
    const harness = createHarness(store, config, ledger && ledgerOn(ledger, 2000), folder)
    const { components } = harness
    const kill = () => (components.discard(), components.environment.ledger?.database.close())
    t.onTestFinished(kill)
    const quotas: any = harness.quotas
    return {
      ...harness,
      quotas,
      /** As a kill would, once its last second has been saved. */
      async kill() {
        await components.outageLog.save()
        await kill()
      },
      usage: (quota = 'bulk') => eventually<number>(() => quotas.getUsage(acme, quota)),
    }
  }
  return { redis, proxy, folder, files, startProcess }
}

describe.skipIf(!has('redis-server')).concurrent('pending usage', () => {
  test.for(['shutdown', 'kill'])(
    'is charged once by later processes, after a %s',
    async (end, t) => {
      const { proxy, files, startProcess } = await startScene(t)
      const first = await startProcess()
      const [charged, held] = [
        await first.quotas.attempt(acme, { bulk: 7 }),
        await first.quotas.reserve(acme, { bulk: 9 }),
      ]
      proxy.cut()
      await Promise.all(Array.from({ length: 5000 }, () => first.quotas.track(acme, 'bulk')))
      await first.quotas.track(acme, 'bulk', 20, key)
      await first.quotas.refund(charged)
      await held.commit({ bulk: 4 })
      await (end === 'kill' ? first.kill() : first.components.close())
      expect(first.logs.filter(({ fields }) => fields.usage)).toEqual([])
      expect(first.logs.some(({ fields }) => fields.saved)).toBe(end === 'shutdown')

      proxy.heal()
      const later = await Promise.all([startProcess(), startProcess(), startProcess()])
      await Promise.all(later.map(({ components }) => components.outageLog.adoption.run()))
      await eventually(() => files().length === 0)
      await later[0].quotas.track(acme, 'bulk', 20, key)
      expect(await later[0].usage()).toBe(5024)
    }
  )

  test('is saved without being asked for', async (t) => {
    const { proxy, files, startProcess } = await startScene(t)
    const { quotas } = await startProcess()
    proxy.cut()
    await quotas.track(acme, 'bulk', 3)
    await eventually(() => files().length > 0)
    proxy.heal()
    await eventually(() => files().length === 0)
    expect(await quotas.getUsage(acme, 'bulk')).toBe(3)
  })

  test.for(['replies', 'requests'] as const)(
    'that was in flight is settled by a later process, with %s stalled',
    async (direction, t) => {
      const { proxy, files, startProcess } = await startScene(t)
      const first = await startProcess()
      await first.quotas.consume(acme, 'bulk')
      proxy.stall(direction)
      const calls = [first.quotas.consume(acme, 'bulk', 10), first.quotas.consume(acme, 'login')]
      expect(await Promise.allSettled(calls)).toMatchObject([{ value: 0 }, { status: 'rejected' }])
      await first.kill()
      proxy.heal()
      const later = await startProcess()
      await eventually(() => files().length === 0)
      expect([await later.usage(), await later.usage('login')]).toEqual([11, 0])
    }
  )

  test('includes what Redis acknowledged, and lost after the process was gone', async (t) => {
    const { redis, files, startProcess } = await startScene(t)
    const first = await startProcess()
    await first.quotas.consume(acme, 'bulk', 1)
    await first.quotas.consume(acme, 'bulk', 10)
    await redis.kill()
    await first.quotas.consume(acme, 'bulk', 100)
    await first.kill()
    await redis.start()
    const later = await startProcess()
    while (files().length > 0) await later.quotas.track({ id: 'busy' }, 'bulk')
    expect(await later.usage()).toBe(111)
  })

  test("is left alone by another store's process, and outlasts a damaged neighbour", async (t) => {
    const { proxy, folder, files, startProcess } = await startScene(t)
    const first = await startProcess()
    proxy.cut()
    await first.quotas.track(acme, 'bulk', 3)
    await first.kill()
    proxy.heal()
    const [{ parentPath, name }] = files()
    const damaged = join(parentPath, name.replace(/-[\da-f]{16}-/, '-0-'))
    writeFileSync(damaged, 'not a bundle')

    const stranger = await startProcess({ prefix: 'tests' })
    await stranger.components.outageLog.adoption.run()
    expect([await stranger.usage(), files().length]).toEqual([0, 2])
    const { store, reporter } = stranger.components.environment
    await warnOfOtherFolders(store, folder, reporter)
    expect(stranger.logs).toMatchObject([{ level: 'warn', fields: { from: parentPath } }])
    const later = await startProcess()
    await eventually(() => files().length === 1)
    expect([await later.usage(), existsSync(damaged)]).toEqual([3, true])
    expect(later.logs.find(({ level }) => level === 'error')!.message).toContain(
      'cannot be charged'
    )
  })

  test('stays in memory if it cannot be saved', async (t) => {
    const { proxy, folder, startProcess } = await startScene(t)
    rmSync(folder, { recursive: true })
    writeFileSync(folder, '')
    const { quotas, logs, usage } = await startProcess()
    proxy.cut()
    await quotas.track(acme, 'bulk', 3)
    await eventually(() => logs.some(({ message }) => message.includes('cannot be saved')))
    proxy.heal()
    expect(await usage()).toBe(3)
  })
})

onStores(has('redis-server') ? ['postgres', 'mysql', 'sqlite'] : [], (backend) => {
  test("goes to the ledger's database, and an export charges it first", async (t) => {
    const sql = backend.server.config
    const { proxy, folder, startProcess } = await startScene(t, sql)
    const first = await startProcess()
    await first.usage()
    proxy.cut()
    await first.quotas.track(acme, 'bulk', 5000)
    await first.components.close()
    expect(await countRows(sql, 'quota_pending')).toBeGreaterThan(0)

    // The next process is on another machine.
    rmSync(folder, { recursive: true })
    proxy.heal()
    const { quotas } = await startProcess()
    expect(await quotas.closePeriod(acme)).toMatchObject([{ quota: 'bulk', usage: 5000 }])
    expect(await countRows(sql, 'quota_pending')).toBe(0)
  })

  test.skipIf(backend.name === 'sqlite').for(['cut', 'blackHole'] as const)(
    'goes to a file while that is away too: %s',
    async (fault, t) => {
      const sqlProxy = await stopping(t, startProxy(backend.server.port))
      const { proxy, files, startProcess } = await startScene(t, backend.server.config)
      const first = await startProcess({ ledger: through(sqlProxy, backend.server.config) })
      await first.usage()
      sqlProxy[fault]()
      proxy.cut()
      await first.quotas.track(acme, 'bulk', 5000)
      await first.kill()
      expect(files().length).toBeGreaterThan(0)
      proxy.heal()
      const later = await startProcess()
      await eventually(() => files().length === 0)
      expect(await later.usage()).toBe(5000)
    }
  )
})
