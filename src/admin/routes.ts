import type { HttpContext, RouteGroup } from '@adonisjs/core/http'
import app from '@adonisjs/core/services/app'
import type { MiddlewareFn, ParsedNamedMiddleware } from '@adonisjs/core/types/http'
import { findConfig } from '../config/load_config.js'
import { invalidConfig } from '../core/errors.js'
import { functionOptions } from '../core/options.js'
import { formatExport, formatHistory } from '../ledger/export_formats.js'
import { Admin } from './admin.js'
import { sendDashboard } from './dashboard_page.js'
import { sendFailure } from './failures.js'
import { missingFind } from './lookups.js'
import { Operator } from './operator.js'
import { planTable } from './plan_table.js'
import { Reports } from './reports.js'
import { readInput, type RequestInput } from './request_input.js'
import { requireRouter } from './routers.js'
import { sameOriginWrites, standInForShieldCsrf } from './same_origin.js'
import { searchTenants } from './search.js'
import { tokenHolders } from './token.js'
import { validate } from './validators.js'

export type AdminRoutesOptions = {
  /** Who may come in: `adminToken(secret)`, or the app's own guards. */
  middleware: (MiddlewareFn | ParsedNamedMiddleware)[]
  /** `/admin/multitenancy` unless set. */
  prefix?: string
  /** The name recorded with a change. Left out: the signed-in user, or the token's holder. */
  actor?: (ctx: HttpContext) => string | Promise<string>
}

type ActionContext = RequestInput & {
  ctx: HttpContext
  admin: Admin
  operator: Operator
  reports: Reports
}
type Action = (context: ActionContext) => Promise<unknown>

const CONTENT_TYPES = { csv: 'text/csv; charset=utf-8', jsonl: 'application/x-ndjson' }

/** An action that replies with `{ data }`. */
function data(action: Action): Action {
  return async (context) => ({ data: await action(context) })
}

/** Like `data`, for an action that takes no fields. */
function plain(action: Action): Action {
  return data(async (context) => {
    validate.nothing(context.fields)
    return action(context)
  })
}

async function sendExport({ operator, fields, ctx }: ActionContext): Promise<void> {
  const { format, rows, isGrouped } = await operator.export(fields)
  ctx.response.header('content-type', CONTENT_TYPES[format])
  ctx.response.header('content-disposition', `attachment; filename="usage.${format}"`)
  ctx.response.stream(formatExport(rows, format, isGrouped), (error) => {
    ctx.logger.error({ err: error }, 'A usage export failed')
    return ['The export failed', 503]
  })
}

async function sendHistory({ operator, id, fields, ctx }: ActionContext): Promise<void> {
  const points = await operator.history(id, fields)
  ctx.response.header('content-type', CONTENT_TYPES.csv)
  ctx.response.header('content-disposition', 'attachment; filename="history.csv"')
  ctx.response.stream(formatHistory(points))
}

