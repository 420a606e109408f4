// npm run chaos -- [--seed 1] [--only run,...] [--faults kind,...] [--scale 0.2] [--unprotected]
import { chooseRuns } from './flags.js'
import { runChaos } from './run.js'

const LEGEND = `
answered         Decisions that the store made. Degraded ones and 503s (unavailable) come on top.
killShort        Units that killed processes admitted for their own tenants, and no invoice has.
lastSecond       Units that they admitted in their last second. A shortfall beyond these is "Off".
…Off             Units by which tenants' counters and bills differ from what clients were told.
held, lost       Units that are still held, and log lines about usage that was not recorded.
overLimit        Answers and counters past a fail-closed limit.
shared…          Units by which the global counters are over or short.
Where Redis loses acknowledged writes, overLimit and sharedOver are reported and do not fail the run.
`

function runsOrExit() {
  try {
    return chooseRuns()
  } catch (error) {
    console.error((error as Error).message)
    process.exit(1)
  }
}

const table: Record<string, Record<string, number>> = {}
const failures: string[] = []
for (const [name, options] of runsOrExit()) {
  console.log(`${name}: running with seed ${options.seed}`)
  const started = performance.now()
  try {
    const { faults, counts, kills, errors, failed, wrong, timeline } = await runChaos(options)
    console.log(faults)
    if (failed.length > 0) {
      failures.push(`${name} (${failed.join(', ')})`)
      console.log(`${timeline}\n${wrong.length} mismatches`)
      // The last ones are where the tenants of killed processes are.
      const shown = wrong.length > 20 ? [...wrong.slice(0, 10), '…', ...wrong.slice(-10)] : wrong
      for (const line of shown) console.log(`  ${line}`)
    }

    const seconds = Math.round((performance.now() - started) / 1000)
    const figures = { faults: options.faults, ...counts, ...kills, ...errors, seconds }
    for (const [figure, amount] of Object.entries(figures)) {
      const { all = 0, ...others } = table[figure] ?? {}
      table[figure] = { ...others, [name]: amount, all: all + amount }
    }
  } catch (error) {
    failures.push(`${name} (did not finish)`)
    console.log(error)
  }
}

console.table(table)
console.log(LEGEND)
console.log(failures.length > 0 ? `FAILED: ${failures.join(', ')}` : 'Exact in every run.')
if (failures.length > 0) process.exitCode = 1
