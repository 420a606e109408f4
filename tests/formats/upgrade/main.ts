// npm run test:upgrade -- [--tenants=100000] [--store=redis|cluster|database]
//
// Release 0.1 writes the data, and then answers questions about a copy of it. These sources convert
// the data, are killed twice on the way, and must give the same answers.
import assert from 'node:assert/strict'
import { execFileSync, fork } from 'node:child_process'
import { once } from 'node:events'
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { ledgerTablesV2 } from '../../../src/stores/sql/schema.js'
import { RELEASED, migrate } from '../../helpers/migrate.js'
import { eventually, startCluster, startPostgres, startRedis } from '../../helpers/servers.js'
import { countRows, withKnex } from '../../ledger/setup.js'
import type { Job } from './worker.js'

const RELEASE_COMMIT = 'f8b637e'
const ROOT = fileURLToPath(new URL('../../..', import.meta.url))

const COUNT_KEYS = `
  local cursor, count = '0', 0
  repeat
    local found = redis.call('SCAN', cursor, 'MATCH', ARGV[1], 'COUNT', 10000)
    for _, key in ipairs(found[2]) do
      if key:sub(-6) ~= '/holds' then count = count + 1 end
    end
    cursor = found[1]
  until cursor == '0'
  return count`

const { values: flags } = parseArgs({
  options: {
    tenants: { type: 'string', default: '100000' },
    store: { type: 'string', default: 'redis' },
  },
})
const tenants = Number(flags.tenants)
assert(Number.isInteger(tenants) && tenants >= 1000, '--tenants must be 1000 or more')
assert(/^(redis|cluster|database)$/.test(flags.store), '--store is redis, cluster or database')

async function timed<T>(what: string, work: () => T | Promise<T>) {
  const start = performance.now()
  const result = await work()
  console.log(`${what}: ${((performance.now() - start) / 1000).toFixed(1)} s`)
  return result
}

function buildRelease(into: string) {
  mkdirSync(into)
  const backupSource = join(into, 'release.tar')
  execFileSync('git', ['archive', '-o', backupSource, RELEASE_COMMIT], { cwd: ROOT })
  execFileSync('tar', ['-xf', backupSource], { cwd: into })
  symlinkSync(join(ROOT, 'node_modules'), join(into, 'node_modules'))
  const tsc = ['node_modules/typescript/bin/tsc', '--noCheck', '--declaration', 'false']
  execFileSync(process.execPath, tsc, { cwd: into, stdio: 'inherit' })
  const lua = 'src/stores/redis/lua'
  cpSync(join(into, lua), join(into, 'build', lua), { recursive: true })
}

function readReport(file: string) {
  const lines = readFileSync(file, 'utf8').split('\n')
  const report = new Map(lines.map((line) => line.split('\t') as [string, string]))
  assert.equal(report.size, lines.length, 'A row was exported twice')
  return report
}

/** Prints a few differences of each kind, and returns how many there are in all. */
function compare(old: Map<string, string>, converted: Map<string, string>) {
  const [seen, differing] = [new Map<string, number>(), new Map<string, number>()]
  for (const key of new Set([...old.keys(), ...converted.keys()])) {
    const [kind] = key.split(':')
    const [group] = kind.split(',')
    seen.set(group, (seen.get(group) ?? 0) + 1)
    if (old.get(key) === converted.get(key)) continue
    differing.set(kind, (differing.get(kind) ?? 0) + 1)
    if (differing.get(kind)! > 3) continue
    const [before, after] = [old, converted].map((one) => one.get(key)?.split('],[') ?? ['none'])
    const only = (these: string[], those: string[]) => these.filter((one) => !those.includes(one))
    console.log(`${key}\n  0.1: ${only(before, after)}\n  now: ${only(after, before)}`)
  }
  console.log('Compared', Object.fromEntries(seen))
  if (differing.size > 0) console.log('Differing', Object.fromEntries(differing))
  return [...differing.values()].reduce((sum, count) => sum + count, 0)
}

