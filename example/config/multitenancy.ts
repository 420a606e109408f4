import { defineConfig, stores } from 'adonisjs-tenant-quotas'
import type { InferQuotas } from 'adonisjs-tenant-quotas/types'
import { accountName } from '../app/account_name.js'
import { IMAGE_PRICE, LOW_BALANCE, TOKEN_PRICES, type Model } from '../app/prices.js'
import env from '../start/env.js'

// Config files load before the services that a model may need.
const workspaces = async () => (await import('../app/models/workspace.js')).default
const apiKeys = async () => (await import('../app/models/api_key.js')).default

const failedLogins = {
  mode: 'sliding-log',
  window: '15 minutes',
  tenantless: true,
  unit: 'attempts',
  onOutage: 'fail-closed',
} as const

const config = defineConfig({
  store: env.get('REDIS_URL') ? stores.redis({ prefix: 'quotas-example' }) : stores.database(),
  ledger: {},

  tenants: {
    resolve: async ({ request }) => (await workspaces()).findByApiKey(request.header('x-api-key')),
    find: async (id) => (await workspaces()).find(id),
    search: async (_text, { pattern, limit }) => (await workspaces()).matching(pattern, limit),
  },

  subjects: {
    account: ({ request }) => accountName(request.input('account')),
    // The key's name is stored and shown, so this must never be the secret.
    apiKey: async ({ request }) => (await apiKeys()).nameOf(request.header('x-api-key')),
  },

  plans: {
    defaultPlan: 'starter',
    getPlan: (workspace) => workspace.plan,
    definitions: {
      starter: {
        limits: { apiRequests: 1_000, reports: 5, credits: 1_000, streams: 2, seats: 5 },
      },
      pro: {
        limits: { apiRequests: 25_000, reports: 100, credits: 20_000, streams: 10, seats: 50 },
        features: ['webhooks'],
      },
      enterprise: {
        limits: {
          apiRequests: 500_000,
          reports: Infinity,
          credits: { limit: 500_000, grace: 0.2 },
          streams: 100,
          seats: 1_000,
        },
        features: ['webhooks', 'sso'],
      },
    },
  },

  quotas: {
    apiRequests: { mode: 'rolling-day', label: 'API requests', unit: 'requests' },
    reports: { mode: 'rolling-day', unit: 'reports' },
    credits: {
      mode: 'billing-period',
      unit: 'credits',
      rollover: { periods: 1 },
      lowBalance: [LOW_BALANCE],
    },
    tokens: {
      mode: 'billing-period',
      unit: 'tokens',
      dimensions: ['model', 'apiKey'],
      draws: {
        from: 'credits',
        per: 100,
        cost: ({ dimensions }) => TOKEN_PRICES[dimensions.model as Model],
      },
    },
    images: {
      mode: 'billing-period',
      unit: 'images',
      draws: { from: 'credits', cost: IMAGE_PRICE },
    },
    // A workspace sets each key's budget itself, as an override.
    keyTokens: {
      mode: 'billing-period',
      label: 'key budget',
      unit: 'tokens',
      per: 'apiKey',
      limit: Infinity,
    },
    streams: { mode: 'concurrency', unit: 'streams' },
    seats: { mode: 'snapshot', unit: 'seats' },
    loginsPerAddress: { ...failedLogins, label: 'failed logins by address', per: 'ip', limit: 20 },
    loginsPerAccount: {
      ...failedLogins,
      label: 'failed logins by account',
      per: 'account',
      limit: 5,
    },
  },
})

export default config

declare module 'adonisjs-tenant-quotas/types' {
  interface QuotaTypes extends InferQuotas<typeof config> {}
}
