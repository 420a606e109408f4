import type { HttpContext } from '@adonisjs/core/http'
import type { Snapshot } from '../core/types.js'
import { RequestQuotas } from '../http/request_quotas.js'
import { QuotaService } from '../service/quota_service.js'

/**
 * A route handler that shows the request's tenant its own usage. It takes no id from the request.
 *
 * @example
 * router.get('/usage', tenantUsage).use(middleware.auth())
 */
export async function tenantUsage(ctx: HttpContext): Promise<{ data: Snapshot }> {
  ctx.response.header('cache-control', 'no-store')
  const quotas = await ctx.containerResolver.make(QuotaService)
  return { data: await quotas.snapshot(await RequestQuotas.of(ctx).requireTenant()) }
}
