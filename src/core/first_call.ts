import { leaseKey } from './keys.js'
import type { ChargeOperation, Memo, Outcome } from './operations.js'

/** The charge that a replay was answered from, as far as it is on this operation's shard. */
export function firstCall(charge: ChargeOperation, { text }: Outcome): ChargeOperation {
  const { shard, lease, idempotency } = charge
  const [owner] = JSON.parse(text) as Memo
  return {
    ...charge,
    lease: lease && { ...lease, key: leaseKey(shard, owner) },
    idempotency: idempotency && { ...idempotency, owner, memo: text },
  }
}
