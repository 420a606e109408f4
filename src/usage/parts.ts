import type { Coordinator } from '../client/coordinator.js'
import type { OutageLog } from '../client/outage_log.js'
import type { StoreClient } from '../client/store_client.js'
import type { StoreClock } from '../client/store_clock.js'
import type { Reporter } from '../core/reporter.js'
import type { TenantKey } from '../core/tenant_key.js'
import type { LimitResolver } from '../plans/limit_resolver.js'
import type { Plans } from '../plans/plans.js'
import type { Auditor } from './audit.js'
import type { LocalCounts } from './local/local_counts.js'
import type { UsageObserver } from './observer.js'
import type { PresentLimits } from './present_limits.js'
import type { Receipts } from './receipts.js'
import type { RefusalStyle } from './refusal.js'
import type { WaitingLines } from './waiting/lines.js'

/** What the classes of this folder work with. Each picks the few that it uses. */
export type UsageParts = {
  plans: Plans
  resolver: LimitResolver
  clock: StoreClock
  client: StoreClient
  coordinator: Coordinator
  outageLog: OutageLog
  /** Left out for a store that cannot be unreachable. */
  localCounts: LocalCounts | undefined
  receipts: Receipts
  presentLimits: PresentLimits
  observer: UsageObserver
  reporter: Reporter
  refusalStyle: RefusalStyle
  idempotencyTtl: number
  audit: Auditor
  waitingLines: WaitingLines
  /** Makes a change that has to be in the ledger, if that is on, by the time it returns. */
  durably<T>(method: string, tenant: TenantKey, shard: number, change: () => Promise<T>): Promise<T>
}
