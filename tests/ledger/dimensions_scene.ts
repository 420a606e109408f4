import { start } from './scenes.js'
import { EVER, newTenant } from './setup.js'

const QUOTAS = {
  ai: { mode: 'billing-period', limit: 100, grace: 100, dimensions: ['model', 'user'] },
  burst: { mode: 'sliding-log', window: 'day', per: 'user', limit: 99, dimensions: ['model'] },
}
export const by = (model: unknown, more = {}): any => ({ dimensions: { model }, ...more })
export const named = ({ dimensions, other }: any) => (other ? 'overflow' : String(dimensions.model))

export async function scene(store: any, sql: any, more = {}) {
  const app = await start({ store, sql, quotas: QUOTAS, ...more })
  const tenant = newTenant()
  const history = async (options: object, quota = 'ai') => {
    await app.ledger.flush()
    return app.quotas.history(tenant, quota, { ...EVER, ...options })
  }
  const exported = (options = {}) =>
    Array.fromAsync(app.quotas.exportUsage({ tenantId: tenant.id, ...options }))
  return {
    ...app,
    tenant,
    history,
    exported,
    /** The tenant's history in one month, by model. */
    async models(options = {}, quota = 'ai') {
      const points = await history({ groupBy: ['model'], ...options }, quota)
      return Object.fromEntries(points.map((point) => [named(point), point.amount]))
    },
    /** Each row's usage, and its parts by model. */
    async bill() {
      const rows = await exported({ groupBy: ['model'] })
      return rows.map(({ usage, breakdown }) => [
        usage,
        Object.fromEntries(breakdown!.map((part) => [named(part), part.usage])),
      ])
    },
    async peaks() {
      const rows = await exported()
      return rows.map((row) => [row.periodStart.toISOString().slice(8, 13), row.usage, row.peak])
    },
  }
}
