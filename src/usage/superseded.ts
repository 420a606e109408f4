// The store can lose a keyed call, admit its retry, and then answer the first call's redo as a replay.
// If that call took two steps, the shared shard knows nothing of the key and has charged both.
import { undoSharedStep } from '../client/charge_steps.js'
import { compensation } from '../client/compensation.js'
import type { PendingOperation } from '../client/pending_operation.js'
import { entryWith } from '../core/entries.js'
import { SHARED_SHARD, leaseKey } from '../core/keys.js'
import type { ChargeOperation, Memo } from '../core/operations.js'
import { TenantKey } from '../core/tenant_key.js'
import type { UsageParts } from './parts.js'
import type { PackedEntry } from './receipts.js'

/** What takes back the shared step of the call with this memo, if it had one. */
export function undoSuperseded(
  { plans, receipts }: Pick<UsageParts, 'plans' | 'receipts'>,
  memo: string
): PendingOperation[] {
  const [owner, packed, shared] = JSON.parse(memo) as Memo<PackedEntry>
  // Without all of its quotas, there is no telling which reading is whose.
  if (!shared || !packed.every(([quota]) => plans.quotas.has(quota))) return []
  const entries = packed
    .filter(([quota]) => plans.quota(quota).shared)
    .map((one) => {
      const entry = receipts.unpackEntry(one, TenantKey.NONE, shared.at)
      // A memo's subject is a key part already.
      return one[1] ? { ...entry, name: `${entry.group}:${one[1]}` } : entry
    })
  const step: ChargeOperation = {
    type: 'charge',
    enforcement: 'force',
    shard: SHARED_SHARD,
    entries,
  }
  const undo = entries.some(({ amount }) => amount !== 0)
    ? [undoSharedStep(step, shared, owner)]
    : []

  // Apart from the amounts, because this is skipped if the lease has been settled.
  const holds = entries
    .filter(({ held }) => held > 0)
    .map((entry) => entryWith(entry, 0, entry.held, shared.at))
  const lease = { key: leaseKey(SHARED_SHARD, owner), duration: 0 }
  if (holds.length > 0)
    undo.push(compensation({ ...step, entries: holds, lease }, { ...shared, readings: [] }))
  return undo
}
