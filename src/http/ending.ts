import { Duplex, Readable } from 'node:stream'
import type { HttpContext } from '@adonisjs/core/http'
import type { NextFn } from '@adonisjs/core/types/http'
import { withTimeout } from '../core/timeout.js'
import type { RequestQuotas } from './request_quotas.js'
import { hasThrown } from './thrown.js'

export type Ending = {
  /** The handler threw, or the status is 400 or above. */
  failed: boolean
  hungUp: boolean
  /** The client left, and whatever was writing the response may still be at work. */
  unfinished: boolean
  body: any
}

/** How long a stream gets to stop after its client has left. Shutdown waits for it too. */
const STOPPING_TIME = 10_000

/**
 * Waits for the source of an aborted response to stop. False if there is no telling: a stream that
 * is written to from outside, such as a `PassThrough`, closes while its writer carries on.
 */
async function sourceHasStopped({ response }: HttpContext): Promise<boolean> {
  const stream: unknown = response.outgoingStream
  if (!(stream instanceof Readable)) return response.hasFileToStream
  if (stream instanceof Duplex) return stream.writableEnded
  // `Readable.from` has a teardown of its own, which waits for the generator to return. That of
  // `Readable.fromWeb`, a stream of bytes, waits for no writer.
  if (stream._destroy === Readable.prototype._destroy || !stream.readableObjectMode) return false
  if (stream.closed) return true
  const closed = new Promise<boolean>((resolve) => stream.once('close', () => resolve(true)))
  return withTimeout(closed, STOPPING_TIME, 'The stream').catch(() => false)
}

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
  const end = (hungUp: boolean, streamed: boolean): Promise<unknown> =>
    parts.background.run('Usage could not be settled after a request', async () => {
      const unfinished = hungUp && streamed && !(await sourceHasStopped(ctx))
      const failed = hasThrown(ctx) || response.getStatus() >= 400
      await settle({ failed, hungUp, unfinished, body: response.getBody() })
    })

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
    // AdonisJS starts a stream even if its client has left already.
    const streaming = !threw && (lazy || (!hungUp && raw.headersSent && !raw.writableEnded))
    if (streaming) response.onFinish(() => void end(hungUp || !raw.writableEnded, true))
    else await end(hungUp, raw.headersSent)
  }
}
