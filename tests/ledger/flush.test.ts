import { once } from 'node:events'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { shardFor } from '../../src/core/keys.js'
import { times } from '../../src/testing/contract/scene.js'
import { eventually, has, startCluster, startRedis, startSqlite } from '../helpers/servers.js'
import { migrate, onStores } from '../helpers/stores.js'
import { proxyTo, spawnWorker, start } from './scenes.js'
import { EVER, UNAVAILABLE, countRows, newTenant, through, withKnex } from './setup.js'

const servers: Record<string, any> = {}
beforeAll(async () => {
  servers.database = await startSqlite()
  await migrate(servers.database.config)
  if (!has('redis-server')) return
  servers.redis = await startRedis()
  servers.cluster = await startCluster()
})
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())))

const KINDS = ['memory', 'database', ...(has('redis-server') ? ['redis', 'cluster'] : [])]

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  describe.each(KINDS)('%s store', (kind) => {
    const options = () => {
      const sql = backend.server.config
      return { sql, store: kind === 'database' ? sql : servers[kind]?.config, prefix: backend.name }
    }

    test.skipIf(kind === 'memory')(
      'a process killed at each step of a flush changes no total',
      async () => {
        const { ledger, recorded } = await start(options())
        const tenant = newTenant()
        const steps = [
          'seal',
          'insert into quota_usage',
          'insert into quota_totals',
          'commit',
          'drop',
        ]
        for (const [index, step] of steps.entries()) {
          const [, signal] = await once(spawnWorker('dieInFlush', options(), tenant, step), 'exit')
          expect(signal).toBe('SIGKILL')
          expect(await recorded(tenant)).toBe(index < 3 ? index : index + 1)
          await ledger.flush()
          expect(await recorded(tenant)).toBe(index + 1)
        }
      }
    )

    test('services that charge and flush at once record each unit once', async () => {
      const apps = await times(3, () => start(options()))
      const tenants = Array.from({ length: 5 }, () => newTenant())
      await times(6, async (worker) => {
        const { quotas, ledger } = apps[worker % 3]
        for (let round = 0; round < 10; round++) {
          await times(5, (index) => quotas.track(tenants[index], 'calls', index + 1))
          await ledger.flush()
        }
      })
      expect(await times(5, (index) => apps[0].recorded(tenants[index]))).toEqual([
        60, 120, 180, 240, 300,
      ])
    })

    describe.skipIf(backend.name === 'sqlite')('through a faulty network', () => {
      const scene = async (more = {}) => {
        const proxy = await proxyTo(backend.server.port)
        const sql = through(proxy, backend.server.config)
        const app = await start({ ...options(), sql, store: servers[kind]?.config, ...more })
        return { ...app, proxy, tenant: newTenant() }
      }

      test('a lost reply to COMMIT changes no total', async () => {
        const { quotas, ledger, recorded, proxy, tenant } = await scene()
        await quotas.track(tenant, 'calls', 5)
        void proxy.dropNextReply(/commit(?!ted)/)
        await expect(ledger.flush()).rejects.toThrow()
        expect(await recorded(tenant)).toBe(5)
        await quotas.track(tenant, 'calls', 2)
        await ledger.flush()
        expect(await recorded(tenant)).toBe(7)
      })

      test('while SQL is unreachable, requests go on and the journal is compacted', async () => {
        const app = await scene({ ledger: { flushEvery: 50 } })
        const { quotas, ledger, proxy, tenant, logs } = app
        await quotas.track(tenant, 'calls')
        await ledger.flush()
        proxy.cut()
        for (let call = 2; call <= 600; call++)
          expect(await quotas.track(tenant, 'calls')).toBe(call)

        const { journal } = app.store as any
        const partition = app.components.client.partitionOf(shardFor(tenant.id))
        const size = async () => {
          if (kind === 'memory') return journal.lines.join('\n').length
          const nodes = servers[kind].nodes ?? [servers[kind]]
          const read = (key: string) =>
            Promise.any(nodes.map((node: any) => node.call('lrange', key, 0, -1)))
          const keys = journal.keys(partition)
          return JSON.stringify([await read(keys[1]), await read(keys[6])]).length
        }
        // The SQL store's journal is on disk, and is left as it is.
        if (kind !== 'database')
          await eventually(async () => expect(await size()).toBeLessThan(800))
        await eventually(() => logs.length > 0)

        proxy.heal()
        await eventually(async () => expect(await app.recorded(tenant)).toBe(600))
        await eventually(() => expect(logs.map(({ level }) => level)).toEqual(['error', 'info']))
      })

      test('with SQL away, a reset or a grant is refused and changes nothing', async () => {
        const { quotas, proxy, tenant } = await scene()
        await quotas.consume(tenant, 'calls', 5)
        proxy.cut()
        const refusal = { ...UNAVAILABLE, dependency: 'database' }
        await expect(quotas.reset(tenant)).rejects.toMatchObject(refusal)
        await expect(quotas.grant(tenant, 'calls', 9, { id: 1 })).rejects.toMatchObject(refusal)
        await expect(quotas.history(tenant, 'calls', EVER)).rejects.toMatchObject(refusal)
        expect((await quotas.check(tenant, { calls: 0 })).statuses).toMatchObject([
          { used: 5, credits: 0 },
        ])
        proxy.heal()
      })

      test('a grant that loses SQL halfway can be repeated', async () => {
        const { quotas, ledger, proxy, tenant, events } = await scene()
        const grant = () => quotas.grant(tenant, 'calls', 9, { id: 1 })
        void proxy.dropNextReply(/insert into quota_changes/)
        await expect(grant()).rejects.toMatchObject(UNAVAILABLE)
        expect(await grant()).toBe(false)
        expect(await ledger.changes(tenant)).toMatchObject([{ action: 'grant', amount: 9 }])
        expect(events.filter((event) => 'action' in event)).toHaveLength(1)
      })
    })
  })

  test.skipIf(backend.name === 'sqlite' || !has('redis-server'))(
    'a new process needs no SQL to decide',
    async () => {
      const [sql, store, tenant] = [backend.server.config, servers.redis.config, newTenant()]
      const running = await start({ sql, store, prefix: backend.name })
      await running.quotas.consume(tenant, 'calls')
      const proxy = await proxyTo(backend.server.port)
      proxy.cut()
      const fresh = await start({ sql: through(proxy, sql), store, prefix: backend.name })
      expect(await fresh.quotas.consume(tenant, 'calls')).toBe(2)
      await running.ledger.flush()
    }
  )

  test('shutting down flushes, and leaves the journal empty', async () => {
    const [sql, tenant] = [backend.server.config, newTenant()]
    const { quotas, components } = await start({ sql, store: sql })
    await quotas.consume(tenant, 'calls', 3)
    await components.close()
    const { recorded } = await start({ sql })
    expect([await recorded(tenant), await countRows(sql, 'quota_journal')]).toEqual([3, 0])
  })
})
