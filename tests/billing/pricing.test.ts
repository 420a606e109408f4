import { expect, test } from 'vitest'
import { onStores, type Backend } from '../helpers/stores.js'
import { start } from '../ledger/scenes.js'
import { START } from '../ledger/setup.js'
import { sharedOptions } from './model_apps.js'
import { QUOTAS, playWeeks } from './pricing_run.js'

const RUNS: Record<string, number> = { memory: 20, redis: 12 }

async function playRuns(backend: Backend, runs: number, quotas: object = QUOTAS) {
  const app = await start({ ...(await sharedOptions(backend)), quotas })
  const periods = []
  const first = Number(process.env.PRICING_SEED ?? 1)
  for (let seed = first; seed < first + runs; seed++) {
    app.clock.time = START
    periods.push(...(await playWeeks(app, seed)).invoice('pool'))
  }
  return periods
}

onStores('all', (backend) => {
  test('seeded weeks on a pool give the invoice of a model that keeps every unit', async () => {
    const runs = Number(process.env.PRICING_RUNS ?? RUNS[backend.name] ?? 2)
    const periods = await playRuns(backend, runs)
    expect(periods.some(({ rolled }) => rolled > 0)).toBe(true)
  })
})

onStores(['memory'], (backend) => {
  const { pool, tokens } = QUOTAS
  test.for([
    ['a price is a little off', { tokens: { ...tokens, draws: { ...tokens.draws, per: 11 } } }],
    ['rollover has no cap', { pool: { ...pool, rollover: { periods: pool.rollover.periods } } }],
  ] as const)('the model finds it when %s', async ([, wrong]) => {
    const played = playRuns(backend, RUNS.memory, { ...QUOTAS, ...wrong })
    await expect(played).rejects.toMatchObject({ name: 'AssertionError' })
  })
})
