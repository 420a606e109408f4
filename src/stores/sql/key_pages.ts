import type { Database } from './database.js'

const KEYS_PER_PAGE = 500

/** A `like` pattern for any text that has this one in it. It needs `escape '!'`. */
export function likePattern(containing: string): string {
  return `%${containing.replace(/[!%_]/g, '!$&')}%`
}

/** A table's ids that start with `start` and have `containing` in them, a page at a time. */
export async function* keyPages(
  database: Database,
  table: string,
  start: string,
  containing: string
): AsyncIterable<string[]> {
  const sql = `select id from ${table} where id > ? and id < ? and id like ? escape '!'
    order by id limit ${KEYS_PER_PAGE}`
  for (let after = start; ;) {
    const rows = await database.query(sql, after, `${start}~`, likePattern(containing))
    // SQLite's `like` ignores case.
    const keys = rows.map(({ id }) => id).filter((key) => key.includes(containing))
    if (keys.length > 0) yield keys
    if (rows.length < KEYS_PER_PAGE) return
    after = rows.at(-1)!.id
  }
}
