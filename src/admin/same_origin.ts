import type { HttpContext } from '@adonisjs/core/http'
import type { ApplicationService } from '@adonisjs/core/types'
import { ClientFacingException } from '../core/exceptions.js'
import { named, type Middleware } from '../http/route_quotas.js'
import { sendFailure } from './failures.js'
import { isRead } from './request_input.js'

type Exemptions = string[] | ((ctx: HttpContext) => boolean)

/**
 * Browsers send these headers with every write, and a page cannot forge them. curl sends neither.
 */
function comesFromElsewhere({ request }: HttpContext): boolean {
  const site = request.header('sec-fetch-site')
  if (site) return site !== 'same-origin'
  // Over plain HTTP, a browser sends only this.
  const origin = request.header('origin')
  return origin !== undefined && (!URL.canParse(origin) || new URL(origin).host !== request.host())
}

/** Refuses writes that another site's page sends with an operator's cookies or Basic password. */
export const sameOriginWrites: Middleware = named(
  'sameOriginWrites',
  async (ctx, next) => {
    if (isRead(ctx) || !comesFromElsewhere(ctx)) return next()
    const message = 'A page on another site cannot change quotas'
    return sendFailure(ctx, new ClientFacingException('E_CROSS_SITE_REQUEST', message, 403))
  },
  {}
)

/**
 * Shield's CSRF check needs a session token, which a script does not have. So the routes that
 * `sameOriginWrites` protects, and no others, are added to Shield's exceptions.
 */
export function standInForShieldCsrf({ config }: ApplicationService): void {
  if (!config.get('shield.csrf.enabled')) return
  const before = config.get<Exemptions | undefined>('shield.csrf.exceptRoutes') ?? []
  config.set('shield.csrf.exceptRoutes', (ctx: HttpContext): boolean => {
    if (ctx.route!.middleware.has(sameOriginWrites)) return true
    return typeof before === 'function' ? before(ctx) : before.includes(ctx.route!.pattern)
  })
}
