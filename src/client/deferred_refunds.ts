import { setTimeout as sleep } from 'node:timers/promises'
import { detached } from '../core/detached.js'
import type { Bundler } from './bundle.js'
import type { PendingOperation } from './pending_operation.js'
import type { Spool } from './spool.js'
import { Unanswered } from './unanswered.js'

/** Not counting any time in which the store is unreachable. */
export const LONGEST_DEFERRAL = 30_000
const ASK_EVERY = 250
const MOST_WAITING = 1000

type IsDue = () => Promise<boolean | Unanswered>

/** Holds back refunds whose charge another process may have yet to send. */
export class DeferredRefunds {
  #waiting = new Map<string, { refund: PendingOperation; isSaved: Promise<boolean> }>()
  #bundler: Bundler
  #spool: Spool
  #release: (refund: PendingOperation) => Promise<unknown>

  /** `release` resolves once the refund has been sent or saved. */
  constructor(
    bundler: Bundler,
    spool: Spool,
    release: (refund: PendingOperation) => Promise<unknown>
  ) {
    this.#bundler = bundler
    this.#spool = spool
    this.#release = release
  }

  get size(): number {
    return this.#waiting.size
  }

  has(id: string): boolean {
    return this.#waiting.has(id)
  }

  /** It is saved meanwhile. A refund leaves a marker, so it does no harm if two processes send it. */
  add(refund: PendingOperation, isDue: IsDue): Promise<void> {
    return detached(() => this.#defer(refund, isDue))
  }

  /** For a shutdown. Those that are saved are left to a later process, and the rest are sent. */
  async handOver(): Promise<void> {
    const ends = Array.from(this.#waiting, async ([id, { isSaved }]) =>
      (await isSaved) ? this.#waiting.delete(id) : this.#end(id)
    )
    await Promise.all(ends)
  }

  async #defer(refund: PendingOperation, isDue: IsDue): Promise<void> {
    const bundle = this.#bundler.create(refund.operation.shard, 'deferred', { items: [refund] })
    const isSaved = this.#spool.save(bundle).then(
      () => true,
      () => false
    )
    this.#waiting.set(bundle.id, { refund, isSaved })
    let asks = this.size > MOST_WAITING ? 0 : LONGEST_DEFERRAL / ASK_EVERY
    while (asks > 0 && this.has(bundle.id)) {
      await sleep(ASK_EVERY, undefined, { ref: false })
      const due = await isDue().catch(() => true)
      if (!(due instanceof Unanswered)) asks = due ? 0 : asks - 1
    }
    await this.#end(bundle.id)
  }

  async #end(id: string): Promise<void> {
    const refund = this.#waiting.get(id)?.refund
    if (!refund) return
    this.#waiting.delete(id)
    await this.#release(refund)
    await this.#spool.remove(id)
  }
}
