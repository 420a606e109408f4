import type { HttpContext } from '@adonisjs/core/http'
import { Call, Want, wantsOf } from '../accounting/call.js'
import type { Charge } from '../accounting/charge.js'
import type { Ruling } from '../accounting/ruling.js'
import type { Line } from '../accounting/ticket.js'
import type { Quota } from '../plans/quota.js'
import type { Charges } from '../types.js'
import { Caller } from './caller.js'
import { removeHeaders, writeHeaders } from './headers.js'
import { Tab } from './tab.js'

/** What a handler sees as `ctx.quota`. */
export interface RequestQuota {
  /** Adds to the request's real cost. What is reported is always charged. */
  report(charges: Charges): void
}

const ACCOUNT = Symbol('quota account')

/** One request's charges, shared by its middleware so that none is made twice or left behind. */
export class Account extends Caller implements RequestQuota {
  /** True once a middleware of this package has refused the request. */
  abandoned = false
  /** How many middleware have used an idempotency key. */
  keyed = 0

  #rulings: Ruling[] = []
  #tabs = new Map<Quota, Tab>()
  /** Charges that cannot be given back, or have been. */
  #final: Set<Charge> | undefined

  static of(ctx: HttpContext): Account {
    return ((ctx as { [ACCOUNT]?: Account })[ACCOUNT] ??= new Account(ctx))
  }

  get hasCharged(): boolean {
    return this.#rulings.length > 0
  }

  tab(quota: Quota): Tab {
    let tab = this.#tabs.get(quota)
    if (!tab) this.#tabs.set(quota, (tab = new Tab()))
    return tab
  }

  call(operation: string, mode: Call['mode'], wants: Want[]): Call {
    const { subjects, engine } = this
    const call = new Call(operation, mode, this.tenant ?? null, wants, subjects && { subjects })
    call.plan = this.plan ?? engine.plans.defaultPlan
    return call
  }

  accept(ruling: Ruling): void {
    this.#rulings.push(ruling)
    writeHeaders(this.ctx, this.engine.settings.headers, this.#rulings)
  }

  /** Refunds what these quotas were charged before the handler. A real cost stays charged. */
  async giveBack(matches: (quota: Quota) => boolean, actor?: string): Promise<void> {
    const isDue = ({ charge }: Line): boolean => matches(charge.quota) && !this.#final?.has(charge)
    const refunds = this.#rulings.map(({ ticket, wrote }) => {
      const lines = wrote ? ticket.lines.filter(isDue) : []
      this.#finalise(lines.map(({ charge }) => charge))
      return (
        lines.length > 0 && this.engine.settlement.refund({ ...ticket, lines }, 'private', actor)
      )
    })
    const tabs = [...this.#tabs].filter(([quota]) => matches(quota))
    const costs = tabs.map(([quota, tab]) => new Want(quota, tab.giveBack()))
    await Promise.all(refunds)
    await this.record('report', costs)
  }

  /** The request is being turned away, so it must end up charged by none. */
  async abandon(): Promise<void> {
    if (this.abandoned) return
    this.abandoned = true
    if (this.#rulings.length === 0) return
    removeHeaders(this.ctx)
    await this.giveBack(() => true)
  }

  /** Records usage after the fact. An outage only delays it. */
  async record(operation: string, wants: Want[]): Promise<void> {
    wants = wants.filter(({ quota, amount }) => amount > 0 && quota.mode !== 'concurrency')
    if (wants.length === 0) return
    await this.identify(wants)
    const call = this.call(operation, 'force', wants)
    call.policy = 'fail-open'
    const ruling = await this.engine.admission.decide(call)
    if (operation !== 'meterUsage' || this.ctx.response.headersSent) return
    this.#finalise(ruling.charges)
    this.accept(ruling)
  }

  report(charges: Charges): void {
    if (!this.engine) {
      this.open()
        .then(() => this.report(charges))
        .catch((err) => this.ctx.logger.error({ err }, 'Reported usage could not be recorded'))
      return
    }

    const due = wantsOf(this.engine.plans, charges)
    for (const want of due) want.amount = this.tab(want.quota).report(want.amount)
    void this.engine.background('Reported usage could not be recorded', () =>
      this.record('report', due)
    )
  }

  #finalise(charges: Charge[]): void {
    for (const charge of charges) (this.#final ??= new Set()).add(charge)
  }
}
