import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { DependencyRecovered } from '../../src/core/events.js'
import { DatabaseStore } from '../../src/stores/database/store.js'
import { storeTablesV1 } from '../../src/stores/sql/schema.js'
import { times } from '../../src/testing/contract/scene.js'
import { eventually, freePort } from '../helpers/servers.js'
import { migrate, onStores } from '../helpers/stores.js'
import { proxyTo, spawnWorker, start } from '../ledger/scenes.js'
import { UNAVAILABLE, countRows, newTenant, through, withKnex } from '../ledger/setup.js'

const FAULT = { code: 'E_QUOTA_STORE_FAULT', status: 500 }

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  const scene = async (more = {}) => ({
    ...(await start({ store: backend.server.config, ...more })),
    tenant: newTenant(),
  })
  const sql = <T>(work: Parameters<typeof withKnex<T>>[1]) => withKnex(backend.server.config, work)

  test('charges in opposite orders meet no deadlock', async () => {
    const apps = await times(4, () => scene())
    const limits = { calls: 10_000, tokens: 10_000 }
    const tenants = Array.from({ length: 8 }, () => newTenant({ limits }))
    await times(4, async (worker) => {
      const order = worker % 2 ? tenants : tenants.toReversed()
      const charges = worker % 2 ? { calls: 1, tokens: 2 } : { tokens: 2, calls: 1 }
      for (let round = 0; round < 25; round++) {
        const decisions = await times(8, (index) =>
          apps[worker].quotas.attempt(order[index], charges)
        )
        expect(decisions.filter(({ allowed, degraded }) => !allowed || degraded)).toEqual([])
      }
    })
    for (const tenant of tenants) {
      expect((await apps[0].quotas.snapshot(tenant)).usage).toMatchObject({
        calls: 100,
        tokens: 200,
      })
    }
  })

  test('calls to one counter keep their order, whichever tenants make them', async () => {
    const { quotas } = await scene({ quotas: { all: { per: 'global', limit: 1e9 } } })
    const tenants = Array.from({ length: 12 }, (_, id) => ({ id: `order${id}` }))
    for (const tenant of tenants) {
      const base = await quotas.getUsage(null, 'all')
      const own = times(600, () => quotas.track(tenant, 'calls'))
      // More than one batch, so some are still queued after this.
      await setImmediate()
      const mixed = times(24, (index) => quotas.track(tenants[index % 12], 'all'))
      const last = quotas.track(tenant, 'calls')
      expect(await mixed).toEqual(Array.from({ length: 24 }, (_, index) => base + index + 1))
      expect([(await own).at(-1), await last]).toEqual([600, 601])
    }
  })

  test('large amounts are exact, and ids that nearly match are apart', async () => {
    const { quotas } = await scene()
    const long = 'x'.repeat(999)
    const ids = [`${long}a`, `${long}b`, 'acme', 'ACME', 'acme ', 'acmé']
    await times(ids.length, (index) => quotas.track({ id: ids[index] }, 'seats', 5e9 + index))
    for (const [index, id] of ids.entries())
      expect(await quotas.getUsage({ id }, 'seats')).toBe(5e9 + index)
  })

  test('two processes spend each credit once', async () => {
    const { quotas, tenant } = await scene()
    tenant.limits = { tokens: 0 }
    await quotas.grant(tenant, 'tokens', 101, { id: 'pack' })
    const workers = [1, 2].map(() =>
      spawnWorker('spend', { store: backend.server.config }, tenant, 100)
    )
    await Promise.all(workers.map((worker) => once(worker, 'message')))
    for (const worker of workers) worker.send('go')
    const [[first], [second]] = await Promise.all(workers.map((worker) => once(worker, 'message')))
    expect(first + second).toBe(101)
  })

  test('100,000 expired subjects are pruned', async () => {
    const { quotas, tenant, store, clock, components } = await scene()
    await quotas.consume(tenant, 'seats', 3)
    // Otherwise the watchlist's timer may add its row during the count.
    await components.observer.watchlist.publish()
    // The poll for overrides adds its producer's row at a time of its own.
    const count = async () => {
      const query = (db: any) => db('quota_records').whereNot('id', 'like', 'lane:%')
      return Number((await sql<any>((db) => query(db).count({ rows: '*' })))[0].rows)
    }
    const before = await count()
    await times(100_000, (user) => quotas.track(tenant, 'perUser', 1, { subjects: { user } }))
    expect(await count()).toBe(before + 100_000)
    clock.time += 3_600_000
    await (store as DatabaseStore).prune(clock.time)
    // Pruning takes every shard's lock, which may be new rows.
    expect(await count()).toBeLessThanOrEqual(before + 12)
    expect(await quotas.getUsage(tenant, 'seats')).toBe(3)
  })

  test('a missing table or column, or a damaged row, is an error and lets nothing through', async () => {
    const { quotas, tenant, events } = await scene()
    const consume = () => quotas.consume(tenant, 'calls')
    await consume()
    await sql((db) =>
      db('quota_records').where('id', 'like', `%${tenant.id}`).update({ content: '{' })
    )
    await expect(consume()).rejects.toMatchObject(FAULT)
    await sql((db) => db.raw('alter table quota_records rename column content to other'))
    await expect(consume()).rejects.toMatchObject(FAULT)
    await sql((db) => storeTablesV1.drop(db.schema))
    await expect(consume()).rejects.toThrow(
      /A quota table is missing.*--store=database.*migration:run/
    )
    expect(events).toEqual([])

    await sql((db) => storeTablesV1.create(db.schema))
    expect(await consume()).toBe(1)
  })

  test('the app’s renaming of columns is left out', async () => {
    const postProcessResponse = () => []
    const { quotas, tenant } = await scene({
      store: { ...backend.server.config, postProcessResponse },
    })
    expect(await quotas.consume(tenant, 'calls', 2)).toBe(2)
  })

  test('a client that dies with its locks leaves nothing behind', async () => {
    const { quotas, tenant } = await scene()
    await once(
      spawnWorker('stopWithLocks', { store: backend.server.config }, tenant, 'SIGKILL'),
      'exit'
    )
    expect(await quotas.consume(tenant, 'calls')).toBe(1)
  })

  test('a process exits by itself once it has closed', async () => {
    const { config } = backend.server
    const worker = spawnWorker('useTwice', { store: config, sql: config }, newTenant())
    await once(worker, 'message')
    worker.send('go')
    expect(await once(worker, 'exit')).toEqual([0, null])
  })

  describe.skipIf(backend.name === 'sqlite')('on a server', () => {
    const proxied = async (quota = 'fail-open') => {
      const proxy = await proxyTo(backend.server.port)
      const store = through(proxy, backend.server.config)
      const app = await scene({ store, resilience: { timeout: 1500, database: { quota } } })
      await eventually(() => app.quotas.setUsage(app.tenant, 'calls', 1))
      const recovered = async () => {
        await eventually(() => app.events.some((event) => event instanceof DependencyRecovered))
        return eventually(() => app.quotas.getUsage(app.tenant, 'calls'))
      }
      return { ...app, proxy, recovered }
    }

    test('a lost reply to COMMIT is charged once', async () => {
      const proxy = await proxyTo(backend.server.port)
      const { quotas, tenant } = await scene({ store: through(proxy, backend.server.config) })
      const dropped = proxy.dropNextReply(/commit(?!ted)/)
      expect(await quotas.consume(tenant, 'calls', 5)).toBe(5)
      await dropped
      expect(await quotas.getUsage(tenant, 'calls')).toBe(5)
    })

    describe.each(['cut', 'blackHole', 'stall'] as const)('after %s', (fault) => {
      test('fail-open admits, and charges once on recovery', async () => {
        const { quotas, tenant, proxy, recovered, events } = await proxied()
        proxy[fault]()
        expect([
          await quotas.consume(tenant, 'calls', 2),
          await quotas.consume(tenant, 'calls', 4),
        ]).toEqual([0, 0])
        expect(events.at(-1)).toMatchObject({ dependency: 'database', policy: 'fail-open' })
        proxy.heal()
        expect(await recovered()).toBe(7)
      })

      test('fail-closed answers 503, and charges nothing', async () => {
        const { quotas, tenant, proxy, recovered } = await proxied('fail-closed')
        proxy[fault]()
        await expect(quotas.consume(tenant, 'calls', 2)).rejects.toMatchObject(UNAVAILABLE)
        proxy.heal()
        expect(await recovered()).toBe(1)
      })
    })

    test('a restart of the server loses nothing', async () => {
      const { quotas, tenant, recovered } = await proxied()
      await backend.server.kill()
      expect(await quotas.consume(tenant, 'calls', 2)).toBe(0)
      await backend.server.start()
      expect(await recovered()).toBe(3)
    })

    test('a server that comes back without the table ends fail-open', async () => {
      const { quotas, tenant, proxy } = await proxied()
      proxy.cut()
      await quotas.consume(tenant, 'calls')
      await sql((db) => storeTablesV1.drop(db.schema))
      proxy.heal()
      await eventually(() =>
        expect(quotas.check(tenant, { calls: 1 })).rejects.toMatchObject(FAULT)
      )
      await sql((db) => storeTablesV1.create(db.schema))
    })

    test('a client that stalls with its locks loses them, and is charged once when it wakes', async () => {
      const { quotas, tenant } = await scene()
      const options = { store: backend.server.config, resilience: { timeout: 2000 } }
      const worker = spawnWorker('stopWithLocks', options, tenant, 'SIGSTOP')
      await once(worker, 'message')
      expect(await quotas.consume(tenant, 'calls')).toBe(1)
      const waking = setInterval(() => worker.kill('SIGCONT'), 50)
      await once(worker, 'exit').finally(() => clearInterval(waking))
      expect(await quotas.getUsage(tenant, 'calls')).toBe(1001)
    })

    test('a process exits by itself while the server is silent', async () => {
      const proxy = await proxyTo(backend.server.port)
      const config = through(proxy, backend.server.config)
      const options = { store: config, sql: config, resilience: { timeout: 1000 }, timeout: 1000 }
      const worker = spawnWorker('useTwice', options, newTenant())
      await once(worker, 'message')
      proxy.blackHole()
      worker.send('go')
      expect(await once(worker, 'exit')).toEqual([0, null])
    })

    test('with read replicas, everything goes to the primary', async () => {
      const { client, connection } = backend.server.config
      const { port, ...shared } = connection
      const replicas = {
        write: { connection: { port } },
        read: { connection: [{ port: await freePort() }] },
      }
      const config = { client, connection: shared, replicas }
      const { quotas, ledger, recorded, tenant } = await scene({ store: config, sql: config })
      await quotas.consume(tenant, 'calls', 2)
      await ledger.flush()
      expect([await quotas.getUsage(tenant, 'calls'), await recorded(tenant)]).toEqual([2, 2])
    })
  })

  describe.skipIf(backend.name !== 'postgres')('on PostgreSQL', () => {
    test('searchPath decides where the tables are', async () => {
      const config = { ...backend.server.config, searchPath: ['Billing'] }
      await sql((db) => db.raw('create schema "Billing"'))
      await migrate(config)
      const { quotas, ledger, tenant } = await scene({ store: config, sql: config })
      await quotas.consume(tenant, 'calls', 2)
      await ledger.flush()
      expect(await countRows(config, 'quota_usage')).toBe(1)
      const elsewhere = await scene()
      expect(await elsewhere.quotas.getUsage(tenant, 'calls')).toBe(0)
    })

    test('a password is used, whether Knex has hidden it or it is in a URL', async () => {
      const rules = join(backend.server.dir, 'data/pg_hba.conf')
      writeFileSync(rules, `host all app all scram-sha-256\n${readFileSync(rules)}`)
      await sql((db) =>
        db.raw("create role app login superuser password 'secret'; select pg_reload_conf()")
      )

      const { host, port } = backend.server.config.connection
      const hidden = { ...backend.server.config.connection, user: 'app' }
      Object.defineProperty(hidden, 'password', { value: 'secret', configurable: true })
      for (const connection of [hidden, `postgres://app:secret@${host}:${port}/postgres`]) {
        const { quotas, tenant } = await scene({ store: { client: 'pg', connection } })
        expect(await quotas.consume(tenant, 'calls', 2)).toBe(2)
      }
    })
  })
})

test('SQLite in memory needs no migration', async () => {
  const config = { client: 'better-sqlite3', connection: { filename: ':memory:' } }
  const [{ quotas, ledger, recorded }, tenant] = [
    await start({ store: config, sql: config }),
    newTenant(),
  ]
  await quotas.consume(tenant, 'calls', 2)
  await ledger.flush()
  expect(await recorded(tenant)).toBe(2)
})

test('another kind of database is a config error', () => {
  expect(() => new DatabaseStore({ client: 'mssql' } as never)).toThrow(
    'use PostgreSQL, MySQL or SQLite, not mssql'
  )
})
