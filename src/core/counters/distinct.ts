// Counts a subject once in a period. `lua/distinct.lua` is the twin of this file.
//
// The subject's marker has a word for each period, "start.generation:calls". With the number of
// calls, a refund can tell whether it was the subject's only one.
import type { Counter } from './counter.js'
import { SETTLING_TIME } from './credits.js'
import type { Marker } from './state.js'

function readMarker({ records, entry, now }: Counter): Marker | undefined {
  const marker = records.get(entry.distinct!) as Marker | undefined
  return marker && marker.expiresAt > now ? marker : undefined
}

function wordsOf(marker: Marker | undefined): string[] {
  return marker?.text?.split(' ') ?? []
}

function labelOf({ period }: Counter): string {
  return `${period!.id}.${period!.generation}:`
}

function callsOf(counter: Counter): number {
  if (!counter.period) return 0
  const label = labelOf(counter)
  const word = wordsOf(readMarker(counter)).find((one) => one.startsWith(label))
  return Number(word?.slice(label.length) ?? 0)
}

/** Turns a number of calls into what they change: 1 for a new subject, and -1 for its last refund. */
export function openDistinct(counter: Counter): void {
  const { amount, held } = counter
  const calls = callsOf(counter)
  counter.isCounted = calls > 0
  if (amount < 0) counter.amount = calls > 0 && calls <= -amount ? -1 : 0
  else counter.amount = calls > 0 ? 0 : Math.min(1, amount)
  counter.held = calls > 0 ? 0 : Math.min(1, held)
}

export function countCalls(counter: Counter): void {
  const { records, entry, rule, period, now } = counter
  if (!period || entry.amount === 0) return
  const [marker, label] = [readMarker(counter), labelOf(counter)]
  const calls = callsOf(counter) + entry.amount
  const oldest = now - SETTLING_TIME - 2 * (rule.end - rule.start)
  const words = wordsOf(marker).filter(
    (word) => !word.startsWith(label) && Number.parseInt(word) >= oldest
  )
  if (calls > 0) words.push(label + calls)
  const expiresAt = Math.max(marker?.expiresAt ?? 0, period.end + rule.keep)
  if (words.length > 0) records.set(entry.distinct!, { expiresAt, text: words.join(' ') })
  else if (marker) records.delete(entry.distinct!)
}
