import { randomUUID } from 'node:crypto'
import { onTestFinished } from 'vitest'
import { stripeMeters } from '../../src/delivery/stripe.js'
import type { UsageChange } from '../../src/delivery/types.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { start } from '../ledger/scenes.js'
import { START, withKnex, type Options } from '../ledger/setup.js'
import { StripeMock, clientFor } from './stripe_mock.js'

export const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]
export const [JAN, FEB, MAR] = [0, 1, 2].map((month) => Date.UTC(2031, month))
export const OVERAGE = { tokens: { event: 'token_overage', send: 'overage' } } as const

/** A destination of the app's own, which keeps what it gets. */
export function recorder(more = {}) {
  const changes: UsageChange[] = []
  const sum = (figure: 'usage' | 'overage') => changes.reduce((all, one) => all + one[figure], 0)
  return { changes, sum, send: (sent: UsageChange[]) => void changes.push(...sent), ...more }
}

/** An empty ledger, a store, a clock and Stripe, which any number of processes share. */
export async function world(sql: any) {
  await withKnex(sql, async (db) => {
    for (const table of ['totals', 'statements', 'deliveries', 'destinations'])
      await db(`quota_${table}`).delete()
  })
  const clock = { time: START }
  const store = new MemoryStore(() => clock.time)
  const mock = new StripeMock(() => clock.time)
  const port = await mock.start()
  onTestFinished(() => mock.stop())
  const tenants = new Map<string, any>()

  return {
    clock,
    mock,
    port,
    tenants,
    tenant(more = {}) {
      const id = randomUUID()
      const tenant: any = { id, stripeId: `cus_${id}`, ...more }
      tenants.set(tenant.id, tenant)
      return tenant
    },
    stripe: (more = {}) =>
      stripeMeters({
        client: clientFor(port),
        customer: (team) => team.stripeId,
        meters: OVERAGE,
        ...more,
      }),
    async boot(destinations: object, more: Options = {}) {
      const app = await start({
        ...{ sql, store, clock, find: (id) => tenants.get(id), ...more },
        ledger: { destinations, deliverEvery: '30 minutes', ...more.ledger },
      })
      const deliveries = app.components.deliveries!
      return {
        ...app,
        deliveries,
        after(time: number) {
          clock.time += time
          return app.quotas.deliver()
        },
        setAside: async () =>
          (await deliveries.list({ state: 'failed', page: 1, perPage: 1000 })).data,
      }
    },
  }
}

/** One process that bills one tenant's overage to Stripe. */
export async function stripeScene(sql: any, options = {}, more: Options = {}) {
  const shared = await world(sql)
  const app = await shared.boot({ stripe: shared.stripe(options) }, more)
  const values = () => shared.mock.events.map(({ value }) => value)
  return { ...shared, ...app, team: shared.tenant(), values }
}
