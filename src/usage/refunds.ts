import { toPending, type PendingOperation } from '../client/pending_operation.js'
import { Unanswered, type Reply } from '../client/unanswered.js'
import { ALGORITHMS } from '../core/counters/algorithms.js'
import { chargeOrigin, entryWith } from '../core/entries.js'
import { markerKey } from '../core/keys.js'
import type { SettleOperation } from '../core/operations.js'
import type { MaybePromise } from '../core/types.js'
import { DAY, MINUTE } from '../core/windows/duration.js'
import { REFUNDABLE_FOR } from '../plans/modes.js'
import type { UsageParts } from './parts.js'
import type { Receipt, ReceiptItem } from './receipts.js'
import { sendSettlement, wasUnanswered, type Access, type SettlementParts } from './settlement.js'

type Parts = SettlementParts & Pick<UsageParts, 'receipts' | 'audit'>

/** Until then a charge may be one that the store has lost, and that its process will send again. */
const COULD_BE_LOST_FOR = 10 * MINUTE

function refundableUntil({ entry: { quota, rule }, at }: ReceiptItem): number {
  const end = rule.end > 0 ? rule.end : at + Math.min(rule.life, 400 * DAY)
  const isLong = quota.traits.isGauge || end - (rule.start || at) >= DAY
  return isLong ? end + REFUNDABLE_FOR : Math.max(end, at + DAY)
}

/** Gives a charge back to the window that it was made in. */
export class Refunds {
  #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  async refund(receipt: Receipt, access: Access, actor?: string): Promise<boolean> {
    const { client, outageLog, receipts } = this.#parts
    let items = receipt.items.filter(({ entry }) => entry.amount > 0)
    const until = Math.max(...items.map(refundableUntil))
    if (client.clock.now() >= until) return false

    if (access === 'exclusive' && !receipt.key) {
      // A charge that is still in this process's outage buffer is simply taken out.
      const withdraws = ({ entry, at }: ReceiptItem): boolean =>
        outageLog.withdraw(entryWith(entry, entry.amount, 0, at), at)
      items = items.filter((item) => !(wasUnanswered(item) && withdraws(item)))
    }
    const operations = this.#operations(receipt, items, access, until, actor)
    // Only the tenant's shard knows whether a keyed charge is to be refunded.
    const isChained = !!receipt.key

    const unanswered = operations.find(({ origins }) => origins!.some(wasUnanswered))
    if (access === 'anyone' && !receipts.isFromThisProcess(receipt)) {
      const recent = operations.find(({ at }) => client.clock.now() - at! < COULD_BE_LOST_FOR)
      const unsure = unanswered ?? (client.store.retention && recent)
      const arrived = !unsure || (await this.#hasArrived(unsure))
      if (arrived !== true) return this.#defer(receipt, toPending(operations, isChained), arrived)
    }
    if (unanswered && outageLog.isBehind(unanswered.shard)) {
      for (const pending of toPending(operations, isChained)) outageLog.add(pending)
      return true
    }
    return sendSettlement(this.#parts, 'refund', receipt, operations, isChained)
  }

  #operations(
    receipt: Receipt,
    items: ReceiptItem[],
    access: Access,
    until: number,
    actor?: string
  ): SettleOperation[] {
    const { tenant, nonce, key } = receipt
    const isExclusive = access === 'exclusive'
    // The tenant's shard has the idempotency key, so it takes part even with nothing to refund.
    const groups = this.#parts.coordinator
      .split(tenant.shard, items, ({ entry }) => entry)
      .filter((group) => group.items.length > 0 || (key && items.length > 0))

    return groups.map(({ shard, items: own }) => {
      const { at } = own[0] ?? receipt.items[0]
      const entries = own.map(({ entry }) => entryWith(entry, -entry.amount, 0, at))
      const required = own.some(wasUnanswered)
      return {
        type: 'settle',
        shard,
        at,
        entries,
        origins: own.map((item) => chargeOrigin(item.entry, item)),
        // The extra day is for a refund that an outage holds up.
        once: isExclusive
          ? undefined
          : { key: markerKey(shard, 'once', nonce), until: until + DAY },
        frees:
          key && shard === tenant.shard
            ? { key, owner: nonce, required, unlessReplayed: isExclusive }
            : undefined,
        audit: actor === undefined ? undefined : this.#parts.audit('refund', entries, actor),
      }
    })
  }

  #defer({ tenant }: Receipt, refunds: PendingOperation[], arrived: false | Unanswered): true {
    const { outageLog, observer } = this.#parts
    if (arrived) {
      outageLog.countCall()
      observer.failedOpen('refund', tenant.id, arrived.error)
    }
    for (const refund of refunds) {
      void outageLog.deferredRefunds.add(refund, () =>
        this.#hasArrived(refund.operation as SettleOperation)
      )
    }
    return true
  }

  /**
   * Another process may have yet to send a charge that it admitted in an outage, or that the store
   * lost. A refund that reached the store first would find nothing to give back.
   */
  async #hasArrived({
    shard,
    at,
    entries,
    once,
    frees,
    origins,
  }: SettleOperation): Promise<boolean | Unanswered> {
    const { client } = this.#parts
    const now = client.clock.now()
    const counters = entries.map((entry) => entryWith(entry, 0, 0, now))
    // A check with a wrong fingerprint writes nothing, and is a conflict exactly if the key exists.
    const probe = (key: string): MaybePromise<Reply> => {
      const idempotency = { key, fingerprint: 'none', owner: '', memo: '', ttl: 0, freeReplays: 0 }
      return client.send(
        { type: 'charge', enforcement: 'check', shard, entries: counters, idempotency },
        now
      )
    }
    const [refunded, keyed] = await Promise.all([
      probe(once!.key),
      frees?.required && probe(frees.key),
    ])
    if (refunded instanceof Unanswered) return refunded
    if (refunded.verdict === 'conflict') return true
    if (keyed) return keyed instanceof Unanswered ? keyed : keyed.verdict === 'conflict'
    return entries.every(({ rule, amount }, index) => {
      const [{ used, generation }, origin] = [refunded.readings[index], origins![index]]
      // A bucket drains by itself, and a reset clears the charge, so neither would show it.
      const isHidden =
        !wasUnanswered(origin) && (rule.kind === 'bucket' || generation > origin.generation)
      return used >= -amount || isHidden || !ALGORITHMS[rule.kind].counts(rule, now, at!)
    })
  }
}
