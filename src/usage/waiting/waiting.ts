import { detached } from '../../core/detached.js'
import { wait } from '../../core/wait.js'
import type { Admission } from '../admission.js'
import type { AdmissionResult } from '../admission_result.js'
import type { Leases } from '../leases.js'
import type { UsageParts } from '../parts.js'
import type { QuotaRequest } from '../quota_request.js'
import type { Refunds } from '../refunds.js'
import { onAbort } from './abort.js'
import { parseSignal, parseWait } from './options.js'
import { endsCall } from './trial.js'
import { Waiter } from './waiter.js'

type Parts = Pick<UsageParts, 'clock' | 'waitingLines'> & {
  admission: Admission
  leases: Leases
  refunds: Refunds
}

/** Calls `then` after `length` ms or on abort, until the returned function is called. */
function afterOrOnAbort(
  length: number,
  signal: AbortSignal | undefined,
  then: () => void
): () => void {
  const timer = new AbortController()
  detached(() => wait(length, timer.signal).then(then, () => {}))
  const stopListening = signal && onAbort(signal, then)
  return () => {
    timer.abort(null)
    stopListening?.()
  }
}

/** Decides the requests that have `wait` or `signal`. */
export class Waiting {
  #parts: Parts
  #running = new Set<Promise<unknown>>()

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /** Like `Admission.decide`. For `consume`, it also sits out a leaky bucket's delay. */
  async decide(request: QuotaRequest): Promise<AdmissionResult> {
    const patience = parseWait(request.options?.wait)
    const signal = parseSignal(request.options?.signal)
    signal?.throwIfAborted()

    const admitting = this.#admit(request, patience, signal).then((result) =>
      this.#unlessAborted(request, result, signal)
    )
    this.#running.add(admitting)
    const result = await admitting.finally(() => this.#running.delete(admitting))
    const delay = request.reserves ? 0 : result.delay
    if (delay && !signal?.aborted) {
      let stop: (() => void) | undefined
      await new Promise<void>((resolve) => (stop = afterOrOnAbort(delay, signal, resolve)))
      stop!()
    }
    return this.#unlessAborted(request, result, signal)
  }

  /** Ends all waits, and resolves when their last attempts have been answered. */
  async close(): Promise<void> {
    this.#parts.waitingLines.close()
    await Promise.allSettled(this.#running)
  }

  async #admit(
    request: QuotaRequest,
    patience: number,
    signal: AbortSignal | undefined
  ): Promise<AdmissionResult> {
    const { admission, clock, waitingLines } = this.#parts
    const waiter = patience > 0 && new Waiter(request, patience, clock)
    if (!waiter || !waitingLines.join(waiter)) return admission.decide(request)

    const stop = afterOrOnAbort(patience, signal, () => waiter.give('last'))
    let answer: AdmissionResult | undefined
    try {
      while (!answer) {
        const turn = await waiter.nextTurn()
        signal?.throwIfAborted()
        request.trial = turn === 'last' ? undefined : turn
        const result = await admission.decide(request)
        if (endsCall(request.trial, result)) answer = result
        else if (turn === 'charge') waitingLines.refused(waiter, result)
      }
      return answer
    } finally {
      stop()
      waitingLines.leave(waiter, answer)
    }
  }

  /** After an abort, takes back the charge and throws. A replay's is the first call's, so it stays. */
  async #unlessAborted(
    { reserves }: QuotaRequest,
    result: AdmissionResult,
    signal: AbortSignal | undefined
  ): Promise<AdmissionResult> {
    if (!signal?.aborted) return result
    if (result.allowed && !result.replayed) {
      const { leases, refunds } = this.#parts
      const { receipt } = result
      receipt.isPrivate = !receipt.key
      await (reserves ? leases.release(receipt, 'anyone') : refunds.refund(receipt, 'exclusive'))
    }
    throw signal.reason
  }
}
