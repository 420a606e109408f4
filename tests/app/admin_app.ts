import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { getActiveTestOrFail } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { adminToken, multitenancyAdminRoutes, tenantUsage } from 'adonisjs-tenant-quotas/admin'
import { enforceQuota } from 'adonisjs-tenant-quotas/middleware'
import { ledgerTablesV1, ledgerTablesV2 } from 'adonisjs-tenant-quotas/schema'
import { Ajv2020 } from 'ajv/dist/2020.js'
import formats from 'ajv-formats'
import knex from 'knex'
import { parse } from 'yaml'
import { startRedis, startSqlite } from '../helpers/servers.js'
import { bootApp } from './boot.js'

export const TOKEN = 'a-token-that-is-long-enough'
export const PREFIX = '/admin/multitenancy'
export const START = Date.parse('2031-03-10T12:00:00Z')

export const openapi = parse(
  readFileSync(new URL(import.meta.resolve('adonisjs-tenant-quotas/openapi.yaml')), 'utf8')
)
const ajv = formats.default(new Ajv2020({ strict: false })).addSchema(openapi, 'api')

/** Fails unless the OpenAPI file describes this very reply. */
function checkReply(method: string, path: string, response: Response, body: unknown) {
  const pattern = path.split('?')[0].replace(/^\/tenants\/[^/]+/, '/tenants/{tenantId}') || '/'
  const type = response.headers.get('content-type')!.split(';')[0]
  const { responses } = openapi.paths[pattern][method.toLowerCase()]
  const reply = responses[response.status] ?? responses[`${String(response.status)[0]}XX`]
  const pointer = (...parts: string[]) =>
    parts.map((part) => `/${encodeURIComponent(part.replaceAll('/', '~1'))}`).join('')
  const at = reply.$ref ?? `#${pointer('paths', pattern, method.toLowerCase(), 'responses', '200')}`
  const fits = ajv.getSchema(`api${at}${pointer('content', type, 'schema')}`)
  assert.ok(fits, `${method} ${path} answered ${response.status} with ${type}: ${body}`)
  assert.ok(fits(body), `${method} ${path}: ${ajv.errorsText(fits.errors)}`)
  assert.equal(response.headers.get('cache-control'), 'no-store')
}

/** A string body is sent as it is. */
export function adminClient(url: string, prefix = PREFIX) {
  return async (method: string, path: string, json?: unknown, headers = {}) => {
    const response = await fetch(url + prefix + path, {
      method,
      headers: {
        authorization: `Bearer ${TOKEN}`,
        ...(json !== undefined && { 'content-type': 'application/json' }),
        ...headers,
      },
      body: typeof json === 'string' ? json : JSON.stringify(json),
    })
    const isJson = response.headers.get('content-type')?.startsWith('application/json')
    const body: any = await (isJson ? response.json() : response.text())
    checkReply(method, path, response, body)
    const { status } = response
    return { status, headers: response.headers, body, data: body.data, error: body.errors?.[0] }
  }
}

function until<T extends { stop(): unknown }>(server: T) {
  getActiveTestOrFail().cleanup(async () => void (await server.stop()))
  return server
}

export async function withLedger({ migrated = true } = {}) {
  const { config } = until(await startSqlite())
  const db = knex(config)
  for (const tables of migrated ? [ledgerTablesV1, ledgerTablesV2] : [])
    await tables.create(db.schema)
  await db.destroy()
  return {
    multitenancy: { ledger: { flushEvery: 50 } },
    providers: [() => import('@adonisjs/lucid/database_provider')],
    config: { database: { connection: 'main', connections: { main: config } } },
  }
}

export async function withRedis(args: string[] = []) {
  const redis = until(await startRedis(args))
  return {
    redis,
    multitenancy: { store: stores.redis() },
    providers: [() => import('@adonisjs/redis/redis_provider')],
    config: { redis: { connection: 'main', connections: { main: redis.config } } },
  }
}

export function quotasConfig(clock: { time: number }) {
  return {
    store: stores.memory(),
    clock: { now: () => clock.time },
    resilience: { timeout: 10_000 },
    tenants: {
      resolve: ({ request }: any) => request.header('x-team') && { id: request.header('x-team') },
      find: (id: string) =>
        id.startsWith('nobody') ? null : { id, plan: id.startsWith('big') ? 'pro' : 'starter' },
    },
    subjects: { user: () => null },
    plans: {
      defaultPlan: 'starter',
      getPlan: (tenant: any) => tenant.plan,
      definitions: {
        starter: { limits: { calls: 10, daily: 100, seats: 3, perUser: 2 } },
        pro: {
          limits: { calls: Infinity, daily: 1000, seats: 50, perUser: 20 },
          features: ['sso'],
        },
      },
    },
    quotas: {
      daily: { mode: 'fixed-window', window: 'day' },
      seats: { mode: 'snapshot' },
      perUser: { mode: 'fixed-window', window: 'hour', per: 'user' },
      everyone: { mode: 'fixed-window', window: 'day', per: 'global', limit: 500 },
      login: {
        mode: 'sliding-log',
        window: 'minute',
        per: 'ip',
        tenantless: true,
        limit: 1,
        blockFor: 'hour',
      },
    },
  }
}

type Options = NonNullable<Parameters<typeof bootApp>[1]> & {
  multitenancy?: object
  admin?: object
}

/** An app with the admin routes and a clock to move. Every id is a tenant's, except "nobody…". */
export async function bootAdmin({ multitenancy, admin, routes, ...rest }: Options = {}) {
  const clock = { time: START }
  const booted = await bootApp(
    { ...quotasConfig(clock), ...multitenancy },
    {
      ...rest,
      async routes(router, app) {
        await routes?.(router, app)
        multitenancyAdminRoutes({ middleware: [adminToken(TOKEN)], ...admin })
        router.get('/usage', tenantUsage)
        router.get('/work', () => 'done').use(enforceQuota('daily'))
      },
    }
  )
  return { ...booted, clock, send: adminClient(booted.url) }
}
