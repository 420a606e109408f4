import type { HttpContext } from '@adonisjs/core/http'
import type { AnyTenant, MaybePromise, Nothing, SearchHelp, TenantId } from '../core/types.js'
import type { DeliverySettings } from '../delivery/types.js'
import type { LedgerSettings } from '../ledger/ledger.js'
import type { PlanHooks } from '../plans/limit_resolver.js'
import type { Plans } from '../plans/plans.js'
import type { FindTenant } from '../usage/present_limits.js'
import type { RefusalStyle } from '../usage/refusal.js'

/** The config, checked and with its defaults filled in. */
export type Settings = {
  plans: Plans
  planHooks: PlanHooks
  resolveTenant: ((ctx: HttpContext) => unknown) | undefined
  findTenant: FindTenant | undefined
  searchTenants: ((text: string, help: SearchHelp) => unknown) | undefined
  tenantName: ((tenant: AnyTenant) => unknown) | undefined
  subjects: Map<string, (ctx: HttpContext) => MaybePromise<TenantId | Nothing>>
  timeout: number
  idempotencyTtl: number
  ledger: LedgerSettings | undefined
  delivery: DeliverySettings | undefined
  refusalStyle: RefusalStyle
  clock: { now(): number } | undefined
}