const folder = mkdtempSync(join(tmpdir(), 'quotas-upgrade-'))
const release = join(folder, 'release')
const postgres = await startPostgres()
const cluster = flags.store === 'cluster' ? await startCluster() : undefined
const nodes = cluster?.nodes ?? (flags.store === 'redis' ? [await startRedis()] : [])

const database = (name: string) => ({
  ...postgres.config,
  connection: { ...postgres.config.connection, database: name },
})
const sql = database('app')

/** Runs a worker to its end or, with `kills`, until that says so of its progress. */
async function run(job: Partial<Job>, kills?: (done: Record<string, number>) => boolean) {
  const store = cluster?.config ?? nodes[0]?.config ?? job.sql ?? sql
  const child = fork(
    new URL('worker.ts', import.meta.url),
    [JSON.stringify({ store, sql, tenants, folder, ...job })],
    { execArgv: ['--import=@poppinss/ts-exec'] }
  )
  child.on('message', (done: any) => kills?.(done) && child.kill('SIGKILL'))
  const [code, signal] = await once(child, 'exit')
  assert.equal(signal ?? code, kills ? 'SIGKILL' : 0, `How "${job.task}" ended`)
}

async function countKeys(pattern: string) {
  const counts = await Promise.all(nodes.map((node) => node.call('eval', COUNT_KEYS, 0, pattern)))
  return counts.reduce((sum, count) => sum + count, 0)
}

/** On SQL only counters move, and the conversion also rewrites keys and leases in place. */
const countRecords = (pattern: string) =>
  withKnex(sql, async (db) =>
    Number((await db('quota_records').whereRaw('id ~ ?', pattern).count())[0].count)
  )
const oldKeys = () =>
  nodes.length > 0 ? countKeys('quotas:1:{??}[^j]:*') : countRecords('^.{4}[cbl]:')

async function restoreRedis() {
  for (const node of nodes) await node.kill()
  for (const node of nodes) await node.start()
  for (const node of cluster?.nodes ?? [])
    await eventually(async () => /state:ok/.test(await node.call('cluster', 'info')))
}

function requireMidway(what: string, left: number, all: number) {
  console.log(`  ${all - left} of ${all} ${what} were converted`)
  assert(left > 0.1 * all && left < 0.9 * all, `The kill did not land amid the ${what}`)
}

try {
  await timed('Built release 0.1', () => buildRelease(release))
  await withKnex(postgres.config, (db) => db.raw('create database app'))
  await migrate(sql, RELEASED)
  await timed(`Wrote ${tenants} tenants`, () => run({ task: 'write', release }))
  const waiting = nodes.length ? await countKeys('*j:lines') : await countRows(sql, 'quota_journal')
  assert(waiting > 0, 'The journal is empty')

  for (const node of nodes) await node.call('save')
  await withKnex(postgres.config, (db) => db.raw('create database copy template app'))
  await timed('Release 0.1 reported', () => run({ task: 'report', release, sql: database('copy') }))
  await restoreRedis()

  await migrate(sql, [ledgerTablesV2])
  const [periods, keys] = [await countRows(sql, 'quota_periods'), await oldKeys()]
  await timed('Killed amid the ledger', () =>
    run({ task: 'convert' }, (done) => done.periods > periods / 2)
  )
  const moved = await countRows(sql, 'quota_totals')
  const left = await countRows(sql, 'quota_periods')
  requireMidway('periods', left, left + moved)
  await timed('Killed amid the store', () =>
    run({ task: 'convert' }, (done) => done.keys > keys / 2)
  )
  requireMidway('keys', await oldKeys(), keys)
  await timed('Converted the rest', () => run({ task: 'convert' }))
  assert.deepEqual([await oldKeys(), await countRows(sql, 'quota_periods')], [0, 0])

  await timed('These sources reported', () => run({ task: 'report' }))
  const [old, converted] = ['old.txt', 'new.txt'].map((name) => readReport(join(folder, name)))
  const differences = compare(old, converted)
  console.log(`${differences} differences`)
  if (differences > 0) process.exitCode = 1
} finally {
  await Promise.all([postgres, ...nodes].map((server) => server.stop()))
  rmSync(folder, { recursive: true, force: true })
}
