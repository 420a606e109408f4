import type { Dialect } from './dialects.js'

/** Rows that exist to be locked, in this order. Their values are the package's own constants. */
export type Lock = {
  table: string
  ids: string[]
  /** The other columns, as SQL. */
  blank: Record<string, string | number>
  /** Every statement under it goes by key, where a planner may take a scan for cheaper. */
  byKey: boolean
}

/** Takes the lock until the transaction ends, whether or not its rows exist yet. */
export function lockStatement({ table, ids, blank }: Lock, dialect: Dialect): string {
  const columns = Object.keys(blank)
  const rest = Object.values(blank).join()
  const rows = ids.map((id) => `('${id}',${rest})`)
  const change = `${columns[0]} = ${dialect.incoming(columns[0])}`
  return `insert into ${table} (id,${columns}) values ${rows} ${dialect.onConflict(['id'])} ${change}`
}
