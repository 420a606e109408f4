// The composition root: the one place that builds the parts and hands each what it uses.
import { Coordinator } from '../client/coordinator.js'
import { OutageLog } from '../client/outage_log.js'
import { RetentionWatch } from '../client/retention_watch.js'
import { SentBundles } from '../client/sent_bundles.js'
import type { Spool } from '../client/spool.js'
import { StoreClient } from '../client/store_client.js'
import { StoreClock } from '../client/store_clock.js'
import { BackgroundTasks } from '../core/background_tasks.js'
import { detached } from '../core/detached.js'
import { withPools } from '../core/entries.js'
import type { Reporter } from '../core/reporter.js'
import { Deliveries } from '../delivery/deliveries.js'
import { Erasure } from '../erasure/erasure.js'
import { Upgrade } from '../format1/upgrade.js'
import { Ledger } from '../ledger/ledger.js'
import { Monitor } from '../monitoring/monitor.js'
import { OverrideLookup } from '../overrides/lookup.js'
import { Overrides } from '../overrides/overrides.js'
import { Poller } from '../overrides/poller.js'
import { Replica } from '../overrides/replica.js'
import { LimitResolver } from '../plans/limit_resolver.js'
import type { QuotaStore } from '../stores/contract.js'
import { MemoryStore } from '../stores/memory/store.js'
import type { Database } from '../stores/sql/database.js'
import { Adjustments } from '../usage/adjustments.js'
import { Admission } from '../usage/admission.js'
import { describeChanges } from '../usage/audit.js'
import { Leases } from '../usage/leases.js'
import { LocalCounts } from '../usage/local/local_counts.js'
import type { UsageParts } from '../usage/parts.js'
import { PresentLimits } from '../usage/present_limits.js'
import { Receipts, type Signer } from '../usage/receipts.js'
import { Refunds } from '../usage/refunds.js'
import { undoSuperseded } from '../usage/superseded.js'
import { UsageReader } from '../usage/usage_reader.js'
import { WaitingLines } from '../usage/waiting/lines.js'
import { Waiting } from '../usage/waiting/waiting.js'
import type { Settings } from './settings.js'
import { finishWithTests } from './test_end.js'
import { createSpool, startUpkeep } from './upkeep.js'

/** What comes from the app. */
export type Environment = {
  settings: Settings
  store: QuotaStore
  reporter: Reporter
  signer: Signer
  /** With `isOnDemand`, as under `quotas.fake()`, nothing flushes or delivers in the background. */
  ledger?: { database: Database; hasMigration(): boolean; isOnDemand?: boolean }
  /** Where pending usage is saved if the ledger cannot take it. */
  folder?: string
  /** A process that may never use a quota, such as an Ace command, does no background work until it does. */
  mayBeUnused?: boolean
}

/** The service, the middleware and the admin layer each pick from these. */
export type Components = Omit<UsageParts, 'observer'> & {
  environment: Environment
  settings: Settings
  upgrade: Upgrade
  observer: Monitor
  ledger: Ledger | undefined
  deliveries: Deliveries | undefined
  background: BackgroundTasks
  retentionWatch: RetentionWatch
  admission: Admission
  refunds: Refunds
  leases: Leases
  waiting: Waiting
  reader: UsageReader
  adjustments: Adjustments
  overrides: Overrides
  poller: Poller
  erasure: Erasure
  spool: Spool
  /** Sends what is pending, and closes the connections. */
  close(): Promise<void>
  /** Stops at once, and sends nothing more. */
  discard(): void
}

/** Several parts start timers, and `quotas.fake()` can be called in a request. */
export function compose(environment: Environment): Components {
  return detached(() => build(environment))
}

