import type { NextFn } from '@adonisjs/core/types/http'
import type { RequestQuotas } from './request_quotas.js'
import { hasThrown } from './thrown.js'

/** How a response ended. `failed`: the handler threw, or the status is 400 or above. */
export type Ending = { failed: boolean; hungUp: boolean; body: any }

/**
 * Runs the rest of the request, then `settle`: before a plain response is sent, so that the client's
 * next call sees it, or else when the stream is over.
 */
export async function untilResponseEnds(
  { ctx, parts }: RequestQuotas,
  next: NextFn,
  settle: (ending: Ending) => Promise<unknown>
): Promise<unknown> {
  const { response } = ctx
  const raw = response.response
  const end = (hungUp: boolean): Promise<unknown> =>
    parts.background.run('Usage could not be settled after a request', () =>
      settle({
        failed: hasThrown(ctx) || response.getStatus() >= 400,
        hungUp,
        body: response.getBody(),
      })
    )

  let threw = false
  try {
    return await next()
  } catch (error) {
    // The exception handler has not run yet, and the status still says 200.
    const { status } = Object(error) as { status?: number }
    raw.statusCode = status! >= 400 && status! < 600 ? status! : 500
    threw = true
    throw error
  } finally {
    const hungUp = raw.destroyed && !raw.writableEnded
    const lazy = (response.hasStream || response.hasFileToStream) && !response.hasContent
    const streaming = !threw && !hungUp && (lazy || (raw.headersSent && !raw.writableEnded))
    if (streaming) response.onFinish(() => void end(!raw.writableEnded))
    else await end(hungUp)
  }
}
