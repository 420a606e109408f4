import type { NextFn } from '@adonisjs/core/types/http'
import { wait } from '../core/wait.js'
import type { RequestQuotas } from './request_quotas.js'

/** What access logs use for a request whose client has left. */
const CLIENT_CLOSED_REQUEST = 499

/** Runs `next` after a leaky bucket's delay. If the client leaves first, refunds the request. */
export async function afterQueue(
  requestQuotas: RequestQuotas,
  delay: number,
  next: NextFn
): Promise<unknown> {
  const { response } = requestQuotas.ctx
  const left = new AbortController()
  response.onFinish(() => left.abort())
  try {
    await wait(delay, left.signal)
  } catch {
    response.status(CLIENT_CLOSED_REQUEST)
    return requestQuotas.abandon()
  }
  return next()
}
