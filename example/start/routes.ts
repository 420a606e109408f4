import router from '@adonisjs/core/services/router'
import { adminToken, multitenancyAdminRoutes, tenantUsage } from 'adonisjs-tenant-quotas/admin'
import { enforceQuota, reserveQuota } from 'adonisjs-tenant-quotas/middleware'
import CompletionsController, {
  MOST_TOKENS,
  modelOf,
} from '../app/controllers/completions_controller.js'
import env from './env.js'

const BudgetsController = () => import('../app/controllers/budgets_controller.js')
const PlansController = () => import('../app/controllers/plans_controller.js')
const SessionsController = () => import('../app/controllers/sessions_controller.js')
const UsagePagesController = () => import('../app/controllers/usage_pages_controller.js')

router
  .group(() => {
    router.get('/ping', () => ({ pong: true }))
    router.post('/reports', () => ({ queued: true })).use(enforceQuota('reports'))
    router
      .post('/completions', [CompletionsController, 'create'])
      .use(enforceQuota('streams'))
      .use(reserveQuota(['tokens', 'keyTokens'], { amount: MOST_TOKENS, dimensions: modelOf }))
    router
      .post('/images', () => ({ queued: true }))
      .use(enforceQuota('images', { amount: ({ request }) => request.input('count', 1) }))
    router.put('/keys/:name/budget', [BudgetsController, 'update'])
    router.get('/usage/models', [UsagePagesController, 'show'])
  })
  .use(enforceQuota('apiRequests'))

// A tenant that is over its limits can still see that, and upgrade.
router.get('/usage', tenantUsage)
router.put('/plan', [PlansController, 'update'])

// Charging first and refunding a success keeps parallel guesses within the limit too.
router.post('/login', [SessionsController, 'create']).use(
  enforceQuota(['loginsPerAddress', 'loginsPerAccount'], {
    refundOn: (_ctx, { failed }) => !failed,
  })
)

multitenancyAdminRoutes({ middleware: [adminToken(env.get('MULTITENANCY_ADMIN_TOKEN'))] })
