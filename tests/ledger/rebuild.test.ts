import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { times } from '../../src/testing/contract/scene.js'
import { eventually, has, startCluster, startRedis } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { proxyTo, start } from './scenes.js'
import { UNAVAILABLE, newTenant, through, withKnex } from './setup.js'

/** Runs `action` once, right after the next call of a method that gives something. */
function after(target: any, method: string, action: () => unknown) {
  const original = target[method]
  target[method] = async (...args: unknown[]) => {
    const result = await original.apply(target, args)
    if (result === null || target[method] === original) return result
    target[method] = original
    await action()
    return result
  }
}

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  const kinds = backend.name === 'postgres' ? ['redis', 'cluster'] : ['redis']
  describe.skipIf(!has('redis-server')).each(kinds)('%s', (kind) => {
    let redis: any
    beforeAll(async () => void (redis = await (kind === 'redis' ? startRedis() : startCluster())))
    afterAll(() => redis.stop())

    const nodes = (): any[] => redis.nodes ?? [redis]
    const onAll = (command: string) => Promise.all(nodes().map((node) => node.call(command)))
    const forgetDumps = () =>
      nodes().forEach(({ dir }) => rmSync(join(dir, 'dump.rdb'), { force: true }))
    async function restart() {
      await Promise.all(nodes().map((node) => node.kill()))
      await Promise.all(nodes().map((node) => node.start()))
      for (const node of redis.nodes ?? []) {
        await eventually(async () => /state:ok/.test(await node.call('cluster', 'info')))
      }
    }
    const LOSSES = {
      'FLUSHALL': () => onAll('flushall'),
      'an empty restart': () => (forgetDumps(), restart()),
      'a restart from an old dump': restart,
    }

    const scene = (more = {}) => start({ store: redis.config, sql: backend.server.config, ...more })
    beforeEach(async () => {
      await onAll('flushall')
      forgetDumps()
      await withKnex(backend.server.config, async (db) => {
        for (const table of ['quota_parcels', 'quota_backups']) await db(table).del()
      })
    })

    test.each(Object.entries(LOSSES))('everything comes back after %s', async (_, lose) => {
      const running = await scene()
      const { quotas, ledger } = running
      const tenants = Array.from({ length: 400 }, () => newTenant())
      const [pardoned, credited, emptied] = tenants
      const all = (call: (tenant: any) => Promise<unknown>) => Promise.all(tenants.map(call))
      await all((tenant) => quotas.attempt(tenant, { calls: 10, seats: 3, plain: 1 }))
      await ledger.flush()
      await onAll('save')

      await all((tenant) => quotas.consume(tenant, 'calls', 5))
      await quotas.reset(pardoned, 'calls')
      await quotas.grant(credited, 'tokens', 50, { id: 'pack' })
      await quotas.consume(credited, 'tokens', 120)
      await quotas.free(emptied, 'seats', 3)
      await ledger.flush()
      await lose()

      // All of them find the loss at once, and count on.
      const apps = [running, await scene(), await scene()]
      await times(3, (index) => all((tenant) => apps[index].quotas.consume(tenant, 'calls')))
      await times(3, (index) => apps[index].ledger.flush())

      const usages = await all(async (tenant) => (await quotas.snapshot(tenant)).usage)
      expect(usages).toEqual(
        tenants.map((tenant) => ({
          calls: tenant === pardoned ? 3 : 18,
          tokens: tenant === credited ? 120 : 0,
          seats: tenant === emptied ? 0 : 3,
          plain: 1,
        }))
      )
      expect(await quotas.grant(credited, 'tokens', 50, { id: 'pack' })).toBe(false)
      expect((await quotas.check(credited, { tokens: 0 })).statuses[0].credits).toBe(30)
      expect(await running.recorded(pardoned)).toBe(18)
    })

    test('a restart with all its data loses nothing that was waiting', async () => {
      const [{ quotas, ledger, recorded }, tenant] = [await scene(), newTenant()]
      await quotas.consume(tenant, 'calls', 5)
      await ledger.flush()
      await quotas.consume(tenant, 'calls', 2)
      await onAll('save')
      await restart()
      expect(await quotas.consume(tenant, 'calls')).toBe(8)
      await eventually(() => ledger.flush())
      expect(await recorded(tenant)).toBe(8)
    })

    test('lines that a dump brings back during their flush are recorded once', async () => {
      const [slow, other, tenant] = [await scene(), await scene(), newTenant()]
      await slow.ledger.flush()
      await slow.quotas.consume(tenant, 'calls', 5)
      await onAll('save')
      const repository: any = slow.store.journal.backupSource
      const record = repository.record.bind(repository)
      repository.record = async (...args: unknown[]) => {
        repository.record = record
        await restart()
        await eventually(() => other.ledger.flush())
        return record(...args)
      }
      await eventually(() => slow.ledger.flush())
      expect([await slow.recorded(tenant), await slow.quotas.getUsage(tenant, 'calls')]).toEqual([
        5, 5,
      ])
    })

    test('a second loss in the middle of a rebuild starts it again', async () => {
      const [{ quotas, ledger, store }, tenant] = [await scene(), newTenant()]
      await quotas.consume(tenant, 'calls', 5)
      await ledger.flush()
      await onAll('flushall')
      const backupSource = store.journal.backupSource!
      const backups = backupSource.backups.bind(backupSource)
      backupSource.backups = async function* (shards) {
        backupSource.backups = backups
        yield* backups(shards)
        await onAll('flushall')
      }
      expect(await quotas.consume(tenant, 'calls')).toBe(6)
    })

    test('a reset that Redis loses before its flush is made again', async () => {
      const [{ quotas, ledger, store }, tenant] = [await scene(), newTenant()]
      await quotas.consume(tenant, 'calls', 5)
      await ledger.flush()
      after(store, 'apply', () => onAll('flushall'))
      await quotas.reset(tenant, 'calls')
      expect(await quotas.getUsage(tenant, 'calls')).toBe(0)
      expect(await ledger.changes(tenant)).toMatchObject([{ action: 'reset', amount: -5 }])
    })

    test('a grant that was backed up ahead of its id is not granted again', async () => {
      const [{ quotas, ledger }, tenant] = [await scene(), newTenant()]
      const grant = () => quotas.grant(tenant, 'tokens', 50, { id: 'pack' })
      await grant()
      await ledger.flush()
      await withKnex(backend.server.config, (db) =>
        db('quota_backups').where('id', 'like', '%}g:%').del()
      )
      await onAll('flushall')
      expect(await grant()).toBe(false)
      expect((await quotas.check(tenant, { tokens: 0 })).statuses[0].credits).toBe(50)
    })

    test('holds that were lost do not come back', async () => {
      const [{ quotas, ledger }, tenant] = [await scene(), newTenant()]
      await quotas.reserve(tenant, { tokens: 60 })
      await quotas.consume(tenant, 'tokens', 5)
      await ledger.flush()
      await onAll('flushall')
      expect((await quotas.check(tenant, { tokens: 0 })).statuses).toMatchObject([
        { used: 5, held: 0 },
      ])
    })

    test('turning the ledger on keeps what Redis has, and backs it up', async () => {
      const prefix = 'a*[b'
      const before = await scene({ sql: undefined, prefix })
      const tenants = Array.from({ length: 3000 }, () => newTenant())
      await Promise.all(tenants.map((one) => before.quotas.attempt(one, { calls: 7, seats: 2 })))
      await before.quotas.grant(tenants[0], 'tokens', 50, { id: 'pack' })

      const { quotas, ledger } = await scene({ prefix })
      expect(await quotas.consume(tenants[0], 'calls')).toBe(8)
      await ledger.flush()
      await onAll('flushall')
      const snapshots = await Promise.all(tenants.map((one) => quotas.snapshot(one)))
      expect(new Set(snapshots.map(({ usage }) => `${usage.calls} ${usage.seats}`))).toEqual(
        new Set(['8 2', '7 2'])
      )
      expect((await quotas.check(tenants[0], { tokens: 0 })).statuses[0].credits).toBe(50)
      expect(await quotas.grant(tenants[0], 'tokens', 50, { id: 'pack' })).toBe(false)
    })

    test.skipIf(backend.name === 'sqlite')(
      'until the rebuild, decisions follow the outage policy',
      async () => {
        const [proxy, tenant] = [await proxyTo(backend.server.port), newTenant()]
        const sql = through(proxy, backend.server.config)
        const { quotas, ledger, recorded } = await scene({ sql, resilience: { timeout: 2000 } })
        await eventually(() => quotas.getUsage(tenant, 'calls'))
        await quotas.consume(tenant, 'calls', 5)
        await ledger.flush()
        proxy.cut()
        await onAll('flushall')

        expect(await quotas.attempt(tenant, { calls: 2 })).toMatchObject({
          allowed: true,
          degraded: true,
        })
        await expect(quotas.consume(tenant, 'seats')).rejects.toMatchObject(UNAVAILABLE)
        await expect(quotas.getUsage(tenant, 'calls')).rejects.toMatchObject(UNAVAILABLE)
        proxy.heal()
        await eventually(async () => expect(await quotas.getUsage(tenant, 'calls')).toBe(7))
        await ledger.flush()
        expect([await recorded(tenant), await quotas.getUsage(tenant, 'seats')]).toEqual([7, 0])
      }
    )
  })
})
