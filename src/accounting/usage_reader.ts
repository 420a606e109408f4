import type { Engine } from '../engine.js'
import type { Entitlement } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'
import type { Reading } from '../stores/contract.js'
import type { AnyTenant, ReadOptions, Snapshot } from '../types.js'
import { Want, entitlementFor } from './call.js'
import { Charge, ChargeOrder, subjectFor } from './charge.js'
import { Owner } from './owner.js'
import { legsOf, mergeReadings } from './legs.js'
import { statusOf } from './ruling.js'

function nothingOf(quotas: Quota[]): Want[] {
  return quotas.map((quota) => new Want(quota, 0))
}

/** A name with no mode has a counter and a snapshot, and shows the one that is in use. */
function showsLevel({ used, held, credits }: Reading, level: Reading): boolean {
  return used + held + credits === 0 || (used === 0 && level.used > 0)
}

/** Limits and usage, with nothing written. */
export class UsageReader {
  #engine: Engine

  constructor(engine: Engine) {
    this.#engine = engine
  }

  async entitlement(tenant: unknown, quotas: Quota[], options?: ReadOptions): Promise<Entitlement> {
    Owner.of(tenant)
    return this.#entitlement(tenant, quotas, options)
  }

  /** The tenant's own quotas, and those that count per one of the subjects given. */
  covered(tenant: unknown, options?: ReadOptions): Quota[] {
    const subjects = (options?.subjects ?? {}) as Record<string, unknown>
    return [...this.#engine.plans.quotas.values()].filter(({ subject, shared }) => {
      if (tenant === null && !shared) return false
      return subject ? (subjects[subject] ?? '') !== '' : shared === (tenant === null)
    })
  }

  async read(
    operation: string,
    tenant: unknown,
    quotas: Quota[],
    options?: ReadOptions
  ): Promise<Snapshot> {
    const { plans, gateway } = this.#engine
    const owner = Owner.of(tenant)
    const entitlement = await this.#entitlement(tenant, quotas, options)
    const now = gateway.clock.now()

    const charges: Charge[] = []
    for (const quota of quotas) {
      const subject = subjectFor(quota, options?.subjects)
      if (subject === null) continue
      const allowance = plans.allowance(entitlement, quota)
      charges.push(new Charge(allowance, owner, subject, 0, 0, now))
      if (!quota.declared) charges.push(new Charge(allowance.level, owner, subject, 0, 0, now))
    }
    const readings = await this.#readings(operation, owner, charges, now)

    const snapshot: Snapshot = { plan: entitlement.name, limits: {}, usage: {}, statuses: [] }
    for (let index = 0; index < charges.length; index += charges[index].quota.declared ? 1 : 2) {
      const isLevel =
        !charges[index].quota.declared && showsLevel(readings[index]!, readings[index + 1]!)
      const shown = isLevel ? index + 1 : index
      const [charge, reading] = [charges[shown], readings[shown]!]
      const status = statusOf(charge, reading)
      if (reading.retryAt > 0) status.blockedUntil = new Date(reading.retryAt)
      snapshot.statuses.push(status)
      snapshot.limits[status.quota] = status.limit
      snapshot.usage[status.quota] = charge.quota.mode === 'concurrency' ? status.held : status.used
    }
    return snapshot
  }

  async #entitlement(
    tenant: unknown,
    quotas: Quota[],
    options?: ReadOptions
  ): Promise<Entitlement> {
    const { plans } = this.#engine
    const plan = plans.planNamed(await plans.askPlan(tenant as AnyTenant))
    return entitlementFor(plans, plan, { tenant, wants: nothingOf(quotas), options })
  }

  async #readings(
    operation: string,
    owner: Owner,
    charges: Charge[],
    now: number
  ): Promise<(Reading | undefined)[]> {
    const { gateway, observer } = this.#engine
    const pending = legsOf(gateway, owner, charges, (charge) => charge).map(({ shard, items }) =>
      items.length > 0 ? gateway.send(new ChargeOrder('check', shard, items), now) : null
    )
    const answers = pending.length > 1 ? await Promise.all(pending) : [await pending[0]]
    const [home, shared] = answers.map((answer) => {
      if (answer?.verdict === 'missed') throw observer.unavailable(operation, owner, answer)
      return answer?.readings ?? []
    })
    return shared ? mergeReadings(charges, home, shared) : home
  }
}
