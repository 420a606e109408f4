import { setTimeout as sleep } from 'node:timers/promises'

/** Node fires a longer timer at once. This is about 25 days. */
const LONGEST_TIMER = 2 ** 31 - 1

/** Waits for any length of time. Rejects if the signal is aborted. */
export async function wait(milliseconds: number, signal?: AbortSignal): Promise<void> {
  for (let left = milliseconds; left > 0; left -= LONGEST_TIMER) {
    await sleep(Math.min(left, LONGEST_TIMER), undefined, { signal })
  }
}
