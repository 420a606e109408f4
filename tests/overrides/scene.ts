import { randomUUID } from 'node:crypto'
import { start } from '../ledger/scenes.js'
import type { Options } from '../ledger/setup.js'

const QUOTAS = {
  bucket: { mode: 'token-bucket', limit: { rate: 1, burst: 1 } },
  jobs: { mode: 'concurrency', limit: 1 },
  perAddress: { mode: 'fixed-window', window: 'day', per: 'ip', limit: 1 },
  login: { mode: 'fixed-window', window: 'day', per: 'ip', tenantless: true, limit: 1 },
}

/** One process, with quotas of more kinds than the ledger's tests have. */
export async function startApp(options: Options) {
  const app = await start({ ...options, quotas: { ...QUOTAS, ...options.quotas } })
  return {
    ...app,
    limit: (tenant: any, quota = 'calls', subjects?: any) =>
      app.quotas.getLimit(tenant, quota, { subjects }),
    admits: async (tenant: any, charges: any, subjects?: any) =>
      (await app.quotas.attempt(tenant, charges, { subjects })).allowed,
  }
}

export const newPrefix = () => `p${randomUUID()}`

/** Lists the keys of the text records that the store is sent from now on. */
export function watchRecords(store: any) {
  const keys: string[] = []
  const apply = store.apply.bind(store)
  store.apply = (batch: any) => {
    for (const { type, key } of batch.operations) if (type === 'record') keys.push(key)
    return apply(batch)
  }
  return keys
}
