import ipaddr from 'ipaddr.js'
import { InvalidInputException, MissingSubjectException } from '../core/exceptions.js'
import { LONGEST_ID, idText } from '../core/input.js'
import type { Quota } from '../plans/quota.js'

/** One household gets a whole IPv6 /56, so it counts as one address. */
function addressGroup(text: string): string {
  const bare = text.trim().replace(/^\[(.*)\](:\d+)?$|^([\d.]+):\d+$|^(.*)\/56$/, '$1$3$4')
  if (!ipaddr.IPv6.isValid(bare)) return bare
  const address = ipaddr.process(bare)
  if (address.kind() === 'ipv4') return address.toString()
  const bytes = address.toByteArray().fill(0, 7)
  return `${ipaddr.fromByteArray(bytes)}/56`
}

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
  return quota.subject === 'ip' && text.includes(':') ? addressGroup(text) : text
}
