import { Unanswered } from '../client/unanswered.js'
import { UNKNOWN_GENERATION, type Operation, type Origin } from '../core/operations.js'
import type { UsageParts } from './parts.js'
import type { Receipt } from './receipts.js'

/** `exclusive`: the receipt never left the request that made it, so nobody else can settle it. */
export type Access = 'exclusive' | 'anyone'

export type SettlementParts = Pick<
  UsageParts,
  'client' | 'coordinator' | 'outageLog' | 'observer' | 'localCounts' | 'waitingLines'
>

/** Sends a refund, a commit or a release. An outage only delays it. False if it was done before. */
export async function sendSettlement(
  { client, coordinator, outageLog, observer, localCounts, waitingLines }: SettlementParts,
  method: 'refund' | 'commit' | 'release',
  receipt: Receipt,
  operations: Operation[],
  isChained: boolean = false
): Promise<boolean> {
  if (method !== 'refund') localCounts?.endHolds(receipt)
  let answered = 0
  const result = await coordinator.settle(operations, isChained, (entries, outcome) => {
    answered++
    localCounts?.learn(entries, outcome)
    return observer.settled(entries, outcome)
  })
  const isUnanswered = result instanceof Unanswered
  if (method === 'refund') {
    // A charge that was taken out of the outage buffer has no operation.
    const wasBuffered = result && receipt.items.some(wasUnanswered)
    if (isUnanswered || wasBuffered) localCounts?.refund(receipt, operations, client.clock.now())
  } else if (isUnanswered) localCounts?.settle(operations.slice(answered), client.clock.now())

  waitingLines.settled(receipt)
  if (!isUnanswered) return result
  outageLog.countCall()
  observer.failedOpen(method, receipt.tenant.id, result.error)
  return true
}

/** Whether the item was admitted in an outage, without the store. */
export function wasUnanswered({ generation }: Origin): boolean {
  return generation === UNKNOWN_GENERATION
}
