// Reads dimensions from a query or a command line. The ledger checks their names and values.
import type { Options } from '../core/options.js'
import type { Dimensions } from '../core/types.js'

function parseNames(value: unknown): string[] | undefined {
  const names = typeof value === 'string' ? value.split(',').map((name) => name.trim()) : []
  return names.length > 0 && names.every(Boolean) ? names : undefined
}

function parseValues(value: unknown): Dimensions | undefined {
  try {
    const values = typeof value === 'string' ? JSON.parse(value) : value
    return values && typeof values === 'object' && !Array.isArray(values) ? values : undefined
  } catch {
    return undefined
  }
}

export function groupBy(input: Options, name: string): string[] | undefined {
  return input.read(name, 'names with commas between them, such as model,apiKey', parseNames)
}

export function where(input: Options, name: string): Dimensions | undefined {
  return input.read(name, 'a JSON object such as {"model":"large"}', parseValues)
}
