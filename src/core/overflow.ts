import { InvalidInputException } from './exceptions.js'
import type { Entry } from './operations.js'

export function overflowError(entries: Entry[]): Error {
  const names = entries.map(({ rule }) => `"${rule.quota}"`).join(' or ')
  const message = `The amount would take the usage of ${names} past ${Number.MAX_SAFE_INTEGER}`
  return new InvalidInputException(message, 'E_USAGE_OVERFLOW')
}
