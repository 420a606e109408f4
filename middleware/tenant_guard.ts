import type { HttpContext } from '@adonisjs/core/http'
import type { NextFn } from '@adonisjs/core/types/http'
import { gate } from '../src/http/gate.js'

const guard = gate(async (requestQuotas) => void (await requestQuotas.requireTenant()))

/**
 * Answers 403 to a request that has no tenant.
 *
 * @example
 * router.named({ tenantGuard: () => import('adonisjs-tenant-quotas/middleware') })
 */
export class TenantGuardMiddleware {
  handle(ctx: HttpContext, next: NextFn): Promise<unknown> {
    return guard(ctx, next)
  }
}
