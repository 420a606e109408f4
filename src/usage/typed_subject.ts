import { show } from '../core/errors.js'
import { InvalidInputException } from '../core/exceptions.js'
import { isInUse } from '../core/in_use.js'
import { countedAddress, parseAddress } from '../core/parsers/address.js'
import type { Quota } from '../plans/quota.js'
import type { UsageReader } from './usage_reader.js'

/** A subject, and the quotas to look for it in. All of them count per `per`. */
export type SubjectScope = { tenant: unknown; per: string; subject: string; quotas: Quota[] }

async function quotasInUse(reader: UsageReader, scope: SubjectScope): Promise<Quota[]> {
  const { tenant, per, subject, quotas } = scope
  const options = { subjects: { [per]: subject } }
  const { statuses } = await reader.read('snapshot', tenant, quotas, options)
  const busy = statuses.filter(isInUse)
  return quotas.filter(({ name }) => busy.some(({ quota }) => quota === name))
}

/**
 * Finds the subject that a person means. Calls are counted under the text that the app passes, so
 * text that has usage is taken as it is. Other text is tidied, or refused.
 */
export async function meantSubject<Scope extends SubjectScope>(
  reader: UsageReader,
  typed: Scope
): Promise<Scope> {
  const { per, subject } = typed
  const reading = per === 'ip' ? parseAddress(subject) : undefined
  const tidy = reading ? reading.address : subject.trim()
  if (tidy === (reading ? countedAddress(subject) : subject)) {
    return { ...typed, subject: subject.trim() }
  }

  const quotas = await quotasInUse(reader, typed)
  if (quotas.length > 0) return { ...typed, quotas }
  if (tidy) return { ...typed, subject: tidy }
  throw new InvalidInputException(
    `Nothing is counted under ${show(subject)}. Give ${reading?.expected ?? 'an id'}`,
    'E_INVALID_SUBJECT'
  )
}