const ACTIONS: Record<string, Action> = {
  'GET /': ({ ctx }) => sendDashboard(ctx),
  'GET /overview': data(({ reports, fields }) => reports.overview(fields)),
  'GET /refusals': ({ reports, fields }) => reports.refusals(fields),
  'GET /search': ({ admin, fields }) => searchTenants(admin.parts.settings, fields),
  'GET /plans': plain(async ({ admin }) => planTable(admin.parts)),
  'GET /export': sendExport,
  'GET /deliveries': (c) => c.operator.deliveries.list(c.fields),
  'POST /deliveries/retry': data((c) => c.operator.deliveries.resolve('retry', c.fields)),
  'POST /deliveries/dismiss': data((c) => c.operator.deliveries.resolve('dismiss', c.fields)),
  'GET /subjects': data(({ operator, fields }) => operator.subjects.lookUp(fields)),
  'POST /subjects/reset': data(({ operator, fields }) => operator.subjects.unblock(fields)),
  'GET /tenants': ({ reports, fields }) => reports.usage(fields),
  'GET /tenants/:tenantId': plain(({ reports, id }) => reports.tenant(id)),
  'GET /tenants/:tenantId/quotas': plain(({ operator, id }) => operator.snapshot(id)),
  'GET /tenants/:tenantId/quotas/changes': data((c) => c.operator.changes(c.id, c.fields)),
  'GET /tenants/:tenantId/quotas/periods': (c) => c.operator.periods.list(c.id, c.fields),
  'GET /tenants/:tenantId/quotas/period': data((c) => c.operator.periods.one(c.id, c.fields)),
  'GET /tenants/:tenantId/quotas/history/export': sendHistory,
  'GET /tenants/:tenantId/quotas/history': data((c) => c.operator.history(c.id, c.fields)),
  'PUT /tenants/:tenantId/quotas/usage': data((c) => c.operator.set(c.id, c.fields)),
  'POST /tenants/:tenantId/quotas/reset': data((c) => c.operator.reset(c.id, c.fields)),
  'GET /tenants/:tenantId/quotas/grants': data((c) => c.operator.grants(c.id, c.fields)),
  'POST /tenants/:tenantId/quotas/grants': (c) => c.operator.grant(c.id, c.fields),
  'POST /tenants/:tenantId/quotas/revoke': (c) => c.operator.revoke(c.id, c.fields),
  'GET /tenants/:tenantId/quotas/overrides': plain((c) => c.operator.overrides.list(c.id)),
  'PUT /tenants/:tenantId/quotas/overrides': data((c) => c.operator.overrides.set(c.id, c.fields)),
  'POST /tenants/:tenantId/quotas/overrides/remove': (c) =>
    c.operator.overrides.remove(c.id, c.fields),
}

function defaultActor(ctx: HttpContext): string {
  const { email, id } = Reflect.get(ctx, 'auth')?.user ?? {}
  return tokenHolders.get(ctx) ?? email ?? (id === undefined ? 'operator' : `user ${id}`)
}

function createHandler(
  action: Action,
  actor: NonNullable<AdminRoutesOptions['actor']>
): (ctx: HttpContext) => Promise<unknown> {
  return async function multitenancyAdmin(ctx) {
    ctx.response.header('cache-control', 'no-store').header('x-content-type-options', 'nosniff')
    try {
      const admin = await ctx.containerResolver.make(Admin)
      const operator = new Operator(admin, await actor(ctx))
      const reports = new Reports(admin)
      return await action({ ...(await readInput(ctx)), ctx, admin, operator, reports })
    } catch (error) {
      await sendFailure(ctx, error)
    }
  }
}

/**
 * Registers the dashboard and the REST routes.
 *
 * @example
 * multitenancyAdminRoutes({ middleware: [adminToken(env.get('MULTITENANCY_ADMIN_TOKEN'))] })
 */
export function multitenancyAdminRoutes(options: AdminRoutesOptions): RouteGroup {
  const { middleware, prefix = '/admin/multitenancy', actor = defaultActor } = { ...options }
  functionOptions('multitenancyAdminRoutes', { ...options }, ['middleware', 'prefix', 'actor'])
  const isGuard = (one: unknown): boolean => typeof (Object(one).handle ?? one) === 'function'
  if (!Array.isArray(middleware) || middleware.length === 0 || !middleware.every(isGuard)) {
    const fix = 'give "middleware" a list of guards, such as [adminToken(secret)]'
    throw invalidConfig('multitenancyAdminRoutes', fix)
  }
  const router = requireRouter(app)
  if (!findConfig(app)?.tenants?.find) throw missingFind()
  standInForShieldCsrf(app)

  const group = router.group(() => {
    for (const [line, action] of Object.entries(ACTIONS)) {
      const [method, pattern] = line.split(' ')
      const methods = method === 'GET' ? [method, 'HEAD'] : [method]
      // The matcher overrides any that the app has set for all parameters of this name.
      router.route(pattern, methods, createHandler(action, actor)).where('tenantId', /[^]/)
    }
  })
  return group.prefix(prefix).use([...middleware, sameOriginWrites])
}
