// Operations that take back a charge whose caller was turned away, as in a saga.
import { chargeOrigin, entryWith } from '../core/entries.js'
import { firstCall } from '../core/first_call.js'
import { markerKey } from '../core/keys.js'
import type { ChargeOperation, Memo, Outcome, SettleOperation } from '../core/operations.js'
import { DAY } from '../core/windows/duration.js'
import { followedBy, type Cancellation, type PendingOperation } from './pending_operation.js'

export type Charged = Pick<Outcome, 'at' | 'readings'>

/** Undoes a charge that was applied, with its lease and its idempotency key. */
export function compensation(charge: ChargeOperation, result: Charged): PendingOperation {
  const { shard, entries, lease, idempotency, at = result.at } = charge
  const { readings } = result
  const operation: SettleOperation = {
    type: 'settle',
    shard,
    at,
    entries: entries.map((entry, index) =>
      entryWith(
        entry,
        0 - (entry.amount < 0 ? readings[index].moved : entry.amount),
        entry.held,
        at
      )
    ),
    origins: entries.map((entry, index) => chargeOrigin(entry, readings[index])),
    lease: lease?.key,
  }
  if (idempotency) {
    const { key, owner } = idempotency
    operation.frees = { key, owner, required: false, unlessReplayed: true }
    // A caller who got the charge as a replay may have refunded it since.
    if (!lease) operation.once = { key: markerKey(shard, 'once', owner), until: result.at + DAY }
  }
  return { operation, isCompensation: true }
}

/**
 * Gives up a replay. If no other caller relies on the first call, that undoes the first call's
 * charge on this operation's shard. A replay has the same entries, though maybe in another order.
 */
function replayCompensation(charge: ChargeOperation, replay: Outcome): PendingOperation {
  const { entries, idempotency } = charge
  const [, firstEntries, shared] = JSON.parse(replay.text) as Memo
  const { at, readings } = idempotency ? replay : shared!
  const quotas = entries.map(({ rule }) => rule.quota)
  const firstOrder = firstEntries.map(([quota]) => quota).filter((quota) => quotas.includes(quota))
  return compensation(
    { ...firstCall(charge, replay), at },
    {
      at,
      readings: quotas.map((quota) => readings[firstOrder.indexOf(quota)]),
    }
  )
}

/** What is left to undo after a charge had this outcome. `null` means that it never ran. */
export function compensationsFor(
  charge: ChargeOperation,
  outcome: Outcome | null
): PendingOperation[] {
  if (outcome?.verdict === 'replayed') return [replayCompensation(charge, outcome)]
  const wrote = outcome?.verdict === 'applied' && charge.enforcement !== 'check'
  return wrote ? [compensation(charge, outcome)] : []
}

/** What is left to undo once the charge's outcome is known. */
export function compensationsAfter(
  { operation, shared }: Cancellation,
  outcome: Outcome | null
): PendingOperation[] {
  const own = compensationsFor(operation, outcome)
  if (!shared) return own
  // If the tenant's step ran, a retry may be answered from it, and then needs the shared step too.
  const [[undo], { due }] = [own, shared]
  if (!undo) return due
  if (outcome!.verdict === 'applied') return [followedBy(undo, 'applied', due[0])]
  return [...due, followedBy(undo, 'applied', replayCompensation(shared.operation, outcome!))]
}
