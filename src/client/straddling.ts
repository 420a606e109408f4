// An operation that was made before the store turned out to be a cluster can have entries on two
// partitions: the tenant's and the shared one. It is then sent as the coordinator would have.
import { SHARED_SHARD, onShard } from '../core/keys.js'
import { firstVerdict, type Operation, type Reading } from '../core/operations.js'
import { mergeReadings } from './charge_steps.js'
import { Unanswered, type Reply } from './unanswered.js'

const NOT_SENT = Object.assign(new Error('The store has only just been found to be a cluster'), {
  code: 'EAGAIN',
})

/** The part of an operation that goes to one shard, with that shard's markers. */
function stepOn(shard: number, whole: Operation): Operation {
  const isOwn = shard === whole.shard
  const pick = <T>(list: T[]): T[] => list.filter((_, at) => whole.entries[at].shard === shard)
  const moved = <T extends { key: string }>(marker: T): T => ({
    ...marker,
    key: onShard(shard, marker.key),
  })
  const step = { ...whole, shard, entries: pick(whole.entries) }
  step.audit &&= pick(step.audit)
  step.slot &&= moved(step.slot)

  if (step.type === 'extend') step.lease = moved(step.lease)
  else if (step.type === 'settle') {
    step.lease = step.lease && step.entries.length > 0 ? onShard(shard, step.lease) : undefined
    step.once &&= moved(step.once)
    step.origins &&= pick(step.origins)
    if (!isOwn) step.frees = undefined
  } else if (step.type === 'charge' && step.idempotency) {
    const { idempotency, at } = step
    // A replay learns from the memo that the call took two steps.
    const memo = idempotency.memo && [...JSON.parse(idempotency.memo), { at, readings: [] }]
    step.idempotency = isOwn ? { ...idempotency, memo: memo && JSON.stringify(memo) } : undefined
  }
  return step
}

/** The operation has not run, and can be sent in steps now. */
export function needsSteps(reply: Reply): boolean {
  return reply instanceof Unanswered && reply.error === NOT_SENT
}

/** The tenant's step, if that has anything to do, and then the shared one. */
export function stepsOf(whole: Operation): Operation[] {
  const steps = [stepOn(whole.shard, whole), stepOn(SHARED_SHARD, whole)]
  return steps.filter((step) => step.entries.length > 0 || isKeyed(step))
}

/** Whether it has an idempotency key, which only the tenant's shard knows. */
function isKeyed(operation: Operation): boolean {
  if (operation.type === 'charge') return !!operation.idempotency
  return operation.type === 'settle' && !!operation.frees
}

function merge(whole: Operation, own: Reply, shared: Reply): Reply {
  if (own instanceof Unanswered) return own
  if (shared instanceof Unanswered) return shared
  const decisive = own.verdict === 'applied' ? shared : own
  if (own.readings.length + shared.readings.length < whole.entries.length) return decisive
  const readings = mergeReadings(whole.shard, whole.entries, own.readings, shared.readings)
  return { ...decisive, readings: readings as Reading[] }
}

/**
 * A charge or a settlement that is half answered must not count twice when it is sent again. So it
 * goes only if it has a slot, and is otherwise left to the coordinator.
 */
export async function sendInSteps(
  whole: Operation,
  send: (step: Operation) => Promise<Reply>
): Promise<Reply> {
  const counts = whole.type === 'charge' ? whole.enforcement !== 'check' : whole.type === 'settle'
  if (counts && !whole.slot) return new Unanswered(NOT_SENT)

  const [own, shared] = stepsOf(whole)
  if (!shared) return send(own)
  if (isKeyed(whole)) {
    const first = await send(own)
    if (first instanceof Unanswered || firstVerdict(first) !== 'applied') return first
    return merge(whole, first, await send(shared))
  }
  return merge(whole, ...(await Promise.all([send(own), send(shared)])))
}
