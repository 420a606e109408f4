import { QuotaError, quoteAll, show } from '../core/errors.js'
import { matchName } from '../core/input.js'

export const STORES = ['redis', 'database', 'memory'] as const
const EXTRAS = ['quotas', 'ledger'] as const

export type StoreName = (typeof STORES)[number]
export type Flags = { store: StoreName | undefined; quotas: boolean; ledger: boolean }

/** Thrown before anything is written. */
export class UsageError extends QuotaError {
  constructor(message: string) {
    super('E_INVALID_CONFIGURE_FLAG', message)
  }
}

/** A repeated flag is an array under `ace configure`, and joined by commas under `ace add`. */
function parseNames<T extends string>(flag: string, given: unknown, known: readonly T[]): T[] {
  if (given === undefined) return []
  const words = String(given)
    .split(/[\s,]+/)
    .filter(Boolean)
  if (typeof given === 'boolean' || words.length === 0) {
    throw new UsageError(`--${flag} needs a value. Use ${quoteAll(known)}`)
  }
  const names = words.map((word) => {
    const name = matchName(word, known) as T | undefined
    if (!name) throw new UsageError(`Unknown --${flag} value ${show(word)}. Use ${quoteAll(known)}`)
    return name
  })
  return [...new Set(names)]
}

type Parsed = { flags: Record<string, unknown>; unknownFlags: string[]; _: unknown[] }

export function readFlags({ flags, unknownFlags, _: strays }: Parsed): Flags {
  const unknown = unknownFlags.find((flag) => flag !== 'store' && flag !== 'with')
  if (unknown) throw new UsageError(`Unknown flag ${show(`--${unknown}`)}. Use --store and --with`)
  if (strays.length > 0) {
    throw new UsageError(`Unexpected ${show(strays[0])}. Write a list as --with=quotas,ledger`)
  }

  const stores = parseNames('store', flags.store, STORES)
  if (stores.length > 1) throw new UsageError(`Give --store one value, not ${quoteAll(stores)}`)
  const extras = parseNames('with', flags.with, EXTRAS)
  return { store: stores[0], quotas: extras.includes('quotas'), ledger: extras.includes('ledger') }
}
