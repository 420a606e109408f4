// One process of the upgrade run, on the build of release 0.1 or on these sources.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { CONFIG, START, report, write } from './story.js'

export type Job = {
  task: 'write' | 'convert' | 'report'
  /** The folder of release 0.1. Left out, these sources. */
  release?: string
  store: any
  sql: any
  tenants: number
  folder: string
}

const TIMEOUT = 120_000

const { task, release, store: config, sql, tenants, folder }: Job = JSON.parse(process.argv[2])
const load = (path: string) =>
  import(release ? `${pathToFileURL(join(release, 'build/src', path))}` : `../../../src/${path}`)

async function open() {
  const clock = { time: START }
  const now = () => clock.time
  const { DatabaseStore } = await load('stores/database/store.js')
  const { RedisStore } = await load('stores/redis/store.js')
  const { createHarness } = await load('testing/harness.js')
  const sqlFolder = release ? 'sql' : 'stores/sql'
  const { Database } = await load(`${sqlFolder}/database.js`)
  const { ledgerTablesV1, ledgerTablesV2 = ledgerTablesV1 } = await load(`${sqlFolder}/schema.js`)
  const database = new Database(sql, ledgerTablesV2, TIMEOUT)

  const store = config.client
    ? new DatabaseStore(config, { timeout: TIMEOUT, now })
    : await RedisStore.create(config, { timeout: TIMEOUT })
  const settings = {
    ...CONFIG,
    clock: { now },
    resilience: { timeout: TIMEOUT },
    ledger: { flushEvery: '1 day' },
  }
  const harness = createHarness(store, settings, { database, hasMigration: () => true })
  if (!release) return { ...harness, store, clock, ledger: harness.components.ledger }

  const { Ledger } = await load('ledger/ledger.js')
  const ledger = (harness.engine.ledger = new Ledger(harness.engine, database, true))
  return { ...harness, store, clock, ledger }
}

/** Tells the parent how far the conversion is, so that it knows when to kill. */
async function watch(store: any) {
  const done = { periods: 0, keys: 0 }
  const { format1Opener } = await load('format1/open.js')
  const old = Object.getPrototypeOf(await format1Opener(store)())
  const { apply } = old
  old.apply = async function (partition: number, step: any) {
    await apply.call(this, partition, step)
    done.keys += step.remove.length
    process.send!(done)
  }

  const { Session } = await load('stores/sql/session.js')
  const { upsert } = Session.prototype
  Session.prototype.upsert = async function (table: string, key: any, rows: any[], merge: any) {
    await upsert.call(this, table, key, rows, merge)
    if (table !== 'quota_totals') return
    done.periods += rows.length
    process.send!(done)
  }
}

const app = await open()
const idsFile = join(folder, 'ids.json')
if (task === 'write') writeFileSync(idsFile, JSON.stringify(await write(app, tenants)))
if (task === 'convert') {
  await watch(app.store)
  const partitions = Array.from({ length: 12 }, (_, shard) =>
    app.components.client.partitionOf(shard)
  )
  await Promise.all(partitions.map((one) => app.components.upgrade.prepare(one)))
}
if (task === 'report') {
  const lines: string[] = []
  await report(app, JSON.parse(readFileSync(idsFile, 'utf8')), (kind, name, value) =>
    lines.push(`${kind}: ${name}\t${JSON.stringify(value)}`)
  )
  writeFileSync(join(folder, release ? 'old.txt' : 'new.txt'), lines.join('\n'))
}

for (const { level, message, fields } of app.logs) {
  if (level === 'info') continue
  console.error(message, fields)
  process.exitCode = 1
}
// With no shutdown, which would flush the journal.
process.exit()
