import type { Engine } from '../engine.js'
import { UNDOES, followedBy, type Debt } from '../resilience/debt.js'
import type { Answer } from '../resilience/miss.js'
import type { Outcome } from '../stores/contract.js'
import { receiptKey } from '../stores/keys.js'
import { DAY } from '../windows/duration.js'
import type { ChargeOrder } from './charge.js'
import { replayOf } from './idempotency.js'
import type { Ruling } from './ruling.js'
import { leaseKey, originOf } from './ticket.js'

export type Sent = { order: ChargeOrder; answer: Answer }

/** Undoes an order that was applied, for a caller who was not told so. */
export function reversalOf(
  order: ChargeOrder,
  { at, readings }: Pick<Ruling, 'at' | 'readings'>
): Debt {
  const { shard, lease, idempotency } = order
  return {
    [UNDOES]: true,
    type: 'settle',
    shard,
    at,
    entries: order.entries.map((charge, index) =>
      charge.with(0 - (charge.amount < 0 ? readings[index]!.moved : charge.amount), charge.held, at)
    ),
    origins: order.entries.map((charge, index) => originOf(charge, readings[index])),
    lease: lease?.key,
    // A caller who got the charge as a replay may have refunded it since.
    once:
      idempotency && !lease
        ? { key: receiptKey(shard, 'once', idempotency.owner), until: at + DAY }
        : undefined,
    frees: idempotency && {
      key: idempotency.key,
      owner: idempotency.owner,
      required: false,
      shared: true,
    },
  }
}

/** Gives up a replay. If no other caller has the first call's charge, that undoes this leg of it. */
function reversalOfFirst(order: ChargeOrder, first: Ruling): Debt {
  const inLeg = (_: unknown, index: number): boolean =>
    order.entries.some(({ key }) => key === first.charges[index].key)
  const leg: ChargeOrder = {
    ...order,
    entries: first.charges.filter(inLeg),
    lease: order.lease && { ...order.lease, key: leaseKey(order.shard, first.nonce!) },
    idempotency: order.idempotency && { ...order.idempotency, owner: first.nonce! },
  }
  const at = order.idempotency ? first.at : first.sharedAt!
  return reversalOf(leg, { at, readings: first.readings.filter(inLeg) })
}

/** For a call that the store did not fully answer: leaves nothing charged, and waits for nothing. */
export function undoLater({ gateway, plans }: Engine, ruling: Ruling, sent: Sent[]): void {
  const undo = (order: ChargeOrder, outcome: Outcome | null): Debt[] => {
    if (outcome?.verdict === 'replayed') {
      return [reversalOfFirst(order, replayOf(outcome, ruling, plans))]
    }
    return outcome?.verdict === 'applied' && order.mode !== 'check'
      ? [reversalOf(order, outcome)]
      : []
  }

  const [shared, home] = sent
  const keyed = home?.order.idempotency && home.answer.verdict === 'missed' && home.answer
  const own: Debt[] = []
  for (const { order, answer } of keyed ? [shared] : sent) {
    if (answer.verdict !== 'missed') own.push(...undo(order, answer))
    else gateway.cancel(order, answer, (outcome) => undo(order, outcome))
  }
  if (!keyed) return own.forEach((debt) => gateway.owe(debt))

  // If the tenant's leg ran, a retry may be answered from it, and then needs the shared leg too.
  gateway.cancel(home.order, keyed, (outcome) => {
    const [debt] = undo(home.order, outcome)
    if (!debt) return own
    if (outcome!.verdict === 'applied') return [followedBy(debt, 'applied', own[0])]
    const firsts = reversalOfFirst(shared.order, replayOf(outcome!, ruling, plans))
    return [...own, followedBy(debt, 'applied', firsts)]
  })
}
