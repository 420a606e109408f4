import { describe, expect, test } from 'vitest'
import { has } from '../helpers/servers.js'
import { runChaos, type Options } from './run.js'
import { RUNS, type Run } from './runs.js'

const SHORT = { seed: 1, decisions: 10_000, processes: 2 }

const lacksServers = !has('redis-server') || !has('initdb')

async function expectExact(options: Options) {
  const run = await runChaos(options)
  expect(run.wrong.slice(0, 10), run.timeline).toEqual([])
  expect(run.failed, run.timeline).toEqual([])
  return run
}

describe.skipIf(lacksServers).concurrent('a short chaos run', () => {
  test.for(['standalone', 'cluster'] as const)('is exact on %s', async (name) => {
    const { counts } = await expectExact({ ...RUNS[name], ...SHORT, faults: 9 })
    expect(Math.min(...Object.values(counts))).toBeGreaterThan(0)
  })

  test('finds the difference when batches have no ids', async () => {
    const { failed } = await runChaos({
      ...RUNS.standalone,
      ...SHORT,
      faults: 8,
      unprotected: true,
    })
    expect(failed).toEqual(
      expect.arrayContaining(['storeOff', 'ledgerOff', 'overageOff', 'partsOff'])
    )
  })
})

/** One fault of each of these kinds. */
function shortened(run: Run, names: string[]): Options {
  const kinds = Object.fromEntries(names.map((name) => [name, run.kinds[name]]))
  return { ...run, ...SHORT, kinds, faults: names.length }
}

// One at a time, because a process that is starved of CPU cannot save its usage within a second.
describe.skipIf(lacksServers)('a short chaos run in which Redis loses data', () => {
  test.for([
    ['dumps', ['restart', 'restart-twice', 'sql-cut+restart']],
    ['empty', ['restart', 'stalled-replies+restart', 'sql-cut+restart']],
    ['evictions', Object.keys(RUNS.evictions.kinds)],
    ['sentinel', ['cut-replica+failover', 'stalled-replica+failover']],
    ['replicas', ['cut-replica+failover', 'stalled-replica+failover']],
  ] as const)('is exact with %s', async ([name, kinds]) => {
    await expectExact(shortened(RUNS[name], [...kinds]))
  })

  test('loses no more than the last second of a killed process', async () => {
    const kinds = ['restart+sigterm', 'sql-cut+restart+sigkill']
    const { kills } = await expectExact(shortened(RUNS.processes, kinds))
    expect(kills.lastSecond).toBeGreaterThan(0)
  })
})
