import type { QuotaName } from '../src/core/types.js'
import { named, type Middleware } from '../src/http/route_quotas.js'

/**
 * Lifts these quotas, or all, from the middleware that comes before it on the route.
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
