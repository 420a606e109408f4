import { describe, expect, test } from 'vitest'
import { has } from '../helpers/servers.js'
import { runChaos } from './run.js'

const SHORT = { seed: 1, decisions: 10_000, processes: 2 }

describe.skipIf(!has('redis-server') || !has('initdb')).concurrent('a short chaos run', () => {
  test.for(['standalone', 'cluster'] as const)('is exact on %s', async (topology) => {
    const { counts, errors, wrong } = await runChaos({ ...SHORT, topology, faults: 9 })
    expect(wrong).toEqual([])
    expect(errors).toEqual({
      storeOff: 0,
      ledgerOff: 0,
      creditsOff: 0,
      overageOff: 0,
      held: 0,
      overLimit: 0,
      lost: 0,
    })
    expect(Math.min(...Object.values(counts))).toBeGreaterThan(0)
  })

  test('finds the difference when batches have no ids', async () => {
    const { errors } = await runChaos({
      ...SHORT,
      topology: 'standalone',
      faults: 8,
      unprotected: true,
    })
    expect(errors.storeOff).toBeGreaterThan(0)
    expect(errors.ledgerOff).toBeGreaterThan(0)
    expect(errors.overageOff).toBeGreaterThan(0)
  })
})
