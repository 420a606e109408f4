import { randomBytes } from 'node:crypto'
import type { Operation } from '../core/operations.js'
import type { QuotaStore } from '../stores/contract.js'
import { OperationQueue } from './operation_queue.js'

export const newProducerId = (): string => randomBytes(9).toString('base64url')

/**
 * A partition's queues. An operation joins the queue of its shard, so each counter sees its
 * operations in order. One that spans two queues merges them: the first queue then takes everything
 * until it runs empty, and starts only when the others have finished.
 */
export class Queues {
  readonly all: OperationQueue[]
  #merged = false

  constructor({ producers, queues = 1 }: QuotaStore) {
    this.all = Array.from(
      { length: queues },
      () => new OperationQueue(Array.from({ length: producers }, newProducerId))
    )
  }

  get hasOperations(): boolean {
    return this.all.some(({ length }) => length > 0)
  }

  for({ shard, entries }: Operation): OperationQueue {
    const { all } = this
    if (all.length === 1) return all[0]
    const own = shard % all.length
    if (all[0].isIdle) this.#merged = false
    this.#merged ||= entries.some((entry) => entry.shard % all.length !== own)
    return all[this.#merged ? 0 : own]
  }

  mustWait(queue: OperationQueue): boolean {
    return (
      this.#merged &&
      queue === this.all[0] &&
      this.all.some((other) => other !== queue && !other.isIdle)
    )
  }
}
