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

/**
 * The store answers that it will not serve this process, as with a wrong password. A web process
 * does not start on one. It is not a `QuotaError`, so that later calls follow the outage policy and
 * their usage is kept. The message gives the cause and the fix, and never a password.
 */
export class StoreRefusal extends Error {
  name = 'StoreRefusal'
  /** The server's own, such as `WRONGPASS`. */
  code: string

  constructor(code: string, message: string) {
    super(message)
    this.code = code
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
