// What a charge's entry needs besides its amount: its dimensions, its distinct subject and its price.
import { QuotaError, show } from '../core/errors.js'
import { keyPart, markerKey } from '../core/keys.js'
import { WHOLE_NUMBER, wholeNumber } from '../core/parsers/number.js'
import type { AnyTenant } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import {
  dimensionNames,
  dimensionValue,
  encodeDimensions,
  type DimensionOptions,
} from './dimensions.js'
import type { QuotaEntry } from './quota_entry.js'

type Item = { quota: Quota }

function draws({ quota }: Item): boolean {
  return quota.draws !== undefined
}

/** The quotas whose limits a charge depends on. */
export function withPoolQuotas(items: Item[]): Item[] {
  if (!items.some(draws)) return items
  const all = items.slice()
  for (const { quota } of items) if (quota.draws) all.push({ quota: quota.draws.pool })
  return all
}

export function distinctKey({ shard, quota, name }: QuotaEntry, subject: string): string {
  return markerKey(shard, 'distinct', `${keyPart(quota.name)}:${name}:${keyPart(subject)}`)
}

/** The pool's units for `per` of the quota's. */
export function costOf(
  quota: Quota,
  tenant: unknown,
  options: DimensionOptions | undefined
): number {
  const { cost } = quota.draws!
  if (typeof cost === 'number') return cost
  const dimensions: Record<string, string | null> = {}
  for (const name of dimensionNames(quota)) dimensions[name] = dimensionValue(name, options) ?? null
  const given = cost({ tenant: tenant as AnyTenant, dimensions })
  const parsed = wholeNumber(given)
  if (parsed !== undefined) return parsed
  if (given instanceof Promise) given.catch(() => {})
  throw new QuotaError(
    'E_INVALID_PRICE',
    `"quotas.${quota.name}.draws.cost" must return ${WHOLE_NUMBER} at once, ` +
      `but returned ${show(given)} for ${show(dimensions)}`
  )
}

/** `pool` is a blank entry for the pool's counter. */
export function setDraw(entry: QuotaEntry, pool: QuotaEntry, cost: number, per: number): void {
  const units = Math.max(entry.amount, entry.held)
  if (units * cost > Number.MAX_SAFE_INTEGER) {
    throw new QuotaError(
      'E_INVALID_AMOUNT',
      `${units} of "${entry.quota.name}" times a cost of ${cost} is past ${Number.MAX_SAFE_INTEGER}`
    )
  }
  entry.draw = { pool, cost, per }
}

export function setDimensions(entry: QuotaEntry, options: DimensionOptions | undefined): void {
  if (entry.quota.dimensions.length > 0) entry.dimensions = encodeDimensions(entry.quota, options)
  if (entry.draw) setDimensions(entry.draw.pool, options)
}
