import { isDeepStrictEqual } from 'node:util'
import type { Engine } from '../engine.js'
import type { Allowance } from '../plans/allowance.js'
import { MODES } from '../plans/modes.js'
import type { Quota } from '../plans/quota.js'
import type { AnyTenant } from '../types.js'
import { Want, entitlementFor } from './call.js'
import type { Charge } from './charge.js'
import type { Ticket } from './ticket.js'

/** `confirmed` is false where the allowances may be no newer than the reservation. */
export type PresentLimits = { allowances: Map<Charge, Allowance>; confirmed: boolean }

/** The limit decides who pays only where there can be credits or overage. */
export function dependsOnLimit({ mode, shared }: Quota): boolean {
  return !shared && !!MODES[mode].credits
}

async function findTenant({ settings, reporter }: Engine, { owner }: Ticket): Promise<unknown> {
  try {
    return await settings.findTenant?.(String(owner.id))
  } catch (error) {
    reporter.failureOnce('"tenants.find" failed, so a commit could not load its tenant', error)
  }
}

/**
 * The limits and the period that a commit is judged by. A plan can change while a job runs, and the
 * tenant that the job holds (`known`) may not show it, so the tenant is loaded again.
 */
export async function presentLimits(
  engine: Engine,
  ticket: Ticket,
  known: unknown,
  loads: boolean
): Promise<PresentLimits | undefined> {
  const { plans, reporter } = engine
  const found = loads && engine.settings.findTenant ? await findTenant(engine, ticket) : undefined
  const tenant = (found ?? known) as AnyTenant | undefined
  if (!tenant) return

  const charges = ticket.lines.map(({ charge }) => charge)
  const wants = charges.map(({ quota }) => new Want(plans.quota(quota.name), 0))
  const subjects: Record<string, string | undefined> = {}
  for (const { quota, subject } of charges) if (quota.subject) subjects[quota.subject] = subject
  try {
    const plan = plans.planNamed(await plans.askPlan(tenant))
    const entitlement = await entitlementFor(plans, plan, { tenant, wants, options: { subjects } })
    const allowances = new Map(
      charges.map((charge, index) => [charge, plans.allowance(entitlement, wants[index].quota)])
    )
    const differs = ({ allowance }: Charge, present: Allowance): boolean =>
      allowance !== present && !isDeepStrictEqual(allowance.terms, present.terms)
    return { allowances, confirmed: !!found || [...allowances].some((pair) => differs(...pair)) }
  } catch (error) {
    reporter.failure("A commit could not find its tenant's present limits", error)
  }
}
