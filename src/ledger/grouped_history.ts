import { invalidArgument, show } from '../core/errors.js'
import { escapeKeyPart } from '../core/keys.js'
import type { HistoryOptions, HistoryPoint } from '../core/types.js'
import { DAY, HOUR, floorTo } from '../core/windows/duration.js'
import type { Quota } from '../plans/quota.js'
import type { Database } from '../stores/sql/database.js'
import type { Row } from '../stores/sql/session.js'
import { parseDimension } from '../usage/dimensions.js'
import { Grouping, groupingSql, parseGroupBy, readValues, requireDimension } from './grouping.js'
import { stepStart, usageSql, type HistoryRange } from './history_range.js'

/** The names that must have a given value, and those that must have none. */
type Where = { equal: [name: string, value: string][]; missing: string[] }

function parseWhere(given: unknown, quota: Quota): Where {
  const where: Where = { equal: [], missing: [] }
  if (given === undefined || given === null) return where
  if (typeof given !== 'object' || Symbol.iterator in given || 'then' in given)
    throw invalidArgument(`"where" must be an object such as { model: 'a' }, not ${show(given)}`)
  for (const [name, typed] of Object.entries(given)) {
    const value = parseDimension(requireDimension(name, [quota]), typed)
    if (value !== undefined) where.equal.push([name, value])
    else if (typed !== undefined) where.missing.push(name)
  }
  return where
}

/** Whole days are read from the days' rows, and the hours before and after from their own. */
function stretches({ from, to, step }: HistoryRange): [hours: number, from: number, to: number][] {
  const [first, last] = [floorTo(from + DAY - 1, DAY), floorTo(to + HOUR - 1, DAY)]
  if (step === 'hour' || first >= last) return [[1, from, to]]
  return [
    [1, from, first],
    [DAY / HOUR, first, last],
    [1, last, to],
  ]
}

/** One statement, so that a flush cannot come between the totals and their parts. */
function readRows(
  database: Database,
  range: HistoryRange,
  names: string[],
  equal: Where['equal']
): Promise<Row[]> {
  const { dialect } = database
  const { columns, by } = groupingSql(dialect, names)
  const filter = equal.map(([name]) => ` and ${dialect.jsonText('dimensions', name)} = ?`).join('')
  const values = equal.map(([, value]) => escapeKeyPart(value))
  const parts = usageSql(range, 'quota_usage_dimensions', `${columns},`)

  const selects: string[] = []
  const bindings: unknown[] = []
  for (const [hours, from, to] of stretches(range)) {
    selects.push(`${parts} and hours = ${hours}${filter} ${by}`)
    bindings.push(range.tenant, range.quota, from, to, ...values)
  }
  if (equal.length === 0) {
    selects.push(`${usageSql(range, 'quota_usage', 'null,'.repeat(names.length + 1))} group by 1`)
    bindings.push(range.tenant, range.quota, range.from, range.to)
  }
  return database.query<Row>(selects.join(' union all '), ...bindings)
}

/** History with `groupBy` or `where`. */
export async function readGroupedHistory(
  database: Database,
  range: HistoryRange,
  quota: Quota,
  options: HistoryOptions
): Promise<HistoryPoint[]> {
  const groupBy = parseGroupBy(options.groupBy, [quota])
  const { equal, missing } = parseWhere(options.where, quota)
  const grouped = groupBy ?? []
  const names = [...grouped, ...missing]

  const steps = new Map<number, Grouping>()
  const startOf = stepStart(range.step)
  const rows = await readRows(database, range, names, equal)
  for (const row of rows.sort((a, b) => Number(a.at) - Number(b.at))) {
    const [start, amount] = [startOf(Number(row.at)), Number(row.amount)]
    const step = steps.get(start) ?? steps.set(start, new Grouping(grouped)).get(start)!
    const isTotal = row.overflow === null
    if (equal.length === 0) step.addToRest(isTotal ? amount : -amount)
    if (isTotal) continue
    const values = readValues(row, names)
    if (missing.every((_, index) => values?.[grouped.length + index] === null))
      step.add(values, amount)
  }
  return [...steps].flatMap(([start, step]) =>
    step
      .groups()
      .map(([group, amount]) => ({ start: new Date(start), amount, ...(groupBy && group) }))
  )
}
