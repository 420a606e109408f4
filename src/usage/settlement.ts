import { Unanswered } from '../client/unanswered.js'
import { UNKNOWN_GENERATION, type Operation, type Origin } from '../core/operations.js'
import type { UsageParts } from './parts.js'
import type { Receipt } from './receipts.js'

/** `exclusive`: the receipt never left the request that made it, so nobody else can settle it. */
export type Access = 'exclusive' | 'anyone'

export type SettlementParts = Pick<UsageParts, 'client' | 'coordinator' | 'outageLog' | 'observer'>

/** Sends a refund, a commit or a release. An outage only delays it. False if it was done before. */
export async function sendSettlement(
  { coordinator, outageLog, observer }: SettlementParts,
  method: string,
  { tenant }: Receipt,
  operations: Operation[],
  isChained: boolean = false
): Promise<boolean> {
  const result = await coordinator.settle(operations, isChained, (entries, outcome) =>
    observer.settled(entries, outcome)
  )
  if (!(result instanceof Unanswered)) return result
  outageLog.countCall()
  observer.failedOpen(method, tenant.id, result.error)
  return true
}

/** Whether the item was admitted in an outage, without the store. */
export function wasUnanswered({ generation }: Origin): boolean {
  return generation === UNKNOWN_GENERATION
}
