// What history and the export share to group usage by dimensions.
import { invalidArgument, quoteAll, show } from '../core/errors.js'
import { decodeKeyPart } from '../core/keys.js'
import type { DimensionGroup } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import type { Dialect } from '../stores/sql/dialects.js'
import type { Row } from '../stores/sql/session.js'
import { OVERFLOW } from './combinations.js'

const OTHER = '(other)'

/** Throws unless one of these quotas declares the name. That also makes it safe in SQL. */
export function requireDimension(name: unknown, quotas: Quota[]): string {
  const known = new Set(quotas.flatMap(({ dimensions }) => dimensions))
  if (known.has(name as string)) return name as string
  const owner = quotas.length === 1 ? `For "${quotas[0].name}", the` : 'The'
  throw invalidArgument(`Unknown dimension ${show(name)}. ${owner} config has ${quoteAll(known)}`)
}

export function parseGroupBy(given: unknown, quotas: Quota[]): string[] | undefined {
  if (given === undefined || given === null) return
  if (!Array.isArray(given))
    throw invalidArgument(`"groupBy" must be a list such as ['model'], not ${show(given)}`)
  return [...new Set(Array.from(given, (name) => requireDimension(name, quotas)))]
}

/** For a query that selects one column of its own, then `columns`, then a sum named `amount`. */
export function groupingSql(dialect: Dialect, names: string[]): { columns: string; by: string } {
  const columns = [
    `case when dimensions = '${OVERFLOW}' then 1 else 0 end as overflow`,
    ...names.map((name, index) => `${dialect.jsonText('dimensions', name)} as value_${index}`),
  ]
  return { columns: columns.join(), by: `group by 1, ${columns.map((_, index) => index + 2)}` }
}

/** A row's values for the names that `groupingSql` was given. `undefined` for the overflow. */
export function readValues(row: Row, names: string[]): (string | null)[] | undefined {
  if (Number(row.overflow)) return
  return names.map((_, index) => {
    const value = row[`value_${index}`]
    return value === null ? null : decodeKeyPart(String(value))
  })
}

type Values = ReturnType<typeof readValues>

/** In the order of their values, with missing ones after the others, and the overflow last. */
function compare(a: Values, b: Values): number {
  if (!a || !b) return Number(!a) - Number(!b)
  const index = a.findIndex((value, at) => value !== b[at])
  return b[index] === null || (a[index] !== null && a[index] < b[index]) ? -1 : 1
}

/** Amounts summed by their values for some dimensions. */
export class Grouping {
  #names: string[]
  #groups = new Map<string, { values: Values; amount: number }>()

  constructor(names: string[]) {
    this.#names = names
  }

  /** Values past the last name are ignored. */
  add(all: Values, amount: number): void {
    const values = this.#names.length > 0 ? all?.slice(0, this.#names.length) : []
    const key = JSON.stringify(values ?? OTHER)
    const group = this.#groups.get(key)
    if (group) group.amount += amount
    else this.#groups.set(key, { values, amount })
  }

  /** Usage with no dimensions is found by adding the total, and taking off all that has some. */
  addToRest(amount: number): void {
    this.add(
      this.#names.map(() => null),
      amount
    )
  }

  /** Leaves out those that come to 0. */
  groups(): [group: DimensionGroup, amount: number][] {
    const groups = [...this.#groups.values()].filter(({ amount }) => amount !== 0)
    groups.sort((a, b) => compare(a.values, b.values))
    return groups.map(({ values, amount }) => {
      const pairs = this.#names.map((name, index) => [name, values ? values[index] : OTHER])
      const dimensions = Object.fromEntries(pairs)
      return [values ? { dimensions } : { dimensions, other: true }, amount]
    })
  }
}
