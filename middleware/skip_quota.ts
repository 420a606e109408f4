import type { QuotaName } from '../src/core/types.js'
import { named, type Middleware } from '../src/http/route_quotas.js'

/**
 * Makes the middleware before it on the route skip these quotas, or all quotas if none is named.
 *
 * @example
 * router.get('/status', status).use(skipQuota('apiCalls'))
 */
export function skipQuota(names?: QuotaName | readonly QuotaName[]): Middleware {
  const quotas = names === undefined ? undefined : [names].flat()
  const middleware: Middleware = async (_ctx, next) => {
    return next()
  }
  return named('skipQuota', middleware, { quotas, skips: quotas ?? 'all' })
}
