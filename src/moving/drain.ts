import { setTimeout as sleep } from 'node:timers/promises'
import { parseBundleId } from '../client/bundle.js'
import { LONGEST_DEFERRAL } from '../client/deferred_refunds.js'
import type { OutageLog } from '../client/outage_log.js'
import type { Spool } from '../client/spool.js'
import type { StoreClient } from '../client/store_client.js'
import { StoreFault } from '../core/errors.js'
import { SECOND } from '../core/windows/duration.js'
import type { Upgrade } from '../format1/upgrade.js'
import type { Ledger } from '../ledger/ledger.js'
import { listPartitions } from '../stores/partitions.js'
import { openSide } from './open.js'
import type { BuiltInStore } from './types.js'

/** The parts of a service that has the store. */
export type StoreService = {
  client: StoreClient
  upgrade: Upgrade
  outageLog: OutageLog
  spool: Spool
  ledger: Ledger | undefined
  close(): Promise<void>
}

async function chargePending({ outageLog, spool }: StoreService): Promise<void> {
  // A saved refund first waits for its charge, which another process might have had.
  for (const until = performance.now() + 2 * LONGEST_DEFERRAL; ; await sleep(SECOND)) {
    await outageLog.adoption.runAnew()
    const left = (await spool.list()).filter((id) => parseBundleId(id))
    if (left.length === 0) return
    const mayPass = left.some((id) => parseBundleId(id)!.kind === 'deferred')
    if (mayPass && performance.now() < until) continue
    throw new StoreFault(
      `The usage saved as ${left[0]} could not be charged, and the log says why. To move without ` +
        'it, delete it from quota_pending or from the folder tmp/quotas'
    )
  }
}

/** Converts a store's data of release 0.1, charges its saved usage, and flushes its journal. */
export async function drain(service: StoreService): Promise<void> {
  const store = service.client.store as BuiltInStore
  const side = await openSide(store)
  for (const partition of listPartitions(store)) await service.upgrade.prepare(partition)
  await chargePending(service)
  await service.ledger?.flush()
  await side.restoreEvicted?.()
}