function build(environment: Environment): Components {
  const { settings, store, reporter, signer } = environment
  const { plans, timeout } = settings

  const receipts = new Receipts(signer, plans)
  const clock = new StoreClock(settings.clock)
  const upgrade = new Upgrade({
    store,
    plans,
    clock,
    receipts,
    reporter,
    ledger: environment.ledger,
  })

  const client = new StoreClient(store, clock, timeout, upgrade)
  const replica = new Replica()
  const poller = new Poller(replica, client, reporter, timeout)
  const stored = new OverrideLookup(plans, replica, poller, clock)
  const resolver = new LimitResolver(plans, settings.planHooks, stored, reporter.logger)
  const observer = new Monitor(plans, client, reporter)
  const spool = createSpool(store, environment.ledger?.database, environment.folder)
  const sent = new SentBundles(spool)
  const outageLog = new OutageLog({
    client,
    reporter,
    spool,
    sent,
    // Usage that another process saved can name a quota that this config does not have.
    onDelivered: (entries, outcome) =>
      withPools(entries).every(({ rule }) => plans.quotas.has(rule.quota)) &&
      observer.charged(entries, outcome),
  })
  if (store.retention) {
    store.onSuperseded = (memo) =>
      undoSuperseded({ plans, receipts }, memo).forEach((undo) => outageLog.add(undo))
  }
  const isInUse = (): boolean => !environment.mayBeUnused || client.wasUsed
  const isDown = (): boolean => outageLog.downSince !== undefined
  const localCounts = store instanceof MemoryStore ? undefined : new LocalCounts(plans, isDown)
  const coordinator = new Coordinator(client, outageLog, localCounts)

  const ledger =
    environment.ledger &&
    new Ledger({
      ...environment.ledger,
      settings: settings.ledger!,
      preparation: upgrade,
      adoption: outageLog.adoption,
      isInUse,
      timeout,
      plans,
      client,
      observer,
      reporter,
    })
  const deliveries =
    ledger &&
    settings.delivery &&
    new Deliveries({
      ...environment.ledger!,
      ...{ ledger, clock, reporter, isInUse, findTenant: settings.findTenant },
      settings: settings.delivery,
      keepFor: settings.ledger!.keepFor,
    })
  const retentionWatch = new RetentionWatch(client, sent, reporter)
  retentionWatch.flush = ledger && (() => ledger.flushSoon())
  const stopUpkeep = startUpkeep(outageLog, retentionWatch, isInUse)
  const background = new BackgroundTasks(reporter)
  finishWithTests(
    { client, observer, background, ledger, deliveries, poller },
    environment.ledger?.database
  )
  const usage: UsageParts = {
    ...{ plans, resolver, clock, client, coordinator, outageLog, receipts, observer, reporter },
    localCounts,
    waitingLines: new WaitingLines(clock),
    refusalStyle: settings.refusalStyle,
    idempotencyTtl: settings.idempotencyTtl,
    presentLimits: new PresentLimits(plans, resolver, settings.findTenant, reporter),
    audit: ledger ? describeChanges : () => undefined,
    durably: (method, tenant, shard, change) =>
      ledger ? ledger.durably(method, tenant, shard, change) : change(),
  }
  const reader = new UsageReader(usage)
  const adjustments = new Adjustments({ ...usage, reader })
  const admission = new Admission(usage)
  const refunds = new Refunds(usage)
  const leases = new Leases(usage)
  const waiting = new Waiting({ ...usage, admission, refunds, leases })

  return {
    ...usage,
    ...{ environment, settings, upgrade, observer, ledger, background, retentionWatch },
    ...{ admission, refunds, leases, waiting },
    reader,
    adjustments,
    overrides: new Overrides({
      ...usage,
      reader,
      adjustments,
      replica,
      poller,
      hasLedger: !!ledger,
    }),
    poller,
    deliveries,
    erasure: new Erasure({
      ...{ ...usage, observer, replica, spool, background, timeout, ledger },
      database: environment.ledger?.database,
    }),
    spool,

    async close(): Promise<void> {
      await waiting.close()
      await Promise.all([background.settled(), deliveries?.stop()])
      localCounts?.stop()
      observer.watchlist.stop()
      await observer.watchlist.publish().catch(() => {})
      await outageLog.stop()
      void poller.rest()
      stopUpkeep()
      const stopping = ledger?.stop(client.wasUsed && !outageLog.downSince)
      await outageLog.save()
      await outageLog.close((await stopping) ?? false)
      await environment.ledger?.database.close()
      await store.close()
    },

    discard(): void {
      void waiting.close()
      localCounts?.stop()
      observer.watchlist.stop()
      stopUpkeep()
      void poller.rest()
      client.stop()
      void store.close()
      void ledger?.stop(false)
      void deliveries?.stop()
    },
  }
}
