import type { Stored } from '../core/counters/state.js'
import type { Format1Store } from '../format1/types.js'
import type { DatabaseStore } from '../stores/database/store.js'
import type { RedisStore } from '../stores/redis/store.js'
import type { Database } from '../stores/sql/database.js'

export type BuiltInStore = RedisStore | DatabaseStore
export type StoreKind = BuiltInStore['builtIn']

/** A counter, a balance or a marker. */
export type StoredRecord = { key: string; value: Stored }

/** A checksum of the records that expire on each UTC day, so that expiry does not look like a change. */
export type Checksums = Record<number, number>

/**
 * What a move leaves in a store. A target is `clearing` and then `filling`, and has no mark once it
 * is complete. A source is `left` from then on.
 */
export type Mark = { state: 'clearing' | 'filling' } | { state: 'left'; checksums: Checksums }

/** A store as a move reads and writes it. */
export interface Side {
  /** Writes records, and how far the conversion from format 1 is. */
  readonly writer: Format1Store
  /** Those of the keys that it has. A record that cannot be read is a `StoreFault`. */
  read(keys: string[]): Promise<StoredRecord[]>
  /** Deletes its records, and the conversion's progress. */
  clear(): Promise<void>
  /** A string for each producer, which changes with each of its batches. */
  producers(): Promise<string[]>
  mark(): Promise<Mark | undefined>
  setMark(mark: Mark | undefined): Promise<void>
  /** Gets back the records that only the ledger still has. */
  restoreEvicted?(): Promise<void>
  /** Has the ledger back up all of its records afresh. */
  backUp?(ledger: Database, flush: () => Promise<void>): Promise<void>
}
