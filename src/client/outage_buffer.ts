import { counterKey, entryWith } from '../core/entries.js'
import { BACKDATED, type Entry } from '../core/operations.js'
import { floorTo } from '../core/windows/duration.js'
import type { PendingOperation } from './pending_operation.js'

/** Plain charges to one counter are summed within this time. Windows start on multiples of it. */
const SUMMED_WITHIN = 250

type Sum = { entry: Entry; amount: number; at: number }

/** Usage is summed only with charges that the store will judge the same way. */
function sumKey(entry: Entry, at: number, unchecked: boolean): string {
  const { start, limit, ceiling } = entry.rule
  const key = `${counterKey(entry)} ${floorTo(at, SUMMED_WITHIN)} ${start} ${limit} ${ceiling} ${unchecked} ${entry.dimensions} ${entry.distinct}`
  const { draw } = entry
  return draw ? `${key} ${draw.cost} ${draw.per} ${sumKey(draw.pool, at, unchecked)}` : key
}

/** A commit above its hold was only partly admitted unchecked, which a sum could not tell. */
function isMixed({ amount, unchecked }: Entry): boolean {
  return !!unchecked && unchecked < amount
}

/** One partition's newest pending operations. Plain charges are summed, and the rest kept whole. */
export class OutageBuffer {
  /** These were in flight when the outage began, and so are older than the rest. */
  #inDoubt: PendingOperation[] = []
  #sums = new Map<string, Sum>()
  #whole: PendingOperation[] = []

  get size(): number {
    return this.#inDoubt.length + this.#sums.size + this.#whole.length
  }

  get hasDoubts(): boolean {
    return this.#inDoubt.length > 0
  }

  add(pending: PendingOperation): void {
    const { operation } = pending
    if (pending.doubt) this.#inDoubt.push(pending)
    else if (
      operation.type !== 'charge' ||
      operation.idempotency ||
      operation.slot ||
      operation.limitsAt === BACKDATED ||
      operation.entries.some(isMixed)
    ) {
      this.#whole.push(pending)
    } else {
      for (const entry of operation.entries)
        if (entry.amount > 0) this.#addToSum(entry, operation.at!)
    }
  }

  /** Takes back a plain charge that was made at `at`. False if it is no longer here. */
  withdraw(entry: Entry, at: number): boolean {
    const sum = [true, false]
      .map((unchecked) => this.#sums.get(sumKey(entry, at, unchecked)))
      .find((one) => one && one.amount >= entry.amount)
    if (sum) sum.amount -= entry.amount
    return !!sum
  }

  /** Empties it. Sums come before other calls, so that a refund finds its charge in the store. */
  take(): PendingOperation[] {
    const taken = this.#inDoubt.splice(0)
    for (const { entry, amount, at } of this.#sums.values()) {
      if (amount === 0) continue
      const entries = [entryWith(entry, amount, 0, at)]
      if (entry.unchecked) entries[0].unchecked = amount
      taken.push({
        operation: { type: 'charge', enforcement: 'force', shard: entry.shard, at, entries },
      })
    }
    this.#sums.clear()
    return taken.concat(this.#whole.splice(0))
  }

  #addToSum(entry: Entry, at: number): void {
    const key = sumKey(entry, at, !!entry.unchecked)
    const sum = this.#sums.get(key)
    if (!sum) this.#sums.set(key, { entry, amount: entry.amount, at })
    else [sum.amount, sum.at] = [sum.amount + entry.amount, Math.max(sum.at, at)]
  }
}
