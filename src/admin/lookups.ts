import { QuotaError, invalidConfig, quoteAll, show } from '../core/errors.js'
import { ClientFacingException, InvalidInputException } from '../core/exceptions.js'
import { matchName } from '../core/input.js'
import type { AnyTenant } from '../core/types.js'
import type { Ledger } from '../ledger/ledger.js'
import type { Plans } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'
import type { Settings } from '../service/settings.js'
import { meantSubject } from '../usage/typed_subject.js'
import type { AdminParts } from './admin.js'
import type { TenantLabel } from './replies.js'

export function missingFind(): QuotaError {
  const fix = 'admin routes and commands need it to load a tenant, e.g. (id) => Team.find(id)'
  return invalidConfig('tenants.find', fix)
}

/** `findOrFail` throws a 404. SQLSTATE class 22 means that the id does not fit the key's column. */
export function meansNoSuchRow(error: unknown): boolean {
  const { status, code, sqlState } = Object(error)
  return status === 404 || /^22[0-9A-Z]{3}$/.test(sqlState ?? code)
}

export async function findTenant(settings: Settings, id: string): Promise<AnyTenant | null> {
  if (!settings.findTenant) throw missingFind()
  try {
    const tenant = id === '' ? null : await settings.findTenant(id)
    // MySQL compares "7abc" with an integer key as 7.
    const truncated = Number.isNaN(Number(id)) && Number.parseFloat(id) === Number(tenant?.id)
    return tenant && !truncated ? tenant : null
  } catch (error) {
    if (meansNoSuchRow(error)) return null
    const message = `"tenants.find" threw an error for the id ${show(id)}`
    throw new QuotaError('E_TENANT_LOOKUP_FAILED', message, 500, { cause: error })
  }
}

/** Spaces around a pasted id are dropped, unless there is a tenant whose id has them. */
export async function requireTenant(settings: Settings, id: string): Promise<AnyTenant> {
  let tenant = await findTenant(settings, id)
  if (!tenant && id !== id.trim()) tenant = await findTenant(settings, id.trim())
  if (tenant) return tenant
  throw new ClientFacingException('E_TENANT_NOT_FOUND', `No tenant has the id ${show(id)}`, 404)
}

/** Like `requireTenant`, for a tenant that may have been deleted, so the ledger is asked first. */
export async function billedTenantId(
  settings: Settings,
  ledger: Ledger,
  id: string
): Promise<string> {
  const trimmed = id.trim()
  const hasRows = async (tenantId: string): Promise<boolean> =>
    !(await (await ledger.export({ tenantId })).next()).done
  if (id === trimmed || (await hasRows(id)) || !(await hasRows(trimmed))) return id

  const tenant = settings.findTenant && (await findTenant(settings, id))
  if (tenant?.id !== id) return trimmed
  throw new InvalidInputException(
    `The tenant ${show(id)} has no rows, but ${show(trimmed)} has. For those, remove the spaces`
  )
}

function nameOf({ tenantName }: Settings, tenant: AnyTenant): unknown {
  try {
    return tenantName ? tenantName(tenant) : tenant.name
  } catch (error) {
    const message = `"tenants.name" threw an error for the id ${show(tenant.id)}`
    throw new QuotaError('E_TENANT_LOOKUP_FAILED', message, 500, { cause: error })
  }
}

export function tenantLabel(settings: Settings, tenant: AnyTenant): TenantLabel {
  const name = nameOf(settings, tenant)
  return { id: String(tenant.id), name: typeof name === 'string' && name.trim() ? name : null }
}

export function quotaNamed(plans: Plans, typed: string): Quota {
  return plans.quota(matchName(typed, plans.quotas.keys()) ?? typed)
}

/** A change made on one tenant's page must never reach a counter that all tenants share. */
export function tenantQuotaNamed(plans: Plans, typed: string): Quota {
  const quota = quotaNamed(plans, typed)
  if (!quota.shared) return quota
  throw new InvalidInputException(
    `"${quota.name}" counts across tenants, so it does not belong to this tenant`
  )
}

export type Subject = { tenant: AnyTenant | null; per: string; subject: string; quotas: Quota[] }

/** The subject that an operator has typed, and the quotas that count it. */
export async function findSubject(
  parts: Pick<AdminParts, 'settings' | 'plans' | 'reader'>,
  given: { per: string; subject: string; tenant?: string; quota?: string }
): Promise<Subject> {
  const all = [...parts.plans.quotas.values()]
  const kinds = new Set(all.flatMap(({ subject }) => subject ?? []))
  const per = matchName(given.per, kinds)
  if (!per) {
    const message = `No quota counts per ${show(given.per)}. The config has ${quoteAll(kinds)}`
    throw new InvalidInputException(message)
  }

  const named = given.quota === undefined ? all : [quotaNamed(parts.plans, given.quota)]
  const counting = named.filter(({ subject }) => subject === per)
  if (counting.length === 0) {
    throw new InvalidInputException(`"${named[0].name}" does not count per "${per}"`)
  }
  const tenant = given.tenant ? await requireTenant(parts.settings, given.tenant) : null
  const quotas = counting.filter(({ shared }) => shared || tenant)
  if (quotas.length === 0) {
    throw new InvalidInputException(`"${per}" is counted within a tenant: give the tenant too`)
  }
  return meantSubject(parts.reader, { tenant, per, subject: given.subject, quotas })
}
