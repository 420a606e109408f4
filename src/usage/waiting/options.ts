import { invalidArgument, show } from '../../core/errors.js'
import { expectedDuration, parseDuration } from '../../core/parsers/duration.js'
import type { ConsumeOptions } from '../../core/types.js'

export function mayWait(options: ConsumeOptions | undefined): boolean {
  return options?.wait !== undefined || options?.signal !== undefined
}

/** In ms. 0 is allowed, so that an app can pass what is left of a deadline. */
export function parseWait(value: unknown): number {
  const length = value === undefined || value === 0 ? 0 : parseDuration(value)
  if (length !== undefined) return length
  throw invalidArgument(`"wait" must be ${expectedDuration(value)}, not ${show(value)}`)
}

export function parseSignal(value: unknown): AbortSignal | undefined {
  if (value === undefined || value instanceof AbortSignal) return value
  const given = value instanceof AbortController ? 'its controller' : show(value)
  throw invalidArgument(`"signal" must be an AbortSignal, such as controller.signal, not ${given}`)
}
