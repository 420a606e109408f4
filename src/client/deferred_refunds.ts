import { setTimeout as sleep } from 'node:timers/promises'
import type { PendingOperation } from './pending_operation.js'
import { Unanswered } from './unanswered.js'

const ASK_EVERY = 250
/** Half a minute, not counting any time in which the store is unreachable. */
const MOST_ASKS = 120
const MOST_WAITING = 1000

/** Holds back refunds whose charge may still be in the outage buffer of another process. */
export class DeferredRefunds {
  #waiting = new Set<PendingOperation>()
  #release: (refund: PendingOperation) => void

  constructor(release: (refund: PendingOperation) => void) {
    this.#release = release
  }

  get size(): number {
    return this.#waiting.size
  }

  async add(refund: PendingOperation, isDue: () => Promise<boolean | Unanswered>): Promise<void> {
    this.#waiting.add(refund)
    let asks = this.size > MOST_WAITING ? 0 : MOST_ASKS
    while (asks > 0 && this.#waiting.has(refund)) {
      await sleep(ASK_EVERY, undefined, { ref: false })
      const due = await isDue().catch(() => true)
      if (!(due instanceof Unanswered)) asks = due ? 0 : asks - 1
    }
    if (this.#waiting.delete(refund)) this.#release(refund)
  }

  releaseAll(): void {
    for (const refund of this.#waiting) this.#release(refund)
    this.#waiting.clear()
  }
}
