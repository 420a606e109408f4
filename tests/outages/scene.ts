import type { TestContext } from 'vitest'
import { DependencyDegraded, DependencyRecovered } from '../../src/core/events.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { requestedAmounts } from '../../src/usage/quota_request.js'
import { startProxy } from '../helpers/proxy.js'
import { eventually, startRedis } from '../helpers/servers.js'
import { STOCK } from './stock.js'

export const acme = { id: 'acme' }
export const UNAVAILABLE = { status: 503, code: 'E_DEPENDENCY_UNAVAILABLE' }

export const QUOTAS = {
  api: { mode: 'fixed-window', window: 'year', limit: 100 },
  bulk: { mode: 'fixed-window', window: 'year', limit: 60_000 },
  minute: { mode: 'fixed-window', window: 'minute', limit: 10 },
  perUser: { mode: 'fixed-window', window: 'year', limit: 100, per: 'user' },
  all: { mode: 'fixed-window', window: 'year', limit: 100, per: 'global' },
  login: { mode: 'sliding-log', window: 'hour', limit: 5, onOutage: 'fail-closed' },
  seats: { mode: 'snapshot', limit: 10 },
  jobs: { mode: 'concurrency', limit: 5 },
}

/** What one app process has of the package, with its default settings. */
export async function startService(
  t: TestContext,
  redis: any,
  { policy, folder, ...more }: any = {}
) {
  const store = await RedisStore.create('clusters' in redis ? redis : { ...STOCK, ...redis })
  // Processes that share a folder stand for one app, though each has a proxy of its own.
  if (folder) Object.assign(store, { identity: 'one store' })
  const harness = createHarness(
    store,
    {
      plans: { defaultPlan: 'free', definitions: { free: { limits: {} } } },
      quotas: QUOTAS,
      subjects: { user: () => null },
      resilience: { redis: { quota: policy } },
      ...more,
    },
    undefined,
    folder
  )
  const { components, events, logs } = harness
  const quotas = harness.quotas as any
  t.onTestFinished(() => components.discard())

  /** Waits until this process has nothing left to tell the store. */
  const settled = () =>
    eventually(
      () => components.outageLog.downSince === undefined && components.outageLog.size === 0
    )

  return {
    quotas,
    components,
    events,
    logs,
    settled,
    degraded: () => events.filter((event) => event instanceof DependencyDegraded),
    recovered: () => events.filter((event) => event instanceof DependencyRecovered),
    lost: () => logs.flatMap(({ fields }) => fields.usage ?? []),

    /** Used and held. */
    async state(tenant: object | null, quota: string, options?: object) {
      await settled()
      const { statuses } = await eventually(() => quotas.snapshot(tenant, options))
      const { used, held } = statuses.find((status: any) => status.quota === quota)
      return [used, held]
    },

    /** What `enforceQuota` asks for a list with a concurrency quota in it. */
    enforce: (tenant: object, charges: object, options?: any) =>
      components.admission.decide({
        method: 'enforceQuota',
        enforcement: 'enforce',
        lease: 60_000,
        tenant,
        amounts: requestedAmounts(components.plans, charges),
        options,
      }),
  }
}

export async function stopping<T extends { stop(): unknown }>(t: TestContext, start: Promise<T>) {
  const started = await start
  t.onTestFinished(async () => void (await started.stop()))
  return started
}

/** A connected service, a proxy and a Redis. */
export async function startScene(t: TestContext, config?: object, program?: string) {
  const redis = await stopping(t, startRedis([], program))
  const proxy = await stopping(t, startProxy(redis.port))
  const service = await startService(t, proxy.config, config)
  await service.state(acme, 'api')
  return { redis, proxy, ...service }
}

/** How long the work takes in ms, leaving out time in which a loaded machine held this process up. */
export async function timeOf(work: () => Promise<unknown>) {
  let ticks = 0
  const timer = setInterval(() => ticks++, 50)
  await work().finally(() => clearInterval(timer))
  return ticks * 50
}
