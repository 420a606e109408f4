import { setImmediate as nextTurn } from 'node:timers/promises'
import pTimeout from 'p-timeout'

/** Rejects with the code `ETIMEDOUT` if the work takes longer. `what` starts the message. */
export function withTimeout<T>(work: Promise<T>, milliseconds: number, what: string): Promise<T> {
  // After the event loop was blocked, timers fire before replies are read, so wait one more turn.
  async function fallback(): Promise<never> {
    await nextTurn()
    throw Object.assign(new Error(`${what} did not answer in time`), { code: 'ETIMEDOUT' })
  }
  return pTimeout(work, { milliseconds, fallback })
}
