import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { digest } from '../../src/core/keys.js'
import { DAY } from '../../src/core/windows/duration.js'
import { watch } from '../../src/format1/conversion.js'
import { ledgerTablesV2 } from '../../src/stores/sql/schema.js'
import { has, startRedis } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { start } from '../ledger/scenes.js'
import { countRows, withKnex } from '../ledger/setup.js'
import { fixture, loadKeys, loadTables, migrateToV2, type RedisServer } from './load.js'
import { QUOTAS, TAKEN_AT, acme, long } from './story.js'

let redis: RedisServer
beforeAll(async () => void (has('redis-server') && (redis = await startRedis())))
afterAll(() => redis?.stop())

// Most tests have no old process to wait for.
watch.duration = 0

const FEBRUARY = '2031-02-01T00:00Z'
const USAGE = { calls: 120, tokens: 0, seats: 5e9, plain: 7, perUser: 8, burst: 2, log: 9 }

type App = Awaited<ReturnType<typeof start>>

const openOn = (kind: string, sql: any) =>
  start({
    store: kind === 'redis' ? redis.config : sql,
    sql,
    quotas: QUOTAS,
    clock: { time: TAKEN_AT },
  })

/** Leaves the servers as release 0.1 did. `edit` changes a copy of the fixture first. */
async function loadReleased(kind: string, sql: any, edit?: (data: any) => unknown) {
  const data = fixture(kind)
  edit?.(data)
  await loadTables(sql, data.tables)
  if (kind === 'redis') await loadKeys(redis, data.keys)
  return data.ids
}

async function load(kind: string, sql: any, edit?: (data: any) => unknown) {
  const ids = await loadReleased(kind, sql, edit)
  await migrateToV2(sql)
  return { ids, ...(await openOn(kind, sql)) }
}

/** Each unit of the fixture is counted once, in the store and in the ledger. */
async function expectWhole({ quotas, ledger, recorded, rows, setTime }: App) {
  expect((await quotas.snapshot(acme, { subjects: { user: 'a:b' } })).usage).toEqual(USAGE)
  await ledger.flush()
  expect([await recorded(acme), await recorded(acme, 'perUser')]).toEqual([120, 8])
  expect(await ledger.changes(acme)).toHaveLength(3)
  setTime(FEBRUARY)
  expect((await rows(acme)).filter(({ quota }) => quota === 'calls')).toMatchObject([
    { usage: 120, included: 100, credits: 20, overage: 0 },
  ])
}

/** All that is stored, but for the lanes. */
async function stored(kind: string, sql: any) {
  const tables = await withKnex(sql, async (db) => [
    await db('quota_records').whereNot('id', 'like', 'lane:%').orderBy('id'),
    await db('quota_journal').orderBy('id'),
    await db('quota_periods').orderBy(['tenant', 'quota']),
    await db('quota_backups').orderBy('id'),
  ])
  if (kind !== 'redis') return tables
  const keys = (await redis.call('keys', '*')).sort()
  return [tables, keys, await redis.call('lrange', 'quotas:1:j:lines', 0, -1)]
}

/** What anyone who has seen an id of format 1 can write. */
function forge(id: string, change: (body: any) => unknown) {
  const old = JSON.parse(Buffer.from(id.slice(4, -8), 'base64url').toString())
  change(old)
  const body = Buffer.from(JSON.stringify(old)).toString('base64url')
  return id.slice(0, 4) + body + digest(body).slice(0, 8)
}

/** Puts the journal's first entry, 30 calls, in a segment that was on its way to the ledger. */
function seal({ keys, tables }: any, isRecorded: boolean) {
  let segment = { id: 'sealed', source: 'database', position: 0 }
  const key = keys['quotas:1:j:head']
  if (key) {
    const head = JSON.parse(Buffer.from(key.hex, 'hex').toString())
    const position = head.sequence + 1
    const { source } = tables.quota_parcels.find((row: any) => row.position === head.sequence)
    segment = { id: `${head.era}.${position}`, source, position }
    const sealed = { ...head, id: segment.id, sequence: position, count: 1 }
    key.hex = Buffer.from(JSON.stringify(sealed)).toString('hex')
  } else tables.quota_journal[0].parcel = segment.id
  if (!isRecorded) return

  tables.quota_parcels.push(segment)
  const owner = { tenant: 'acme', quota: 'calls' }
  tables.quota_usage.push({ ...owner, starts_at: TAKEN_AT - 1000, amount: 30 })
  Object.assign(periodOf(tables, 'calls'), { amount: 120, covered: 20 })
}

