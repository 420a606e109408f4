import { parseArgs } from 'node:util'
import type { Options } from './run.js'
import { RUNS, type Run } from './runs.js'

function namesIn(flag: string, lists: string[] | undefined, known: string[]) {
  const names = lists?.flatMap((list) => list.split(',')) ?? known
  const unknown = names.find((name) => !known.includes(name))
  if (unknown === undefined) return names
  throw new Error(`--${flag} takes any of ${[...new Set(known)].join(', ')}, not "${unknown}"`)
}

/** The runs that the command line asks for, by name. */
export function chooseRuns(): [string, Options][] {
  const { values } = parseArgs({
    options: {
      seed: { type: 'string', default: '1' },
      scale: { type: 'string', default: '1' },
      only: { type: 'string', multiple: true },
      faults: { type: 'string', multiple: true },
      unprotected: { type: 'boolean' },
    },
  })
  if (!/^\d{1,6}$/.test(values.seed)) {
    throw new Error(`--seed must be a whole number below 1000000, not "${values.seed}"`)
  }
  const scale = Number(values.scale)
  if (!(scale >= 0.01 && scale <= 100)) {
    throw new Error(`--scale must be a number from 0.01 to 100, not "${values.scale}"`)
  }

  const only = namesIn('only', values.only, Object.keys(RUNS))
  const runs = Object.entries<Run>(RUNS).filter(([name]) => only.includes(name))
  const known = runs.flatMap(([, run]) => Object.keys(run.kinds))
  const wanted = namesIn('faults', values.faults, known)

  return runs.flatMap(([name, run]) => {
    const kinds = Object.entries(run.kinds).filter(([kind]) => wanted.includes(kind))
    const options = {
      ...run,
      kinds: Object.fromEntries(kinds),
      faults: Math.ceil(run.faults * scale),
      decisions: Math.ceil(run.decisions * scale),
      seed: Number(values.seed),
      unprotected: values.unprotected,
    }
    return kinds.length > 0 ? [[name, options]] : []
  })
}
