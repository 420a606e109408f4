// The steps of a charge, and the result that they add up to.
import { SETTLING_TIME } from '../core/counters/credits.js'
import { entryWith } from '../core/entries.js'
import { markerKey, onShard } from '../core/keys.js'
import type { ChargeOperation, Entry, Reading, SettleOperation } from '../core/operations.js'
import { compensation, type Charged } from './compensation.js'
import type { PendingOperation } from './pending_operation.js'
import { Unanswered, type Reply } from './unanswered.js'

type Readings = (Reading | undefined)[]

/** One operation of a charge, and the store's reply to it. */
export type Step = {
  operation: ChargeOperation
  reply: Reply
  /** If the store did not answer and the fallback refused, the fallback's readings. */
  refusal?: Readings
}

/** A charge over all of its steps. A reading is missing where the store did not answer. */
export type ChargeResult = {
  verdict: Reply['verdict']
  at: number
  /** If it took two steps, when the shared shard was charged. */
  sharedAt?: number
  readings: Readings
  text: string
  /** Why the store did not answer. */
  error?: Error
  /** The fallback refused it, and not the store. */
  isLocal?: boolean
}

/** Of a charge's replies, the first of these verdicts decides. */
const PRECEDENCE = ['replayed', 'conflict', 'refused', 'overflow', 'unanswered', 'applied']

/** Puts the readings of two steps back in the order of their entries. `shard` is the tenant's. */
export function mergeReadings(
  shard: number,
  entries: Entry[],
  ownReadings: Readings,
  sharedReadings: Readings
): Readings {
  const [own, shared] = [ownReadings.values(), sharedReadings.values()]
  return entries.map((entry) => (entry.shard === shard ? own : shared).next().value)
}

/** A step's time and readings. If it was not answered, the caller's time and none. */
export function charged(reply: Reply, now: number): Charged {
  return reply instanceof Unanswered
    ? { at: now, readings: [] }
    : { at: reply.at, readings: reply.readings }
}

/** The part of a charge that goes to one shard, without its idempotency key. */
export function partOn(
  { shard, items }: { shard: number; items: Entry[] },
  { enforcement, lease, at, limitsAt }: ChargeOperation
): ChargeOperation {
  const holds = lease && items.some(({ amount }) => amount === 0)
  const ownLease = holds ? { ...lease, key: onShard(shard, lease.key) } : undefined
  return { type: 'charge', enforcement, shard, entries: items, lease: ownLease, at, limitsAt }
}

/** A hold is no usage. Its entry stays, since a replay needs a reading for each. */
export function withoutHolds(operation: ChargeOperation, at: number): ChargeOperation {
  const entries = operation.entries.map((entry) => entryWith(entry, entry.amount, 0, at))
  return { ...operation, entries, lease: undefined }
}

/**
 * Takes back the shared step of a call whose key turned out to be another call's. Both a redo and a
 * pending step can find that out, so it leaves a marker.
 */
export function undoSharedStep(
  step: ChargeOperation,
  result: Charged,
  owner: string
): PendingOperation {
  const undo = compensation(withoutHolds(step, result.at), result)
  const key = markerKey(step.shard, 'once', `${owner}.shared`)
  const once = { key, until: result.at + SETTLING_TIME }
  return { ...undo, operation: { ...(undo.operation as SettleOperation), once } }
}

export function decisiveReply(steps: Step[]): Reply {
  const rank = ({ verdict }: Reply): number => PRECEDENCE.indexOf(verdict)
  return steps.map(({ reply }) => reply).sort((a, b) => rank(a) - rank(b))[0]
}

export function resultOf(whole: ChargeOperation, steps: Step[], now: number): ChargeResult {
  const [last, shared] = steps
    .toReversed()
    .map(({ reply, refusal }) => (refusal ? { at: now, readings: refusal } : charged(reply, now)))
  const { verdict } = decisiveReply(steps)
  const isLocal = verdict === 'unanswered' && steps.some(({ refusal }) => refusal)
  return {
    verdict: isLocal ? 'refused' : verdict,
    at: last.at,
    sharedAt: shared?.at,
    readings: shared
      ? mergeReadings(whole.shard, whole.entries, last.readings, shared.readings)
      : last.readings,
    text: '',
    error: steps.map(({ reply }) => reply).find((reply) => reply instanceof Unanswered)?.error,
    isLocal,
  }
}
