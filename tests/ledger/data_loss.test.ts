import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { QuotaStoreRestored } from '../../src/core/events.js'
import { eventually, has, startCluster, startRedis } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { proxyTo, start } from './scenes.js'
import { newTenant, through, withKnex } from './setup.js'

const KEY = { idempotencyKey: 'job-1' }
const TOKENS = { tokens: 1000 }

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  const kinds = backend.name === 'postgres' ? ['redis', 'cluster'] : ['redis']
  describe.skipIf(!has('redis-server')).each(kinds)('%s', (kind) => {
    let redis: any
    beforeAll(async () => void (redis = await (kind === 'redis' ? startRedis() : startCluster())))
    afterAll(() => redis.stop())

    const nodes = (): any[] => redis.nodes ?? [redis]
    const onAll = (...command: string[]) => Promise.all(nodes().map((one) => one.call(...command)))
    const forgetDumps = () =>
      nodes().forEach(({ dir }) => rmSync(join(dir, 'dump.rdb'), { force: true }))
    async function restart() {
      await Promise.all(nodes().map((node) => node.kill()))
      await Promise.all(nodes().map((node) => node.start()))
      for (const node of redis.nodes ?? []) {
        await eventually(async () => /state:ok/.test(await node.call('cluster', 'info')))
      }
    }
    async function evict(pattern: string) {
      let count = 0
      for (const node of nodes())
        for (const key of await node.call('keys', pattern)) count += await node.call('del', key)
      expect(count).toBeGreaterThan(0)
    }

    async function empty() {
      await onAll('flushall')
      forgetDumps()
      await withKnex(backend.server.config, async (db) => {
        for (const table of ['quota_parcels', 'quota_backups']) await db(table).del()
      })
    }
    beforeEach(empty)

    /** An app that has flushed once, and a dump from then. `other` is a second process. */
    async function scene(more = {}) {
      const options = { store: redis.config, sql: backend.server.config, ...more }
      const [app, tenant] = [await start(options), newTenant({ limits: { tokens: 5000 } })]
      await app.quotas.consume(tenant, 'calls')
      await app.ledger.flush()
      await onAll('save')
      return {
        ...app,
        tenant,
        other: async () => (await start(options)).quotas,
        restorations: () => app.events.filter((event) => event instanceof QuotaStoreRestored),
        /** In the ledger and in the counter. */
        async totals() {
          await eventually(() => app.ledger.flush())
          return [await app.recorded(tenant, 'tokens'), await app.quotas.getUsage(tenant, 'tokens')]
        },
      }
    }

    const LOSSES = {
      'an old dump': restart,
      'an empty restart': () => (forgetDumps(), restart()),
      'the eviction of the journal': () => evict('*j:lines'),
    }
    const losses = Object.entries(LOSSES).slice(
      0,
      backend.name === 'postgres' && kind === 'redis' ? 3 : 1
    )

    describe.each(losses)('after %s', (_, lose) => {
      describe.each([true, false])('flushed: %s', (isFlushed) => {
        const then = async ({ ledger }: any) => {
          if (isFlushed) await ledger.flush()
          await lose()
        }

        test('a charge counts, with the credits that it spent', async () => {
          const app = await scene()
          await app.quotas.grant(app.tenant, 'tokens', 700, { id: 'pack' })
          await app.quotas.track(app.tenant, 'tokens', 6000)
          await then(app)
          expect(await app.totals()).toEqual([6000, 6000])
          expect(await app.quotas.closePeriod(app.tenant)).toMatchObject([
            { quota: 'calls' },
            { included: 5000, credits: 700, overage: 300 },
          ])
          expect(app.restorations().length).toBeGreaterThan(0)
          expect(app.logs.some(({ level }) => level === 'warn')).toBe(true)
        })

        test('a keyed call that another process retries counts once', async () => {
          const app = await scene()
          await app.quotas.track(app.tenant, 'tokens', 1000, KEY)
          await then(app)
          await (await app.other()).track(app.tenant, 'tokens', 1000, KEY)
          expect(await app.totals()).toEqual([1000, 1000])
        })

        test('a repeated commit counts once, though the dump has its lease', async () => {
          const app = await scene()
          const { id } = await app.quotas.reserve(app.tenant, TOKENS)
          await onAll('save')
          await app.quotas.commit(id)
          await then(app)
          expect(await app.quotas.commit(id)).toBe(false)
          expect(await app.totals()).toEqual([1000, 1000])
          expect((await app.quotas.check(app.tenant, TOKENS)).statuses[0].held).toBe(0)
        })

        test('an open reservation is committed once, by any process', async () => {
          const app = await scene()
          const [byId, logged] = [
            await app.quotas.reserve(app.tenant, TOKENS),
            await app.quotas.reserve(app.tenant, TOKENS),
          ]
          const { id } = JSON.parse(JSON.stringify(logged))
          const firstId = byId.id
          await app.quotas.withReservation(app.tenant, TOKENS, () => then(app), KEY)
          const other = await app.other()
          expect([await other.commit(firstId), await logged.commit()]).toEqual([true, true])
          expect([await byId.commit(), await other.commit(id)]).toEqual([false, false])
          expect(await app.totals()).toEqual([3000, 3000])
          expect((await other.check(app.tenant, TOKENS)).statuses[0].held).toBe(0)
        })

        test('a repeated refund refunds once', async () => {
          const app = await scene()
          await app.quotas.track(app.tenant, 'tokens', 1500)
          const decision = await app.quotas.attempt(app.tenant, TOKENS)
          await app.quotas.refund(decision.id)
          await then(app)
          await (await app.other()).refund(decision.id)
          expect(await app.totals()).toEqual([1500, 1500])
        })

        test.each(['its own', 'another'])(
          'a refund by %s process finds its charge',
          async (who) => {
            const app = await scene()
            const { id } = await app.quotas.attempt(app.tenant, TOKENS)
            await then(app)
            const refunder = who === 'another' ? await app.other() : app.quotas
            expect(await refunder.refund(id)).toBe(true)
            await app.totals()
            await eventually(async () => expect(await app.totals()).toEqual([0, 0]))
          }
        )
      })
    })

    test('a lost refund waits for the lost charge of another process', async () => {
      const [app, proxy] = [await scene(), kind === 'redis' && (await proxyTo(redis.port))]
      const charger = await start({
        store: proxy ? proxy.config : redis.config,
        sql: backend.server.config,
      })
      await app.quotas.grant(app.tenant, 'tokens', 500, { id: 'pack' })
      const { id } = await charger.quotas.attempt(app.tenant, { tokens: 5400 })
      expect(await app.quotas.refund(id)).toBe(true)
      if (proxy) proxy.cut()
      await restart()
      await app.quotas.getUsage(app.tenant, 'tokens')
      if (proxy) proxy.heal()
      await eventually(() => charger.ledger.flush())
      await eventually(async () => expect(await app.totals()).toEqual([0, 0]))
      expect((await app.quotas.check(app.tenant, TOKENS)).statuses[0].credits).toBe(500)
    })

    test('a key that was replaced with one of another type comes back', async () => {
      const app = await scene()
      for (const node of nodes()) {
        for (const key of await node.call('keys', '*}cf*:calls:*')) {
          await node.call('del', key)
          await node.call('rpush', key, 'oops')
        }
      }
      expect(await app.quotas.consume(app.tenant, 'calls')).toBe(2)
    })

    test("emptying Redis and the ledger's two tables starts afresh", async () => {
      const { quotas, tenant } = await scene()
      await quotas.track(tenant, 'tokens', 1000)
      await empty()
      expect(await quotas.track(tenant, 'tokens', 1)).toBe(1)
    })

    test('an id that is first read after the commit commits nothing', async () => {
      const app = await scene()
      const reservation = await app.quotas.reserve(app.tenant, TOKENS)
      await reservation.commit()
      expect(await app.quotas.commit(reservation.id)).toBe(false)
      expect(await app.totals()).toEqual([1000, 1000])
    })

    test.each([true, false])('evicted keys come back, flushed: %s', async (isFlushed) => {
      const app = await scene()
      const { quotas, tenant } = app
      await quotas.grant(tenant, 'tokens', 5000, { id: 'pack' })
      await quotas.track(tenant, 'tokens', 5100, KEY)
      await quotas.track(tenant, 'calls', 4)
      if (isFlushed) await app.ledger.flush()
      for (const name of ['ac:', 'c[pf]', '[igw]:', 'balances']) await evict(`*}${name}*`)
      // A flush in between must not take the missing keys for deleted ones.
      await app.ledger.flush()

      const other = await app.other()
      await other.track(tenant, 'tokens', 5100, KEY)
      expect(await other.grant(tenant, 'tokens', 5000, { id: 'pack' })).toBe(false)
      expect((await other.attempt(tenant, { tokens: 1, calls: 1 })).statuses).toMatchObject([
        { used: 5101, credits: 4899 },
        { used: 6 },
      ])
      expect(await app.totals()).toEqual([5101, 5101])
    })

    test('a backup is as of the same instant as the usage that is recorded with it', async () => {
      const app = await scene()
      await app.quotas.track(app.tenant, 'tokens', 1000)
      const { journal } = app.store
      const seal = journal.seal.bind(journal)
      journal.seal = async (...args: unknown[]) => {
        const segment = await seal(...args)
        if (segment)
          await app.quotas.track(app.tenant, 'tokens', 1).then(() => (journal.seal = seal))
        return segment
      }
      await app.ledger.flush()
      await onAll('flushall')
      expect(await app.totals()).toEqual([1001, 1001])
    })

    test.skipIf(backend.name === 'sqlite').each(['cut', 'blackHole'] as const)(
      'limits stay on through a restart while SQL is away: %s',
      async (fault) => {
        const proxy = await proxyTo(backend.server.port)
        const app = await scene({ sql: through(proxy, backend.server.config), timeout: 3000 })
        const { quotas, tenant } = app
        proxy[fault]()
        await quotas.consume(tenant, 'tokens', 4000)
        await onAll('save')
        await quotas.consume(tenant, 'tokens', 1000)
        await restart()
        expect(await quotas.attempt(tenant, { tokens: 1 })).toMatchObject({
          allowed: false,
          degraded: false,
        })
        proxy.cut()
        proxy.heal()
        expect(await app.totals()).toEqual([5000, 5000])
      }
    )
  })
})

test.skipIf(!has('redis-server'))('with no ledger, FLUSHALL still clears usage', async (t) => {
  const redis = await startRedis()
  t.onTestFinished(() => redis.stop())
  const [{ quotas }, tenant] = [await start({ store: redis.config }), newTenant()]
  await quotas.consume(tenant, 'calls', 5)
  await redis.call('flushall')
  expect(await quotas.consume(tenant, 'calls')).toBe(1)
})
