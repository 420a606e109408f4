// npm run chaos -- [--seed 1] [--unprotected]
import { parseArgs } from 'node:util'
import { runChaos, type Options } from './run.js'

const RUNS: Omit<Options, 'seed'>[] = [
  { topology: 'standalone', decisions: 750_000, faults: 100 },
  { topology: 'cluster', decisions: 250_000, faults: 100 },
  { topology: 'sentinel', decisions: 100_000, faults: 1 },
]

const { values } = parseArgs({
  options: { seed: { type: 'string', default: '1' }, unprotected: { type: 'boolean' } },
})
if (!/^\d{1,6}$/.test(values.seed)) {
  console.error(`--seed must be a whole number below 1000000, not "${values.seed}"`)
  process.exit(1)
}

const rows: Record<string, object> = {}
for (const run of RUNS) {
  console.log(`${run.topology}: running with seed ${values.seed}`)
  const started = performance.now()
  const { faults, counts, errors, wrong } = await runChaos({
    ...run,
    ...values,
    seed: Number(values.seed),
  })
  console.log(faults)
  for (const line of wrong.slice(0, 10)) console.log(`  ${line}`)
  const seconds = Math.round((performance.now() - started) / 1000)
  rows[run.topology] = { faults: run.faults, ...counts, ...errors, seconds }

  // A failover may lose writes that Redis had acknowledged, so that run only reports.
  if (run.topology !== 'sentinel' && Object.values(errors).some(Boolean)) process.exitCode = 1
}

console.table(rows)
console.log(
  'The …Off columns: units by which the counters and the bill differ from what clients were told.'
)
console.log(process.exitCode ? 'FAILED' : 'Exact on standalone and cluster.')
