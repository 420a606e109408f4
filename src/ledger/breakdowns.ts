import type { DimensionGroup } from '../core/types.js'
import type { Database } from '../stores/sql/database.js'
import type { Row } from '../stores/sql/session.js'
import { Grouping, groupingSql, readValues } from './grouping.js'

/** A row's usage by dimensions. */
export type Breakdown = (DimensionGroup & { usage: number })[]

/** One for each of the statements, in their order. */
export async function readBreakdowns(
  database: Database,
  statements: Row[],
  names: string[]
): Promise<Breakdown[]> {
  if (statements.length === 0) return []
  const groupings = new Map<string, Grouping>()
  for (const { id, amount } of statements) {
    groupings.set(String(id), new Grouping(names)).get(String(id))!.addToRest(Number(amount))
  }

  const { columns, by } = groupingSql(database.dialect, names)
  const rows = await database.query<Row>(
    `select s.id, ${columns}, sum(d.amount) as amount
     from quota_statements s join quota_statement_dimensions d using (tenant, quota, starts_at, revision)
     where s.id in (${statements.map(() => '?')}) ${by}`,
    ...statements.map(({ id }) => id)
  )
  for (const row of rows) {
    const grouping = groupings.get(String(row.id))!
    grouping.add(readValues(row, names), Number(row.amount))
    grouping.addToRest(-Number(row.amount))
  }
  return Array.from(groupings.values(), (grouping) =>
    grouping.groups().map(([group, usage]) => ({ ...group, usage }))
  )
}
