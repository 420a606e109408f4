import { keepAlive } from '../usage/leases.js'
import type { Receipt } from '../usage/receipts.js'
import type { RequestQuotas } from './request_quotas.js'

/** Renews the receipt's lease until the response is over, or the returned function is called. */
export function renewDuringResponse(
  { ctx, parts }: RequestQuotas,
  receipt: Receipt,
  lease: number
): () => void {
  const stop = keepAlive(() => parts.leases.extend(receipt, lease, true), lease)
  ctx.response.onFinish(stop)
  return stop
}

/** Keeps concurrency slots until the returned function is called, or the client aborts a stream. */
export function holdSlots(
  requestQuotas: RequestQuotas,
  receipt: Receipt,
  lease: number
): () => Promise<unknown> {
  const { ctx, parts } = requestQuotas
  const stop = renewDuringResponse(requestQuotas, receipt, lease)
  let freed: Promise<unknown> | undefined
  const free = (): Promise<unknown> => {
    stop()
    return (freed ??= parts.background.run('A concurrency slot could not be freed', () =>
      parts.leases.release(receipt, 'exclusive')
    ))
  }

  // If the client disconnects before the response starts, the handler still needs its slot.
  ctx.response.onFinish(() => ctx.response.headersSent && void free())
  return free
}
