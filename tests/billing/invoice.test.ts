import { expect, onTestFinished, test, vi } from 'vitest'
import { Counter } from '../../src/core/counters/counter.js'
import { onStores, type Backend } from '../helpers/stores.js'
import { start } from '../ledger/scenes.js'
import { START } from '../ledger/setup.js'
import { WAYS, playMonths } from './invoice_run.js'
import { sharedOptions } from './model_apps.js'

const RUNS: Record<string, number> = { memory: 90, redis: 45 }

async function playRuns(backend: Backend, runs: number) {
  const options = await sharedOptions(backend)
  const billing = await start({ ...options, quotas: WAYS.billing })
  const rolling = await start({ ...options, quotas: WAYS.rolling })

  const invoices = []
  for (let seed = Number(process.env.INVOICE_SEED ?? 1); invoices.length < runs; seed++) {
    options.clock.time = START
    invoices.push(await playMonths({ billing, rolling }, seed))
  }
  return invoices
}

onStores('all', (backend) => {
  test('seeded months give the invoice of a model that keeps every unit', async () => {
    const invoices = await playRuns(
      backend,
      Number(process.env.INVOICE_RUNS ?? RUNS[backend.name] ?? 9)
    )
    expect(invoices.some(({ credits, overage }) => credits > 0 && overage > 0)).toBe(true)
  })
})

onStores(['memory'], (backend) => {
  test('the model finds it when a higher limit forgives nothing', async () => {
    const broken = vi.spyOn(Counter.prototype, 'forgivable', 'get').mockReturnValue(0)
    onTestFinished(() => broken.mockRestore())
    await expect(playRuns(backend, 9)).rejects.toMatchObject({ name: 'AssertionError' })
  })
})
