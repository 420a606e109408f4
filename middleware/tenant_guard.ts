import type { HttpContext } from '@adonisjs/core/http'
import type { NextFn } from '@adonisjs/core/types/http'
import { gate } from '../src/http/gate.js'

const guard = gate(async (account) => void (await account.requireTenant()))

/** Answers 403 to a request that has no tenant. */
export class TenantGuardMiddleware {
  handle(ctx: HttpContext, next: NextFn): Promise<unknown> {
    return guard(ctx, next)
  }
}
