import { describe, expect, test } from 'vitest'
import { reconcile } from './reconcile.js'

const reading = (used: number, usage = used) => ({
  used,
  held: 0,
  overage: 0,
  recorded: usage,
  row: { usage, credits: 0, overage: 0 },
})

/** Tenant 200 has 10 units that must survive, 5 from the last second, and 2 in flight. */
const KILLED = {
  name: 'killed',
  killedAt: 5000,
  deltas: [
    { at: 3999, units: { 'open 1': 7, 'open 200': 10, 'allOpen': 7 } },
    { at: 4500, units: { 'open 200': 5 }, inFlight: { 'open 200': 2 } },
  ],
}

function check(changes: object, forgets = true) {
  const stored = { 'open 1': reading(7), 'open 200': reading(15), 'allOpen': reading(7) }
  return reconcile([KILLED], { ...stored, ...changes }, { decisions: 100_000, forgets })
}

describe('the check of a chaos run', () => {
  test.for([
    [9, 1, 6],
    [10, 0, 5],
    [17, 0, 0],
    [18, 1, 0],
  ])('takes %d units after a kill as %d off and %d short', ([used, off, killShort]) => {
    const { errors, kills } = check({ 'open 200': reading(used) })
    expect(errors).toMatchObject({ storeOff: off, ledgerOff: off })
    expect(kills).toEqual({ killShort, lastSecond: 5 })
  })

  test('wants Redis and the ledger to agree on what a kill lost', () => {
    expect(check({ 'open 200': reading(12, 13) }).failed).toEqual(['storeOff'])
  })

  test('allows nothing for a kill on other tenants', () => {
    expect(check({ 'open 1': reading(6) }).failed).toEqual(['storeOff', 'ledgerOff'])
  })

  test.for([
    [5, { small: 3, large: 2 }, { small: 1, large: 4 }, []],
    [4, { small: 3, large: 2 }, { large: 4 }, ['storeOff', 'ledgerOff', 'partsOff']],
    [5, { small: 2, large: 3 }, { small: 1, large: 4 }, ['partsOff']],
    [5, { small: 3, large: 2 }, { small: 1, large: 3 }, ['partsOff']],
  ] as const)(
    'judges a pool at %d, with tokens %o and parts %o',
    ([used, tokens, pool, failed]) => {
      // They cost 0.9 and 3.2.
      const units = { 'tokens 1': 5, 'tokens 1 small': 3, 'tokens 1 large': 2 }
      const stored = {
        'tokens 1': { ...reading(5), row: { usage: 5, credits: 5, overage: 0 }, parts: [tokens] },
        'pool 1': { ...reading(used), parts: [pool] },
      }
      const lives = [{ name: 'only', deltas: [{ at: 0, units }] }]
      expect(reconcile(lives, stored, { decisions: 100_000 }).failed).toEqual(failed)
    }
  )

  test('excuses a global counter only where Redis forgets', () => {
    expect(check({ allOpen: reading(8) })).toMatchObject({ failed: [], errors: { sharedOver: 1 } })
    expect(check({ allOpen: reading(8) }, false).failed).toEqual(['sharedOver'])
    expect(check({ allOpen: reading(6) }, false).failed).toEqual(['sharedShort'])
  })
})
