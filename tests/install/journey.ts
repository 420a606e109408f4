import assert from 'node:assert/strict'
import { symlinkSync } from 'node:fs'
import { join } from 'node:path'
import type { TrialApp } from './trial_app.js'

export const TSC = ['node', 'node_modules/typescript/bin/tsc', '--noEmit']

const TOKEN = 'MULTITENANCY_ADMIN_TOKEN'

export type Visit = {
  /** What goes before the quota on the route, with its imports. */
  guard?: { imports: string; use: string }
  /** The tenant's id, and the headers of its requests. */
  tenant: string
  headers: Record<string, string>
}

async function openDashboard(url: string, token: string) {
  const page = `${url}/admin/multitenancy`
  const headers = { authorization: `Basic ${btoa(`operator:${token}`)}` }
  assert.equal((await fetch(page)).status, 401)

  const reply = await fetch(page, { headers })
  assert.equal(reply.status, 200)
  assert.match(await reply.text(), /<style>.[^]*<script>./)
}

/** From a configured app with its tenants filled in, to a 429 from the production build. */
export async function limitBuildAndServe(app: TrialApp, { guard, tenant, headers }: Visit) {
  const routes = app.read('start/routes.ts')
  const limit = (quota: string) =>
    app.write({
      'start/routes.ts': `${routes}${guard?.imports ?? ''}
import { enforceQuota } from 'adonisjs-tenant-quotas/middleware'
router.get('/things', () => 'things')${guard?.use ?? ''}.use(enforceQuota('${quota}'))\n`,
    })

  limit('apiRequest')
  const typo = await app.attempt(TSC)
  assert.match(typo.output, /^start\/routes\.ts.*'"apiRequest"' is not assignable/)

  limit('apiRequests')
  app.edit('config/multitenancy.ts', 'apiRequests: 10_000', 'apiRequests: 2')
  await app.ace('quotas:doctor')
  await app.ace('build')
  // SQLite's file is in tmp/, which a deploy keeps from one build to the next.
  symlinkSync('../tmp', join(app.root, 'build/tmp'))

  const env = { ...app.dotEnv, NODE_ENV: 'production' } as Record<string, string>
  const production = { cwd: 'build', env }
  await app.run(['npm', 'prune', '--omit=dev', '--no-audit', '--no-fund'])
  const withoutToken = { cwd: 'build', env: { ...env, [TOKEN]: '' } }
  const { status, output } = await app.attempt(['node', 'bin/server.js'], withoutToken)
  assert.equal(status, 1)
  assert.match(output, new RegExp(`Missing environment variable "${TOKEN}"`))

  await app.serve(['bin/server.js'], production, async (url) => {
    const statuses = []
    for (let count = 0; count < 3; count++) {
      statuses.push((await fetch(`${url}/things`, { headers })).status)
    }
    assert.deepEqual(statuses, [200, 200, 429])
    await openDashboard(url, env[TOKEN])

    const asOperator = { headers: { authorization: `Bearer ${env[TOKEN]}` } }
    const toStatus = async (id: string) =>
      (await fetch(`${url}/admin/multitenancy/tenants/${id}/quotas`, asOperator)).status
    assert.deepEqual([await toStatus(tenant), await toStatus('nobody')], [200, 404])
  })

  const usage = await app.run(['node', 'ace.js', 'quotas:usage', tenant, '--json'], production)
  assert.match(usage, /"apiRequests": ?2\b[^]*"apiRequests": ?2\b/)
}
