import { StoreRefusal } from '../core/errors.js'
import type { QuotaStore } from '../stores/contract.js'
import type { Database } from '../stores/sql/database.js'
import { isBuiltIn, openSide } from './open.js'
import { readOwner, saveOwner } from './owner.js'

export const STORE_CHANGED = 'STORE_CHANGED'

async function hasRecordedAnything(ledger: Database): Promise<boolean> {
  for (const table of ['quota_usage', 'quota_changes']) {
    if ((await ledger.query(`select 1 from ${table} limit 1`)).length > 0) return true
  }
  return false
}

/**
 * Notices that the app's data is in the other store. With a ledger that has no other store's data,
 * it records this store as the ledger's.
 */
export async function findStoreChange(
  store: QuotaStore,
  ledger: Database | undefined
): Promise<StoreRefusal | undefined> {
  if (!isBuiltIn(store)) return
  const other = store.builtIn === 'redis' ? 'database' : 'redis'
  const refusal = (cause: string): StoreRefusal =>
    new StoreRefusal(
      STORE_CHANGED,
      `${cause}. Stop the app and run "node ace quotas:move --from=${other}". To start afresh ` +
        'without that usage and its credits, run "node ace quotas:move --afresh"'
    )

  const owner = ledger && (await readOwner(ledger))
  // A mark in the ledger's own store can only have come back with an old dump.
  if (owner?.kind !== store.builtIn) {
    if (owner?.kind && (await hasRecordedAnything(ledger!))) {
      return refusal(
        `The ledger belongs to the ${other} store, and the config has ${store.builtIn}`
      )
    }
    const mark = await (await openSide(store)).mark()
    if (mark?.state === 'left') return refusal(`Its data has been moved to the ${other} store`)
    if (mark) return refusal(`The move from the ${other} store has not finished`)
  } else if (owner.isRecorded) return
  if (ledger) await saveOwner(ledger, store.builtIn)
}
