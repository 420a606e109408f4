import { ALGORITHMS } from '../core/counters/algorithms.js'
import { moveToTime, pastTime } from '../core/entries.js'
import { firstVerdict, type Operation, type Outcome } from '../core/operations.js'
import type { Batch, BatchResult } from '../stores/contract.js'
import { following, type Contents } from './bundle.js'
import { compensationsAfter } from './compensation.js'
import { correctSkew, type PendingOperation } from './pending_operation.js'
import type { StoreClient } from './store_client.js'
import { Unanswered } from './unanswered.js'

const NOT_COUNTED: Outcome['verdict'][] = ['refused', 'conflict', 'again', 'damaged']

export type DeliveryListener = {
  /** It has reached the store. `outcome` is missing if another attempt was first. */
  delivered(pending: PendingOperation, verdict: Outcome['verdict'], outcome?: Outcome): void
  /** It follows from one that was delivered, and may be for another partition. */
  follows(pending: PendingOperation): void
}

/** `faults` are operations that the store can never apply as it is, each with its error. */
export type Sent = { isAnswered: boolean; faults: [PendingOperation, Error][] }

export function hasCounted(outcome: Outcome | null): outcome is Outcome {
  return !!outcome && !NOT_COUNTED.includes(outcome.verdict)
}

/** A charge to a short window that has passed changes nothing, unless the ledger records it. */
function isPointless(operation: Operation, now: number): boolean {
  return (
    operation.type === 'charge' &&
    !operation.idempotency &&
    operation.entries.every(
      ({ rule }) =>
        !(rule.ledger || rule.billed || rule.kind === 'period') &&
        !ALGORITHMS[rule.kind].counts(rule, now, operation.at!)
    )
  )
}

/** Gets a bundle's operations to the store. Doing so again, from any process, changes nothing. */
export class Delivery {
  #client: StoreClient
  #listener: DeliveryListener

  constructor(client: StoreClient, listener: DeliveryListener) {
    this.#client = client
    this.#listener = listener
  }

  /** Settles the doubts, and returns what is to be sent. Rejects if the store is unreachable. */
  async prepare({ items }: Contents, skew: number = 0): Promise<PendingOperation[]> {
    const results = new Map<Batch, BatchResult | null>()
    const list: PendingOperation[] = []
    for (const pending of items) {
      const { doubt, cancellation, operation } = pending
      if (skew !== 0) correctSkew(pending, skew)
      if (!doubt) {
        list.push(pending)
        continue
      }

      const { batch, index } = doubt
      if (!results.has(batch)) results.set(batch, await this.#client.resultOf(batch))
      const outcome = results.get(batch)?.outcomes[index] ?? null
      if (cancellation) {
        compensationsAfter(cancellation, outcome).forEach((undo, position) => {
          const follower = following(pending, undo, position + 1)
          if (follower.operation.type === 'settle' && follower.operation.shard === operation.shard)
            follower.operation.undoes = { producer: batch.producer, sequence: batch.sequence }
          if (this.#client.partitionOf(undo.operation.shard) === batch.partition)
            list.push(follower)
          else this.#listener.follows(follower)
        })
      } else if (hasCounted(outcome)) this.#arrived(pending, outcome.verdict, outcome)
      else {
        moveToTime(operation, pastTime(operation)!)
        list.push({ ...pending, doubt: undefined })
      }
    }
    return list
  }

  /** They are queued before this returns, and so ahead of any later call. */
  async send(list: PendingOperation[]): Promise<Sent> {
    const sent: Sent = { isAnswered: true, faults: [] }
    const now = this.#client.clock.now()
    const sends = list.map(async (pending) => {
      const { operation } = pending
      if (isPointless(operation, now)) return this.#arrived(pending, 'applied')
      const { batcher } = this.#client.breaker(operation.shard)
      batcher.drains++
      try {
        const reply = await this.#client.send(operation, now, true)
        if (reply instanceof Unanswered) sent.isAnswered = false
        else if (reply.verdict !== 'skipped' || !reply.text)
          this.#arrived(pending, reply.verdict, reply)
        else this.#arrived(pending, firstVerdict(reply))
      } catch (error) {
        sent.faults.push([pending, error as Error])
      } finally {
        batcher.drains--
      }
    })
    await Promise.all(sends)
    return sent
  }

  #arrived(pending: PendingOperation, verdict: Outcome['verdict'], outcome?: Outcome): void {
    const { next } = pending
    if (verdict === next?.verdict) this.#listener.follows(following(pending, next.pending, 0))
    this.#listener.delivered(pending, verdict, outcome)
  }
}
