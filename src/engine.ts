import { Adjustments } from './accounting/adjustments.js'
import { Admission } from './accounting/admission.js'
import type { Charge } from './accounting/charge.js'
import { Settlement } from './accounting/settlement.js'
import { Tickets, type Signer } from './accounting/ticket.js'
import { UsageReader } from './accounting/usage_reader.js'
import type { Settings } from './config/read_config.js'
import { show } from './errors.js'
import { Upgrade } from './format1/upgrade.js'
import type { Ledger } from './ledger/ledger.js'
import { Observer } from './observers/observer.js'
import type { Plans } from './plans/plans.js'
import type { Reporter } from './reporter.js'
import { Gateway } from './resilience/gateway.js'
import { StoreClock } from './resilience/store_clock.js'
import type { QuotaStore } from './stores/contract.js'
import type { Audit } from './stores/journal_records.js'

/** The parts behind the service, the middleware and the admin routes, around one store. */
export class Engine {
  readonly settings: Settings
  readonly plans: Plans
  readonly reporter: Reporter
  readonly signer: Signer
  readonly tickets: Tickets
  readonly upgrade: Upgrade
  readonly gateway: Gateway
  readonly observer: Observer
  readonly admission = new Admission(this)
  readonly settlement = new Settlement(this)
  readonly reader = new UsageReader(this)
  readonly adjustments = new Adjustments(this)
  ledger: Ledger | undefined
  #background = new Set<Promise<unknown>>()

  constructor(settings: Settings, store: QuotaStore, reporter: Reporter, signer: Signer) {
    this.settings = settings
    this.plans = settings.plans
    this.reporter = reporter
    this.signer = signer
    this.tickets = new Tickets(signer, this.plans)
    const clock = new StoreClock(settings.clock)
    this.upgrade = new Upgrade(store, this.plans, clock, reporter)
    this.gateway = new Gateway(store, clock, settings.timeout, reporter, this.upgrade)
    this.plans.onUnknownLimit = (name) =>
      reporter.logger.warn(
        `"plans.getLimits" names ${show(name)}, which is not a quota. It is ignored`
      )
    this.observer = new Observer(this.gateway, reporter)
  }

  /** What the ledger records about a change, if it is on. */
  audit(
    action: Audit['action'],
    charges: Charge[],
    actor?: string,
    details?: Pick<Audit, 'grantId' | 'expiresAt'>
  ): string[] | undefined {
    if (!this.ledger) return
    return charges.map(({ owner, quota, subject }, index) =>
      JSON.stringify({
        action,
        tenantId: owner.id === null ? '' : String(owner.id),
        quota: quota.name,
        subject,
        actor: actor === undefined ? undefined : String(actor),
        continues: charges[index - 1]?.quota.name === quota.name || undefined,
        ...details,
      } satisfies Audit)
    )
  }

  /** Runs work that has no caller to throw to. A failure is logged, and shutdown waits for it. */
  background(failure: string, work: () => Promise<unknown>): Promise<unknown> {
    const running = work()
      .catch((error) => this.reporter.failure(failure, error))
      .finally(() => this.#background.delete(running))
    this.#background.add(running)
    return running
  }

  /** Stops at once, with nothing settled. */
  discard(): void {
    this.observer.watchlist.stop()
    this.gateway.discard()
    void this.gateway.store.close()
  }

  async close(): Promise<void> {
    await Promise.all(this.#background)
    this.observer.watchlist.stop()
    await this.observer.watchlist.publish().catch(() => {})
    await this.gateway.close()
    await this.ledger?.close()
    await this.gateway.store.close()
  }
}
