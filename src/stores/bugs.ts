import { isNativeError } from 'node:util/types'
import { StoreFault, show } from '../core/errors.js'
import type { QuotaStore } from './contract.js'

const BUGS = [TypeError, ReferenceError, RangeError, SyntaxError, EvalError, URIError]

/** How `fetch` reports a network error, before and during the response's body. */
const FETCH_FAILED = /^(fetch failed|terminated)$/

function isBug(error: unknown): boolean {
  if (!(error instanceof Error) && !isNativeError(error)) return true
  if (error.cause && FETCH_FAILED.test(error.message)) return false
  return (
    error.name === 'AssertionError' ||
    BUGS.some((Bug) => error instanceof Bug || error.name === Bug.name)
  )
}

export function bugIn(store: QuotaStore, what: string, cause?: unknown): StoreFault {
  return new StoreFault(`The quota store "${store.dependency}" has a bug: ${what}`, cause)
}

/** What `method` threw, as a fault if it is a bug. Any other error is left to count as an outage. */
export function faultIfBug(store: QuotaStore, method: string, error: unknown): unknown {
  if (!isBug(error)) return error
  const thrown = isNativeError(error) ? `${error.name}: ${error.message}` : show(error)
  return bugIn(store, `${method} threw ${thrown}`, error)
}
