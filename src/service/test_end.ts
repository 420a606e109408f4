import { setTimeout as sleep } from 'node:timers/promises'
import type { StoreClient } from '../client/store_client.js'
import type { BackgroundTasks } from '../core/background_tasks.js'
import { withTimeout } from '../core/timeout.js'
import type { Deliveries } from '../delivery/deliveries.js'
import type { Ledger } from '../ledger/ledger.js'
import type { Monitor } from '../monitoring/monitor.js'
import type { Poller } from '../overrides/poller.js'
import type { QuotaStore } from '../stores/contract.js'
import type { DatabaseStore } from '../stores/database/store.js'
import type { Database } from '../stores/sql/database.js'

const PATIENCE = 5000

type Parts = {
  client: StoreClient
  observer: Monitor
  background: BackgroundTasks
  ledger: Ledger | undefined
  deliveries: Deliveries | undefined
  poller: Poller
}

async function finishWork(parts: Parts): Promise<void> {
  const { client, observer, background, ledger, deliveries, poller } = parts
  const until = performance.now() + PATIENCE
  const sending = background.settled().then(() => observer.watchlist.publish())
  await withTimeout(sending, PATIENCE, 'The store').catch(() => {})

  const isBusy = (): boolean =>
    ledger?.isFlushing ||
    deliveries?.isRunning ||
    [...client.breakers.values()].some(({ batcher }) => batcher.isBusy)
  while (isBusy() && performance.now() < until) await sleep(2)
  observer.thresholds.forget()
  // The rollback takes the test's overrides away, so the next call has to read them again.
  await poller.rest()
}

/** Has a test's global transaction wait for what the test left running, so that none outlives it. */
export function finishWithTests(parts: Parts, ledgerDatabase: Database | undefined): void {
  const store = parts.client.store as QuotaStore | DatabaseStore
  const isSql = 'builtIn' in store && store.builtIn === 'database'
  const finish = (): Promise<void> => finishWork(parts)
  if (isSql) store.database.beforeTestEnds = finish
  if (ledgerDatabase) ledgerDatabase.beforeTestEnds = finish
}