const periodOf = (tables: any, quota: string) =>
  tables.quota_periods.find((row: any) => row.tenant === 'acme' && row.quota === quota)

/** Adds a charge of 45 calls that only the grace let through. */
function addOverage({ keys, tables }: any) {
  const counter = keys['quotas:1:{6v}c:calls:acme']
  if (counter) {
    const bytes = Buffer.from(counter.hex, 'hex')
    bytes.writeDoubleLE(145)
    counter.hex = bytes.toString('hex')
  } else {
    const row = tables.quota_records.find(({ id }: any) => id === '{6v}c:calls:acme')
    row.content = row.content.replace('100,[1924992000000,100]', '145,[1924992000000,145]')
  }
  periodOf(tables, 'calls').amount += 45
}

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  describe.each(['database', ...(has('redis-server') ? ['redis'] : [])])(
    'format 1, %s store',
    (kind) => {
      test('counters of every kind', async () => {
        const { quotas } = await load(kind, backend.server.config)
        const { usage, statuses } = await quotas.snapshot(acme, { subjects: { user: 'a:b' } })
        expect(usage).toEqual({
          calls: 120,
          tokens: 0,
          seats: 5e9,
          plain: 7,
          perUser: 8,
          burst: 2,
          log: 9,
        })
        expect(Object.fromEntries(statuses.map((status) => [status.quota, status]))).toMatchObject({
          calls: { credits: 30, overage: 0 },
          tokens: { held: 40 },
          log: { blockedUntil: new Date(TAKEN_AT + 300_000) },
        })
      })

      test('receipts, and the ids of decisions and reservations', async () => {
        const { quotas, ids } = await load(kind, backend.server.config)
        const replay = await quotas.attempt(acme, { calls: 30 }, { idempotencyKey: 'job' })
        expect(replay).toMatchObject({ replayed: true, statuses: [{ used: 120 }] })
        expect(await quotas.grant(acme, 'calls', 50, { id: 'pack' })).toBe(false)
        expect([await quotas.refund(ids.refunded), await quotas.refund(ids.decision)]).toEqual([
          false,
          true,
        ])
        expect(await quotas.commit(ids.reservation, { tokens: 25 })).toBe(true)
        expect((await quotas.check(acme, { calls: 0, tokens: 0 })).statuses).toMatchObject([
          { used: 90, credits: 50 },
          { used: 25, held: 0 },
        ])
      })

      test('the journal and the ledger', async () => {
        const { ledger, ids, recorded, rows, setTime } = await load(kind, backend.server.config)
        expect(await recorded(acme)).toBe(90)
        await ledger.flush()
        expect([await recorded(acme), await recorded(acme, 'perUser')]).toEqual([120, 8])
        expect(await ledger.changes(acme)).toMatchObject([
          { action: 'refund', actor: 'billing' },
          { action: 'grant', grantId: 'pack' },
          { action: 'reset', actor: 'support' },
        ])
        expect(await rows(long)).toMatchObject([
          { id: ids.statement, tenantId: long.id, usage: 130, overage: 30 },
        ])
        setTime('2031-02-01T00:00Z')
        expect((await rows(acme)).find(({ quota }) => quota === 'calls')).toMatchObject({
          usage: 120,
          overage: 0,
        })
      })

      test('an exported row keeps its id and figures, and a refund corrects it', async () => {
        const { quotas, rows, ids } = await load(kind, backend.server.config, ({ tables }) => {
          Object.assign(tables.quota_periods[0], { covered: 10, stated_overage: 20 })
          tables.quota_statements[0].overage = 20
        })
        const row = {
          id: ids.statement,
          tenantId: long.id,
          quota: 'calls',
          periodStart: new Date('2030-12-01'),
          periodEnd: new Date('2031-01-01'),
          closedAt: new Date('2031-01-15T12:00Z'),
          ...{ revision: 0, limit: 100, usage: 130, included: 100, credits: 10, overage: 20 },
        }
        expect(await rows(long)).toEqual([row])

        const line = [['calls', '', 5, 0, 100], Date.parse('2030-12-20'), 0, [], 130]
        const id = forge(ids.refunded, (old) => old.splice(0, 4, 'december', long.id, null, [line]))
        expect(await quotas.refund(id)).toBe(true)
        expect(await rows(long)).toMatchObject([row, { revision: 1, usage: -5, overage: -5 }])
      })

      test("a higher limit forgives the running period's overage", async () => {
        const { quotas, rows, setTime } = await load(kind, backend.server.config, addOverage)
        expect((await quotas.check(acme, { calls: 0 })).statuses[0].overage).toBe(45)
        await quotas.refresh({ ...acme, limits: { calls: 140 } })
        setTime(FEBRUARY)
        expect((await rows(acme)).filter(({ quota }) => quota === 'calls')).toMatchObject([
          { usage: 165, included: 140, credits: 20, overage: 5, limit: 140 },
        ])
      })

      test('refunded credits go back to the grant that paid', async () => {
        const { quotas, ids } = await load(kind, backend.server.config)
        await quotas.revoke(acme, 'calls', 'pack')
        expect(await quotas.refund(ids.decision)).toBe(true)
        expect((await quotas.check(acme, { calls: 0 })).statuses[0].credits).toBe(0)
      })

      test('ids are honoured only while a real one could be settled', async () => {
        const { quotas, ids, clock } = await load(kind, backend.server.config)
        const later = forge(ids.decision, (old) => (old[3][0][1] = TAKEN_AT + 1))
        await expect(quotas.refund(later)).rejects.toThrow('unsigned id of release 0.1')

        // A snapshot's charge can be refunded for more than a year, so only the conversion ends this.
        const seats = (nonce: string) =>
          forge(ids.refunded, (old) => {
            old[0] = nonce
            old[3][0][0][0] = 'seats'
            old[3][0][2] = 1 // The generation of the fixture's seats, which were set once.
          })
        clock.time += 30 * DAY
        expect(await quotas.refund(seats('first'))).toBe(true)
        clock.time += 30 * DAY
        expect(await quotas.refund(seats('second'))).toBe(false)
        expect([await quotas.refund(ids.decision), await quotas.commit(ids.reservation)]).toEqual([
          false,
          false,
        ])
        expect(await quotas.getUsage(acme, 'seats')).toBe(5e9 - 1)
      })

      test('ids are refused by a store that never had format 1', async () => {
        const { quotas, ids } = await load(kind, backend.server.config, (data) =>
          Object.assign(data, { keys: {}, tables: {} })
        )
        await expect(quotas.refund(ids.decision)).rejects.toThrow('not one from this store')
      })

      test('a skipped step is named, and nothing changes until it is made', async () => {
        const sql = backend.server.config
        await loadReleased(kind, sql)
        const before = await stored(kind, sql)
        const app = await openOn(kind, sql)
        const { quotas, components, rows } = app

        components.environment.ledger!.hasMigration = () => false
        await expect(quotas.consume(acme, 'calls')).rejects.toThrow(
          'run "node ace configure adonisjs-tenant-quotas" and then "node ace migration:run"'
        )
        components.environment.ledger!.hasMigration = () => true
        const migration = 'release 0.1: run "node ace migration:run"'
        await expect(quotas.consume(acme, 'calls')).rejects.toThrow(migration)
        await expect(rows(acme)).rejects.toThrow(migration)
        expect(await stored(kind, sql)).toEqual(before)

        await migrateToV2(sql)
        await expectWhole(app)
      })

      test('an old process that still writes is named, and nothing changes until it stops', async () => {
        const sql = backend.server.config
        const app = await load(kind, sql)
        const before = await stored(kind, sql)
        onTestFinished(() => void (watch.duration = 0))
        watch.duration = 500

        let isWriting = true
        const writing = withKnex(sql, async (db) => {
          for (let batch = 0; isWriting; await sleep(20)) {
            const text = `${batch++}`
            if (kind === 'redis')
              await redis.call('setrange', 'quotas:1:{8n}w:d74KwY6YLL3K', 0, text)
            else await db('quota_records').where('id', 'like', 'lane:%').update({ content: text })
          }
        })
        const error = await app.quotas.consume(acme, 'calls').catch((thrown) => thrown)
        isWriting = false
        await writing
        expect(error.message).toContain('stop all old processes')
        expect(await stored(kind, sql)).toEqual(before)
        await expectWhole(app)
      })

      test('two processes convert at once', async () => {
        const sql = backend.server.config
        const [one, other] = [await load(kind, sql), await openOn(kind, sql)]
        await Promise.all([one, other].map(({ quotas }) => quotas.getUsage(acme, 'calls')))
        await expectWhole(other)
        expect(await countRows(sql, 'quota_periods')).toBe(0)
      })

      test.each([
        ['sealed and not recorded', false],
        ['recorded and not dropped', true],
      ])('a segment that was %s counts once', async (_, isRecorded) => {
        await expectWhole(await load(kind, backend.server.config, (data) => seal(data, isRecorded)))
      })

      test('the migration can be rolled back and run again', async () => {
        const sql = backend.server.config
        await loadReleased(kind, sql)
        const statements = () => withKnex(sql, (db) => db('quota_statements'))
        const before = await statements()
        await migrateToV2(sql)
        await withKnex(sql, (db) => ledgerTablesV2.drop(db.schema))
        expect(await statements()).toEqual(before)
        expect(await withKnex(sql, (db) => db.schema.hasTable('quota_totals'))).toBe(false)
        await migrateToV2(sql)
        await expectWhole(await openOn(kind, sql))
      })

      test.runIf(kind === 'redis').each([
        ['before', false, 90, 50],
        ['after', true, 120, 30],
      ])('Redis is emptied %s the first flush of format 2', async (_, flushes, calls, credits) => {
        const { quotas, ledger, recorded, ids } = await load(kind, backend.server.config)
        expect(await quotas.getUsage(acme, 'calls')).toBe(120)
        if (flushes) await ledger.flush()
        await redis.call('flushall')

        const next = await openOn(kind, backend.server.config)
        const { usage, statuses } = await next.quotas.snapshot(acme)
        expect(usage).toMatchObject({ calls, seats: 5e9, plain: 7 })
        expect(statuses.find(({ quota }) => quota === 'calls')!.credits).toBe(credits)
        expect(await next.quotas.grant(acme, 'calls', 50, { id: 'pack' })).toBe(false)
        expect(await recorded(acme)).toBe(120)
        expect(await next.quotas.refund(ids.decision)).toBe(true)
        expect(await next.quotas.getUsage(acme, 'calls')).toBe(calls - 30)
      })

      test.runIf(kind === 'redis')('backups', async () => {
        const { quotas } = await load(kind, backend.server.config)
        await redis.call('flushall')
        expect((await quotas.snapshot(acme)).usage).toMatchObject({
          calls: 90,
          seats: 5e9,
          plain: 7,
        })
        expect((await quotas.check(acme, { calls: 0 })).statuses[0].credits).toBe(50)
      })
    }
  )
})

describe.runIf(has('redis-server'))('format 1, Redis with no ledger', () => {
  test('counters, credits, holds and ids', async () => {
    const { keys, ids } = fixture('redis')
    await loadKeys(redis, keys)
    await redis.call('del', 'quotas:1:j:head', 'quotas:1:j:lines')
    const { quotas } = await openOn('redis', undefined)
    const { usage, statuses } = await quotas.snapshot(acme, { subjects: { user: 'a:b' } })
    expect(usage).toEqual(USAGE)
    expect(statuses.filter(({ overage }) => overage > 0)).toMatchObject([{ quota: 'seats' }])
    expect(await quotas.refund(ids.decision)).toBe(true)
    expect(await quotas.commit(ids.reservation, { tokens: 25 })).toBe(true)
    expect((await quotas.check(acme, { calls: 0, tokens: 0 })).statuses).toMatchObject([
      { used: 90, credits: 50, overage: 0 },
      { used: 25, held: 0 },
    ])
    expect(await redis.call('keys', 'quotas:1:*')).toEqual([])
  })
})
