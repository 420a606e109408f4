import { rmSync } from 'node:fs'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { fixture, loadKeys, loadTables, migrateToV2 } from '../formats/load.js'
import { QUOTAS, TAKEN_AT } from '../formats/story.js'
import { migrate } from '../helpers/migrate.js'
import { has, scratch, startRedis, startSqlite, type RedisServer } from '../helpers/servers.js'
import { START, countRows, withKnex, type Options } from '../ledger/setup.js'
import { findChange, openApp, runAfresh, runMove, withApp } from './scene.js'
import { END, acme, goOn, look, tell } from './story.js'

let server: RedisServer

async function emptyStores({ hasLedger = true } = {}) {
  const { config, stop } = await startSqlite()
  onTestFinished(stop)
  await migrate(config)
  await server.call('flushall')
  const shared = { sql: hasLedger ? config : undefined, clock: { time: START } }
  return {
    sql: config,
    database: { ...shared, store: config },
    redis: { ...shared, store: server.config },
  }
}

const track = (store: Options, amount: number, tenant = acme) =>
  withApp(store, ({ quotas }) => quotas.track(tenant, 'tokens', amount))
const usage = (store: Options, tenant = acme) =>
  withApp(store, ({ quotas }) => quotas.getUsage(tenant, 'tokens'))

