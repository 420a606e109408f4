// What a process was told. It goes to a file as it happens, so that a kill cannot take it along.
import { openSync, readFileSync, writeSync } from 'node:fs'
import type { Job, Units } from './workload.js'

type Count =
  | 'answered'
  | 'degraded'
  | 'unavailable'
  | 'refused'
  /** Answers in which a fail-closed quota was past its limit. */
  | 'overLimit'
  /** Log lines about usage that was not recorded. */
  | 'lost'

/** These parts add up. */
type Sums = {
  counts: Partial<Record<Count, number>>
  /** From admitted calls, except those in `keyed`. */
  units: Units
  /** From calls that await their answer. Only kept by a process that is about to be killed. */
  inFlight: Units
  /** Warnings and errors, by their text. */
  logs: Record<string, number>
}

/** Processes share the ids in these parts, and each id counts once. */
type Sets = {
  /** Admitted jobs by idempotency key. */
  keyed: Record<string, Job>
  /** The tenant of each grant that was asked for, and of each that was confirmed. */
  asked: Record<string, number>
  granted: Record<string, number>
}

export type Tally = Sums & Sets
export type Delta = Partial<Tally> & { at: number }

function merge(target: Partial<Tally>, source: Partial<Tally>) {
  for (const part of ['counts', 'units', 'inFlight', 'logs'] as const) {
    if (!source[part]) continue
    const sums: Units = (target[part] ??= {})
    for (const [name, amount] of Object.entries(source[part])) {
      sums[name] = (sums[name] ?? 0) + amount
    }
  }
  for (const part of ['keyed', 'asked', 'granted'] as const) {
    if (source[part]) Object.assign((target[part] ??= {}), source[part])
  }
}

export function total(deltas: Partial<Tally>[]): Tally {
  const sum = { counts: {}, units: {}, inFlight: {}, logs: {}, keyed: {}, asked: {}, granted: {} }
  for (const delta of deltas) merge(sum, delta)
  return sum
}

export function openTally(path: string) {
  const file = openSync(path, 'a')
  let unwritten: Partial<Tally> = {}
  const add = (delta: Partial<Tally>) => merge(unwritten, delta)

  /** Writes this at once, with all that was added before it. */
  function write(delta: Partial<Tally> = {}) {
    add(delta)
    writeSync(file, `${JSON.stringify({ at: Date.now(), ...unwritten })}\n`)
    unwritten = {}
  }

  setInterval(write, 50).unref()
  process.once('exit', () => write())
  return { add, write, count: (name: Count) => add({ counts: { [name]: 1 } }) }
}

export type TallyWriter = ReturnType<typeof openTally>

export function readTally(path: string): Delta[] {
  // What follows the last line break is nothing, or a line that a kill cut short.
  const lines = readFileSync(path, 'utf8').split('\n').slice(0, -1)
  return lines.map((line) => JSON.parse(line))
}
