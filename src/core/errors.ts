import { inspect } from 'node:util'
import { Exception } from '@adonisjs/core/exceptions'

/** The base of this package's errors. AdonisJS reads `status` and `code`. */
export class QuotaError extends Exception {
  declare code: string

  constructor(code: string, message: string, status: number = 500, options?: ErrorOptions) {
    super(message, { ...options, code, status })
  }
}

/** A store error that waiting will not fix, such as a missing table. It is never an outage. */
export class StoreFault extends QuotaError {
  constructor(message: string, cause?: unknown) {
    super('E_QUOTA_STORE_FAULT', message, 500, { cause })
  }
}

/** A value as an error message shows it: short, on one line, with control characters escaped. */
export function show(value: unknown): string {
  return inspect(value, { depth: 1, maxStringLength: 80, maxArrayLength: 5, breakLength: Infinity })
}

export function quoteAll(names: Iterable<string>): string {
  return [...names].map((name) => `"${name}"`).join(', ') || 'none'
}

export function invalidArgument(message: string): QuotaError {
  return new QuotaError('E_INVALID_QUOTA_ARGUMENT', message)
}

export function invalidConfig(path: string, fix: string): QuotaError {
  return new QuotaError('E_INVALID_QUOTA_CONFIG', `Invalid quota config at "${path}": ${fix}`)
}
