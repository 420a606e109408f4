import { InvalidInputException, MissingSubjectException } from '../core/exceptions.js'
import { LONGEST_ID, idText } from '../core/input.js'
import { countedAddress } from '../core/parsers/address.js'
import type { Quota } from '../plans/quota.js'

/** The subject that the quota counts per. `null` means that the quota is skipped. */
export function subjectFor(quota: Quota, subjects: object | undefined): string | undefined | null {
  if (!quota.subject) return undefined
  const value = (subjects as Record<string, unknown> | undefined)?.[quota.subject]
  if (value === undefined || value === null || value === '') {
    if (quota.optional) return null
    throw new MissingSubjectException(quota.name, quota.subject)
  }

  const text = idText(value)
  if (text === undefined) {
    throw new InvalidInputException(
      `"${quota.subject}" must be a whole number or a string of up to ${LONGEST_ID} characters`,
      'E_INVALID_SUBJECT'
    )
  }
  return quota.subject === 'ip' ? countedAddress(text) : text
}
