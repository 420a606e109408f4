import { ExceptionHandler, type HttpContext } from '@adonisjs/core/http'

// A symbol, because a WeakSet of requests would halve the speed under a flood of refusals.
const THREW = Symbol('threw')
type Marked = HttpContext & { [THREW]?: true }

export function hasThrown(ctx: Marked): boolean {
  return ctx[THREW] === true
}

let isWatching = false

/**
 * Marks requests whose handler threw. AdonisJS renders an error before a middleware's `next()`
 * resolves, and a failed form becomes a redirect, so the status does not show it. Apps' exception
 * handlers call these two methods of their base class.
 */
export function watchExceptionHandler(): void {
  if (isWatching) return
  isWatching = true
  for (const name of ['report', 'handle'] as const) {
    const original = ExceptionHandler.prototype[name]
    ExceptionHandler.prototype[name] = function (error: unknown, ctx: Marked) {
      if (ctx) ctx[THREW] = true
      return original.call(this, error, ctx)
    }
  }
}
