import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { applyOperation } from '../../src/core/counters/apply_operation.js'
import { HOUR } from '../../src/core/windows/duration.js'
import { Aggregator } from '../../src/ledger/aggregator.js'
import { compact } from '../../src/ledger/compaction.js'
import { LoadedRecords } from '../../src/stores/database/records.js'
import { migrate } from '../helpers/migrate.js'
import { has, startRedis, startSqlite } from '../helpers/servers.js'
import { operationsFor } from '../stores/raw_operations.js'
import { start } from './scenes.js'
import { withKnex } from './setup.js'

/** Each tenant's totals of each hour, in the order that decides which limit is the newest. */
function summary(pages: string[]) {
  const aggregator = new Aggregator().add(pages.join('\n'))
  const totals = [...aggregator.slices()].flat(2)
  totals.sort((a, b) => a.tenant.localeCompare(b.tenant) || a.group.hour - b.group.hour)
  return [totals, aggregator.changes]
}

test('compacted lines say what the lines said, however often they are compacted', async () => {
  for (let seed = 1; seed <= 30; seed++) {
    const sources = [seed, seed + 100].map((one) => operationsFor(4 * one + 1, `t${one}`))
    const records = new LoadedRecords([])
    let [final, loose]: string[][] = [[], []]
    for (let turn = 0; turn < 40; turn++) {
      const from = records.lines.length
      for (const source of sources) {
        const { now, operations } = source.nextBatch()
        for (const one of operations) source.saw(one, applyOperation(records, one, now))
      }
      const replace = async (done: string[], rest: string[]) =>
        void ([final, loose] = [[...final, ...done], rest])
      await compact({ pages: [...loose, ...records.lines.slice(from)], replace })
    }
    expect(records.lines.length).toBeGreaterThan(20)
    expect(summary([...final, ...loose]), `seed ${seed}`).toEqual(summary(records.lines))
  }
})

describe.each(['memory', 'redis'])('a long SQL outage on %s', (kind) => {
  let [redis, sqlite]: any[] = []
  beforeAll(async () => {
    sqlite = await startSqlite()
    await migrate(sqlite.config)
    if (kind === 'redis' && has('redis-server')) redis = await startRedis()
  })
  afterAll(() => Promise.all([redis?.stop(), sqlite.stop()]))

  test.skipIf(kind === 'redis' && !has('redis-server'))(
    'reads no more in its last hours than in its first, and loses nothing',
    async () => {
      const { quotas, ledger, clock, store } = await start({
        store: redis?.config,
        sql: sqlite.config,
      })
      const tenants = Array.from({ length: 600 }, (_, id) => ({ id: `${id}`.padEnd(100, '-') }))
      const readByHour: number[] = []
      for (let hour = 0; hour < 72; hour++) {
        readByHour[hour] = 0
        for (let tick = 0; tick < 4; tick++, clock.time += HOUR / 4) {
          const some = tenants.filter((_, index) => (index + tick) % 2)
          await Promise.all(some.map((tenant) => quotas.track(tenant, 'tokens')))
          const loose = await store.journal.loose(0)
          if (!loose) continue
          const pages: string[] = await Array.fromAsync(loose.pages)
          readByHour[hour] += pages.join('').length
          await compact({ ...loose, pages })
        }
      }
      expect(Math.max(...readByHour.slice(60))).toBeLessThan(
        1.5 * Math.max(...readByHour.slice(0, 12))
      )

      await ledger.flush()
      const [[usage], [totals], [segments]] = await withKnex(sqlite.config, async (db) => [
        await db('quota_usage').count({ rows: '*' }).sum({ amount: 'amount' }),
        await db('quota_totals').sum({ included: 'included', overage: 'overage' }),
        await db('quota_parcels').max({ count: 'position' }),
      ])
      expect(usage).toEqual({ rows: 600 * 72, amount: 600 * 144 })
      expect(totals).toEqual({ included: 600 * 100, overage: 600 * 44 })
      // The backlog went in pieces. Redis's first position is that of its first use.
      expect(segments.count).toBeGreaterThan(redis ? 2 : 1)
    }
  )
})

test.skipIf(!has('redis-server'))(
  'pages of a compaction that never ended do not count',
  async () => {
    const [redis, sqlite] = [await startRedis(), await startSqlite()]
    onTestFinished(async () => void (await Promise.all([redis.stop(), sqlite.stop()])))
    await migrate(sqlite.config)
    const { quotas, ledger, store } = await start({ store: redis.config, sql: sqlite.config })
    const journal = (store as any).journal
    /** Stops after two pages, as a process that is killed does. */
    async function abandoned() {
      await quotas.track({ id: 'acme' }, 'calls', 5)
      const loose = await journal.loose(0)
      const page = (await Array.fromAsync(loose.pages)).join('\n')
      await expect(loose.replace([], [page, page, undefined])).rejects.toThrow()
    }
    await abandoned()
    await compact(await journal.loose(0))
    await abandoned()
    await ledger.flush()
    const [usage] = await withKnex(sqlite.config, (db) => db('quota_usage').sum({ sum: 'amount' }))
    expect(usage).toEqual({ sum: 10 })
  }
)
