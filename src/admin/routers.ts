import type { Router } from '@adonisjs/core/http'
import type { ApplicationService } from '@adonisjs/core/types'
import { invalidConfig } from '../core/errors.js'

/** Set by the provider. The router service would throw if imported before there is an app. */
export const routers = new WeakMap<ApplicationService, Router>()

export function requireRouter(app: ApplicationService): Router {
  const router = routers.get(app)
  if (router) return router
  const fix = "call it from a routes file, in an app that has this package's provider"
  throw invalidConfig('multitenancyAdminRoutes', fix)
}
