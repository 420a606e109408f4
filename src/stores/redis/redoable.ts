// Which of a batch's operations have to be applied again if Redis loses it, and in what form.
import { entryWith } from '../../core/entries.js'
import { firstCall } from '../../core/first_call.js'
import { markerKey } from '../../core/keys.js'
import {
  NEVER,
  firstVerdict,
  type ChargeOperation,
  type Operation,
  type Outcome,
  type SettleOperation,
} from '../../core/operations.js'

type StandIn = ChargeOperation & Pick<SettleOperation, 'once'>

export function hasWritten(operation: Operation, outcome: Outcome): boolean {
  const { verdict, text } = outcome
  // Of the text records, only those that never expire are worth a redo.
  if (operation.type === 'record') return verdict === 'applied' && operation.write?.ttl === NEVER
  if (operation.type === 'charge' && operation.enforcement === 'check') return false
  if (verdict === 'applied' || verdict === 'replayed') return true
  // Its bundle is deleted now, and the process that was first may never have had its answer.
  if (verdict === 'skipped' && text) return firstVerdict(outcome) === 'applied'
  // It has uncounted a replay.
  const givesUp = operation.type === 'settle' && !!operation.frees?.unlessReplayed
  return givesUp && verdict === 'skipped'
}

/**
 * A replay's first call may have got a 503, and then nobody else sends it again. So the replay is
 * kept as that call. `once` is the marker of its refund, and lasts for as long as its key.
 */
export function toRedo(operation: Operation, outcome: Outcome): Operation | StandIn {
  if (operation.type !== 'charge' || outcome.verdict !== 'replayed') return operation
  const first = firstCall(operation, outcome)
  const { at } = outcome
  const { owner, ttl } = first.idempotency!
  return {
    ...first,
    at,
    entries: first.entries.map((entry) => ({
      ...entry,
      ...entryWith(entry, entry.amount, entry.held, at),
    })),
    idempotency: { ...first.idempotency!, freeReplays: NEVER },
    once: { key: markerKey(first.shard, 'once', owner), until: at + ttl },
  }
}
