import { randomBytes } from 'node:crypto'
import type { Order } from '../accounting/charge.js'
import type { QuotaStore } from '../stores/contract.js'
import { CallQueue } from './call_queue.js'

const newLane = (): string => randomBytes(9).toString('base64url')

/**
 * A partition's queues, which keep the calls to each counter in order. A call goes by its shard. If
 * its counters belong to two queues, the first queue takes all calls until it has run empty, and
 * starts once the others have.
 */
export class Queues {
  readonly all: CallQueue[]
  #merged = false

  constructor({ lanes, queues = 1 }: QuotaStore) {
    this.all = Array.from(
      { length: queues },
      () => new CallQueue(Array.from({ length: lanes }, newLane))
    )
  }

  get hasCalls(): boolean {
    return this.all.some(({ length }) => length > 0)
  }

  for({ shard, entries }: Order): CallQueue {
    const { all } = this
    if (all.length === 1) return all[0]
    const own = shard % all.length
    if (all[0].isIdle) this.#merged = false
    this.#merged ||= entries.some((charge) => charge.shard % all.length !== own)
    return all[this.#merged ? 0 : own]
  }

  mustWait(queue: CallQueue): boolean {
    return (
      this.#merged &&
      queue === this.all[0] &&
      this.all.some((other) => other !== queue && !other.isIdle)
    )
  }
}
