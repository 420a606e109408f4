import { describe, expect, test } from 'vitest'
import { has } from '../helpers/servers.js'
import { runChaos } from './run.js'
import { RUNS } from './runs.js'

const SHORT = { seed: 1, decisions: 10_000, processes: 2 }

describe.skipIf(!has('redis-server') || !has('initdb')).concurrent('a short chaos run', () => {
  test.for(['standalone', 'cluster'] as const)('is exact on %s', async (name) => {
    const run = await runChaos({ ...RUNS[name], ...SHORT, faults: 9 })
    expect(run.wrong, run.timeline).toEqual([])
    expect(run.failed, run.timeline).toEqual([])
    expect(Math.min(...Object.values(run.counts))).toBeGreaterThan(0)
  })

  test('finds the difference when batches have no ids', async () => {
    const { failed } = await runChaos({
      ...RUNS.standalone,
      ...SHORT,
      faults: 8,
      unprotected: true,
    })
    expect(failed).toEqual(expect.arrayContaining(['storeOff', 'ledgerOff', 'overageOff']))
  })
})
