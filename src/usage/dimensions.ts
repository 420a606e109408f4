import { invalidArgument, quoteAll, show } from '../core/errors.js'
import { InvalidInputException } from '../core/exceptions.js'
import type { ReadOptions, WriteOptions } from '../core/types.js'
import type { Quota } from '../plans/quota.js'

export const LONGEST_DIMENSION = 256

export type DimensionOptions = Pick<WriteOptions, 'dimensions'> & ReadOptions

/** Text, so that `7` and `'7'` are one value. Nothing if it is missing. */
export function parseDimension(name: string, value: unknown): string | undefined {
  if (value === undefined || value === null || value === '') return
  const isText = typeof value === 'string' && value.length <= LONGEST_DIMENSION
  if (isText) return value
  if (Number.isFinite(value) || typeof value === 'boolean' || typeof value === 'bigint') {
    return parseDimension(name, String(value))
  }
  throw new InvalidInputException(
    `The dimension "${name}" must be a number or a string of up to ${LONGEST_DIMENSION} characters, not ${show(value)}`,
    'E_INVALID_DIMENSION'
  )
}

/** The names that a charge to this quota can have: its own and its pool's. */
export function dimensionNames({ dimensions, draws }: Quota): string[] {
  if (!draws?.pool.dimensions.length) return dimensions
  return dimensions.concat(draws.pool.dimensions.filter((name) => !dimensions.includes(name)))
}

export function hasDimensions({ dimensions, draws }: Quota): boolean {
  return dimensions.length > 0 || !!draws?.pool.dimensions.length
}

function declares({ dimensions, draws }: Quota, name: string): boolean {
  return dimensions.includes(name) || !!draws?.pool.dimensions.includes(name)
}

/** Throws unless each name is declared by one of these quotas, or by a pool that one draws on. */
export function checkDimensions(given: unknown, items: { quota: Quota }[]): void {
  if (given === undefined || given === null) return
  if (typeof given !== 'object' || Symbol.iterator in given || 'then' in given) {
    throw invalidArgument(`Dimensions must be an object such as { model: 'a' }, not ${show(given)}`)
  }
  for (const name in given) {
    if (items.some(({ quota }) => declares(quota, name))) continue
    const known = new Set(items.flatMap(({ quota }) => dimensionNames(quota)))
    const names = quoteAll(items.map(({ quota }) => quota.name))
    throw invalidArgument(
      `Unknown dimension ${show(name)}. For ${names}, the config has ${quoteAll(known)}`
    )
  }
}

/** The call's value for a name, which is its subject of that name unless it gives one. */
export function dimensionValue(
  name: string,
  options: DimensionOptions | undefined
): string | undefined {
  const { dimensions, subjects } = (options ?? {}) as Record<string, Record<string, unknown>>
  return parseDimension(name, dimensions?.[name] ?? subjects?.[name])
}

/** As an entry has them: a JSON object without the missing ones, or nothing if all are missing. */
export function encodeDimensions(
  { dimensions: names }: Quota,
  options: DimensionOptions | undefined
): string | undefined {
  let fields = ''
  for (const name of names) {
    const value = dimensionValue(name, options)
    if (value !== undefined) fields += `${fields ? ',' : '{'}"${name}":${JSON.stringify(value)}`
  }
  return fields ? `${fields}}` : undefined
}
