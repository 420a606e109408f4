import { InvalidInputException, MissingSubjectException } from '../core/exceptions.js'
import { LONGEST_ID, idText } from '../core/input.js'
import { countedAddress } from '../core/parsers/address.js'
import type { Quota } from '../plans/quota.js'

/** The subject that the quota counts per. `null` means that the quota is skipped. */
export function subjectFor(quota: Quota, subjects: object | undefined): string | undefined | null {
  return quota.subject && namedSubject(quota, quota.subject, subjects)
}

export function namedSubject(
  quota: Quota,
  name: string,
  subjects: object | undefined
): string | null {
  const value = (subjects as Record<string, unknown> | undefined)?.[name]
  if (value === undefined || value === null || value === '') {
    if (quota.optional) return null
    throw new MissingSubjectException(quota.name, name)
  }

  const text = idText(value)
  if (text === undefined) {
    throw new InvalidInputException(
      `"${name}" must be a whole number or a string of up to ${LONGEST_ID} characters`,
      'E_INVALID_SUBJECT'
    )
  }
  return name === 'ip' ? countedAddress(text) : text
}