describe.skipIf(!has('redis-server'))('moving', () => {
  beforeAll(async () => void (server = await startRedis()))
  afterAll(() => server.stop())

  test('keeps paid credits, used grant ids and the overage, also through a rebuild', async () => {
    const { database, redis } = await emptyStores()
    await withApp(database, async ({ quotas }) => {
      await quotas.grant(acme, 'calls', 500, { id: 'paid' })
      await quotas.track(acme, 'tokens', 90)
    })
    expect(await findChange(redis)).toMatch(
      /belongs to the database store.*--from=database.*--afresh/
    )
    expect(await runMove(database, redis)).toEqual({
      keys: expect.any(Number),
      usage: 90,
      credits: 500,
      held: 0,
    })
    expect(await findChange(database)).toContain('--from=redis')

    await server.call('flushall')
    expect(await findChange(redis)).toBeUndefined()
    await withApp(redis, async ({ quotas, rows, setTime }) => {
      expect(await quotas.grants(acme, 'calls')).toMatchObject([{ id: 'paid', remaining: 500 }])
      expect(await quotas.grant(acme, 'calls', 500, { id: 'paid' })).toBe(false)
      await quotas.track(acme, 'tokens', 40)
      setTime('2031-02-02T00:00Z')
      expect(await rows(acme)).toMatchObject([{ usage: 130, included: 100, overage: 30 }])
    })
  })

  test('takes what Redis itself has counted, and keys that it has evicted', async () => {
    const results = []
    for (const moves of [false, true]) {
      const { database, redis } = await emptyStores()
      const ids = await withApp(redis, tell)
      expect(redis.clock.time).toBe(END)
      const before = await withApp(redis, look)
      expect(await server.call('del', 'quotas:2:{6v}cp:tokens:acme')).toBe(1)
      if (moves) await runMove(redis, database)
      expect(await withApp(moves ? database : redis, look)).toEqual(before)
      results.push(await withApp(moves ? database : redis, (app) => goOn(app, ids)))
    }
    expect(results[1]).toEqual(results[0])
  })

  test.for([true, false])(
    'never overwrites newer data silently (ledger: %s)',
    async (hasLedger) => {
      const { database, redis } = await emptyStores({ hasLedger })
      await track(database, 10)
      await runMove(database, redis)
      await track(redis, 5)
      expect(await runMove(database, redis)).toBeUndefined()
      expect(await usage(redis)).toBe(15)
      expect(await findChange(database)).toContain('--from=redis')

      // A worker with the old config goes on counting.
      await track(database, 1)
      await expect(runMove(database, redis)).rejects.toThrow(/:acme.*--replace/)
      await expect(runMove(redis, database)).rejects.toThrow(/:acme.*--replace/)
      expect([await usage(database), await usage(redis)]).toEqual([11, 15])
      await runMove(database, redis, { replace: true })
      expect(await usage(redis)).toBe(11)
    }
  )

  test('a finished move is not undone by running it again with --replace', async () => {
    const { database, redis } = await emptyStores()
    await track(database, 10)
    await runMove(database, redis, { replace: true })
    await track(redis, 5)
    expect(await runMove(database, redis, { replace: true })).toBeUndefined()
    expect(await usage(redis)).toBe(15)
  })

  test('without a ledger, an empty store does not pass for one that has the data', async () => {
    const { database, redis } = await emptyStores({ hasLedger: false })
    await track(database, 10)
    await runMove(database, redis)
    const elsewhere = { ...redis, prefix: 'other' }
    await expect(runMove(database, elsewhere)).rejects.toThrow(/is empty.*--replace/)
    await runMove(database, elsewhere, { replace: true })
    expect(await usage(elsewhere)).toBe(10)
  })

  test('revives nothing from the old store or its backups on the way back', async () => {
    const { database, redis } = await emptyStores()
    const gone = { id: 'gone' }
    await track(redis, 10)
    await withApp(redis, ({ quotas }) => quotas.track(gone, 'seats', 4))
    await runMove(redis, database)
    await withApp(database, ({ quotas }) => quotas.free(gone, 'seats', 4))
    await track(database, 5)
    await runMove(database, redis)
    for (let round = 0; round < 2; round++) {
      expect(await withApp(redis, ({ quotas }) => quotas.getUsage(gone, 'seats'))).toBe(0)
      expect(await usage(redis)).toBe(15)
      await server.call('flushall')
    }
  })

  test('refuses a source that is being written', async () => {
    const { database, redis } = await emptyStores()
    const { quotas, components } = await openApp(redis)
    onTestFinished(() => components.close())
    await quotas.track(acme, 'tokens', 1)
    // By then the counter has been compared, so only the watch can notice.
    const onProgress = (step: string) => step === 'checking' && quotas.track(acme, 'tokens', 1)
    await expect(runMove(redis, database, { onProgress })).rejects.toThrow('still in use')
    expect(await findChange(database)).toContain('--from=redis')
  })

  test.for([true, false])('charges saved usage first (ledger: %s)', async (hasLedger) => {
    const stores = await emptyStores({ hasLedger })
    const folder = scratch()
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
    const redis = { ...stores.redis, folder }
    const { quotas, components } = await openApp(redis)
    await quotas.track(acme, 'tokens', 10)
    components.discard()
    await quotas.track(acme, 'tokens', 7)
    await components.outageLog.save()
    await components.environment.ledger?.database.close()
    expect(await components.spool.list()).toHaveLength(hasLedger ? 0 : 1)
    expect(await countRows(stores.sql, 'quota_pending')).toBe(hasLedger ? 1 : 0)

    await runMove(redis, stores.database)
    expect(await usage(stores.database)).toBe(17)
    if (hasLedger)
      expect(await withApp(stores.database, (app) => app.recorded(acme, 'tokens'))).toBe(17)
  })

  test.for(['database', 'redis'] as const)(
    'converts release 0.1 data in the %s store first',
    async (kind) => {
      const stores = await emptyStores()
      const { tables, keys, ids } = fixture(kind)
      await loadTables(stores.sql, tables)
      if (keys) await loadKeys(server, keys)
      await migrateToV2(stores.sql)
      const old = { quotas: QUOTAS, clock: { time: TAKEN_AT } }
      const from = { ...stores[kind], ...old }
      const to = { ...stores[kind === 'redis' ? 'database' : 'redis'], ...old }
      expect(await findChange(to)).toContain(`--from=${kind}`)

      await runMove(from, to)
      await withApp(to, async ({ quotas, recorded }) => {
        expect([await quotas.getUsage(acme, 'calls'), await recorded(acme)]).toEqual([120, 120])
        expect(await quotas.grant(acme, 'calls', 50, { id: 'pack' })).toBe(false)
        expect(await quotas.refund(ids.refunded)).toBe(false)
        expect(await quotas.refund(ids.decision)).toBe(true)
      })
    }
  )

  test('names a wrong source or a damaged value, and changes nothing', async () => {
    const { database, redis, sql } = await emptyStores()
    await expect(runMove(database, redis)).rejects.toThrow('has no quota data')
    await track(redis, 1)
    await expect(runMove(redis, redis)).rejects.toThrow('set the new one first')
    await expect(runMove(redis, { sql })).rejects.toThrow('stores.database()')
    await expect(runMove({ ...redis, prefix: 'typo' }, database)).rejects.toThrow('"quotas:"')
    await server.call('set', 'quotas:2:{6v}cp:tokens:acme', 'junk')
    await expect(runMove(redis, database)).rejects.toThrow('{6v}cp:tokens:acme is damaged')
    expect(await findChange(redis)).toBeUndefined()
  })

  test('starts afresh on purpose, with nothing from stale backups', async () => {
    const { database, redis } = await emptyStores()
    await track(redis, 10)
    expect([await runAfresh(database), await runAfresh(database)]).toEqual([true, false])
    expect(await findChange(database)).toBeUndefined()
    await server.call('flushall')
    await runAfresh(redis)
    expect([await findChange(redis), await usage(redis)]).toEqual([undefined, 0])
  })

  test('is not asked for by a first install, the memory store, a new prefix or an upgrade', async () => {
    const { database, redis, sql } = await emptyStores()
    expect([await findChange(database), await findChange(redis)]).toEqual([undefined, undefined])
    await track({ sql }, 1)
    await track(redis, 1)
    for (const options of [{ sql }, redis, { ...redis, prefix: 'other' }])
      expect(await findChange(options)).toBeUndefined()

    // Release 0.1 let an app change its store.
    await loadTables(sql, fixture('database').tables)
    await withKnex(sql, (db) =>
      db('quota_parcels').insert(
        fixture('redis').tables.quota_parcels.filter(({ source }: any) => source)
      )
    )
    await migrateToV2(sql)
    expect(await findChange({ ...database, quotas: QUOTAS })).toBeUndefined()
  })
})
