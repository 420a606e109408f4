import type { QuotaStore } from '../stores/contract.js'
import type { DatabaseStore } from '../stores/database/store.js'
import type { RedisStore } from '../stores/redis/store.js'
import type { Format1Store } from './types.js'

/** A custom store that holds data of release 0.1 exposes it through `format1`. */
type Convertible = QuotaStore & { format1(): Promise<Format1Store> }

/** Returns a function that opens the store's old data, or nothing if the store cannot have any. */
export function format1Opener(
  store: QuotaStore | Convertible | RedisStore | DatabaseStore
): (() => Promise<Format1Store>) | undefined {
  if ('format1' in store) return () => store.format1()
  // `instanceof` would need the classes, and importing them loads an optional peer.
  if (!('builtIn' in store)) return
  return store.builtIn === 'redis'
    ? async () => new (await import('./redis.js')).RedisFormat1(store.connection, store.journal)
    : async () => new (await import('./database.js')).DatabaseFormat1(store.database)
}
