import type { HttpContext } from '@adonisjs/core/http'
import { QuotaError, StoreFault } from '../core/errors.js'
import { ClientFacingException, DependencyUnavailableException } from '../core/exceptions.js'
import { Admin } from './admin.js'
import { UnknownSubject } from './near_matches.js'
import { describeOutage } from './reach.js'

/** In app code these are programming errors. Here they come from an operator's input. */
const INPUT_CODES = ['E_INVALID_QUOTA_ARGUMENT', 'E_UNKNOWN_QUOTA', 'E_INVALID_AMOUNT']

/** The error to send. Messages from a store or from the app are only logged. */
function toPublicError(ctx: HttpContext, error: unknown): QuotaError {
  if (error instanceof ClientFacingException) return error
  if (error instanceof QuotaError && INPUT_CODES.includes(error.code)) {
    return new QuotaError(error.code, error.message, 422)
  }
  ctx.logger.error({ err: error }, 'A quota admin request failed')
  if (error instanceof StoreFault) {
    return new QuotaError(error.code, 'The store is not set up: run "node ace quotas:doctor"')
  }
  if (error instanceof QuotaError) return error
  return new QuotaError('E_ADMIN_REQUEST_FAILED', "This failed. The app's log has the cause")
}

/** Answers in place of the app's exception handler, which may redirect or render a page. */
export async function sendFailure(ctx: HttpContext, error: unknown): Promise<void> {
  const { status, code, message } = toPublicError(ctx, error)
  const { response } = ctx
  response.status(status).header('cache-control', 'no-store')
  if (error instanceof DependencyUnavailableException) {
    const { parts } = await ctx.containerResolver.make(Admin)
    const unreachable = `${await describeOutage(parts, error)}. Try again shortly`
    return response.header('retry-after', 1).json({ errors: [{ code, message: unreachable }] })
  }
  const matches = error instanceof UnknownSubject ? error.matches : undefined
  response.json({ errors: [{ code, message, matches }] })
}
