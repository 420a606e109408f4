import { setTimeout as sleep } from 'node:timers/promises'
import { onTestFinished } from 'vitest'
import { QuotaExceeded } from '../../src/core/events.js'
import type { Operation } from '../../src/core/operations.js'
import type { QuotaStore } from '../../src/stores/contract.js'
import { createHarness } from '../../src/testing/harness.js'

export const LONG = { wait: '1 minute' }
export const REFUSED = { code: 'E_TENANT_QUOTA_EXCEEDED' }

const QUOTAS = {
  jobs: { mode: 'concurrency', limit: 1 },
  workers: { mode: 'concurrency', limit: 5 },
  perUser: { mode: 'concurrency', limit: 1, per: 'user' },
  guarded: { mode: 'concurrency', limit: 1, blockFor: '1 hour' },
  tokens: { mode: 'sliding-log', window: 'hour', limit: 10 },
  bulk: { mode: 'rolling-day', limit: 100_000 },
  brisk: { mode: 'token-bucket', window: 'second', limit: { rate: 50, burst: 1 } },
  drip: { mode: 'leaky-bucket', window: 'hour', limit: { rate: 1, burst: 5 } },
  login: { mode: 'sliding-log', window: 'hour', limit: 1, blockFor: '2 hours' },
  strict: { mode: 'concurrency', limit: 1, onOutage: 'fail-closed' },
}

let tenants = 0
export const newTenant = () => ({ id: `tenant-${++tenants}` })

export function start(store: QuotaStore, plans: object = {}) {
  const { quotas, components, events } = createHarness(store, {
    plans: { defaultPlan: 'free', definitions: { free: { limits: {} } }, ...plans },
    quotas: QUOTAS,
    subjects: { user: () => null },
    resilience: { timeout: 20_000 },
  } as any)
  onTestFinished(() => components.discard())

  /** The charges that were sent to the store, which still gets every one. */
  const charges: Operation[] = []
  const { client } = components
  const send = client.send.bind(client)
  client.send = (operation, now) => {
    if (operation.type === 'charge') charges.push(operation)
    return send(operation, now)
  }

  return {
    quotas: quotas as any,
    components,
    events,
    charges,
    refusals: () => events.filter((event) => event instanceof QuotaExceeded),
    /** Resolves once this many more attempts have been sent. */
    async attempts(count: number) {
      const until = charges.length + count
      while (charges.length < until) await sleep(5)
    },
  }
}
