import { invalidArgument, quoteAll } from '../core/errors.js'
import { resemblesAddress } from '../core/parsers/address.js'
import type { Subjects } from '../core/types.js'
import type { Plans } from '../plans/plans.js'
import type { Quota } from '../plans/quota.js'
import { meantSubject } from './typed_subject.js'
import type { UsageReader } from './usage_reader.js'

function quotasToReset(plans: Plans, tenant: unknown, name: unknown, subjects?: Subjects): Quota[] {
  const named = name === undefined ? undefined : plans.quota(name)
  if (named?.shared && tenant !== null && !(named.subject && subjects)) {
    throw invalidArgument(
      `"${named.name}" counts across tenants: pass null as the tenant to reset it`
    )
  }
  if (!named && tenant === null && !subjects) {
    throw invalidArgument('A reset with no tenant needs a quota or a subject')
  }

  const quotas = named
    ? [named]
    : [...plans.quotas.values()].filter(({ shared }) => shared === (tenant === null))
  if (!subjects) return quotas

  const given = Object.keys(subjects)
  const matching = quotas.filter(({ subject }) => subject && given.includes(subject))
  if (matching.length > 0) return matching
  throw invalidArgument(`Nothing to reset: no such quota counts per ${quoteAll(given)}`)
}

/** The quotas and subjects that a call to `reset` means. */
export async function resetTargets(
  { plans, reader }: { plans: Plans; reader: UsageReader },
  tenant: unknown,
  name: unknown,
  subjects: Subjects | undefined
): Promise<{ quotas: Quota[]; subjects: Subjects | undefined }> {
  const quotas = quotasToReset(plans, tenant, name, subjects)
  const perAddress = quotas.filter(({ subject }) => subject === 'ip')
  if (perAddress.length === 0 || !resemblesAddress(subjects?.ip)) return { quotas, subjects }
  const typed = { tenant, per: 'ip', subject: subjects.ip, quotas: perAddress }
  return { quotas, subjects: { ...subjects, ip: (await meantSubject(reader, typed)).subject } }
}
