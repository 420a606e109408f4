import type { QuotaStore } from '../stores/contract.js'
import type { BuiltInStore, Side } from './types.js'

export function isBuiltIn(store: QuotaStore): store is BuiltInStore {
  return 'builtIn' in store
}

/** Loaded on demand, like the stores themselves. */
export async function openSide(store: BuiltInStore): Promise<Side> {
  if (store.builtIn === 'database') return new (await import('./database.js')).DatabaseSide(store)
  await store.connection.findLayout()
  return new (await import('./redis.js')).RedisSide(store)
}
