import { erasureMark } from '../core/erasure_mark.js'
import { invalidArgument, quoteAll, show } from '../core/errors.js'
import { requireId } from '../core/input.js'
import { keyPart } from '../core/keys.js'
import { countedAddress } from '../core/parsers/address.js'
import { TenantKey } from '../core/tenant_key.js'
import type { Plans } from '../plans/plans.js'
import type { Mark } from './scope.js'

export type Subject = { per: string; id: string }

/** Whom a call asks to forget. With no `subjects`, it is the whole tenant. */
export type Target = { tenant: TenantKey; subjects: Subject[] | undefined }

function parseSubjects(given: unknown, plans: Plans): Subject[] {
  const pairs =
    typeof given === 'object' && !Array.isArray(given) ? Object.entries(given ?? {}) : []
  // A subject that is missing must not turn into the whole tenant.
  if (pairs.length === 0)
    throw invalidArgument(`"subjects" must name one, as in { user: 42 }, not ${show(given)}`)

  const names = [...plans.quotas.values()].flatMap((quota) => [
    quota.subject,
    quota.distinct,
    ...quota.dimensions,
  ])
  const known = new Set(names.filter((name) => name !== undefined))
  return pairs.flatMap(([per, value]) => {
    if (!known.has(per))
      throw invalidArgument(`Unknown subject ${show(per)}. The config has ${quoteAll(known)}`)
    const id = requireId(value, `"subjects.${per}"`)
    // A counter has an address in its counted form, and a dimension has it as it was given.
    return [...new Set([id, per === 'ip' ? countedAddress(id) : id])].map((one) => ({
      per,
      id: one,
    }))
  })
}

export function parseTarget(tenant: unknown, subjects: unknown, plans: Plans): Target {
  const tenantKey = TenantKey.of(tenant)
  if (subjects !== undefined) return { tenant: tenantKey, subjects: parseSubjects(subjects, plans) }
  if (tenant === null) throw invalidArgument('forget needs a tenant, or null and "subjects"')
  return { tenant: tenantKey, subjects }
}

export function marksOf({ tenant, subjects }: Target): Mark[] {
  if (!subjects) return [{ mark: erasureMark(tenant.part) }]
  return subjects.map(({ per, id }) => ({ mark: erasureMark(tenant.part, keyPart(id)), per }))
}

/** `dimensions` is a call's, as JSON. */
export function hasDimension({ subjects }: Target, dimensions: string | undefined): boolean {
  if (!subjects || !dimensions) return false
  const values: Record<string, string> = JSON.parse(dimensions)
  return subjects.some(({ per, id }) => values[per] === id)
}
