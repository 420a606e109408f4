import { invalidConfig } from '../../core/errors.js'

/** What differs between the SQL servers. */
export type Dialect = {
  /**
   * Run once on each new connection. `setUp` and `begin` together make the server drop a client
   * that holds a lock idly, or waits for one, for about `timeout` ms.
   */
  setUp(timeout: number): string[]
  /** The statements that start a transaction and take its lock. Each costs a round trip. */
  begin(timeout: number, lock: string, byKey: boolean): string[]
  /** How long, in ms, the pool keeps a connection that is not in use. */
  keepIdle: number
  /** The server's clock in epoch ms. */
  now: string
  /** How an upsert refers to the value that it tried to insert into column `$1`. */
  inserted: string
  rowsPerInsert: number
  deleteSome(table: string, condition: string, limit: number): string
  /** A statement's options, which undo the app's settings for how the driver parses rows. */
  plainRows(connection: { config?: { typeCast?: unknown } }): object
  toRows(reply: any): any[]
  /** An ASCII column that is compared byte by byte. */
  ascii(length: number): string
  longText: string
  /** The string under `key` in a column's JSON object, or null. It is compared byte by byte. */
  jsonText(column: string, key: string): string
}

export const SUPPORTED = 'PostgreSQL, MySQL or SQLite'

const [INT2, INT4] = [21, 23]
const PG_PARSERS = {
  types: { getTypeParser: (type: number) => (type === INT2 || type === INT4 ? Number : String) },
}

const MYSQL_ROWS = { rowsAsArray: false, nestTables: false, decimalNumbers: false }
/** Only a function overrides the app's `typeCast`, and any function slows the parser. */
const MYSQL_UNCAST = { ...MYSQL_ROWS, typeCast: (_field: unknown, next: () => unknown) => next() }

/** For better-sqlite3's `safeIntegers`, which older versions of Knex cannot turn off. */
function withoutBigInts(rows: Record<string, unknown>[]): unknown[] {
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index]
    for (const name in row) if (typeof row[name] === 'bigint') row[name] = Number(row[name])
  }
  return rows
}

const standard = {
  inserted: 'excluded.$1',
  rowsPerInsert: 1000,
  longText: 'text',
  keepIdle: 30_000,
}

export const POSTGRES: Dialect = {
  ...standard,
  setUp: () => [],
  begin: (timeout, lock, byKey) => [
    `begin isolation level read committed; set local lock_timeout = ${timeout}; ` +
      `set local idle_in_transaction_session_timeout = ${Math.ceil(timeout / 2)}; ` +
      `${byKey ? 'set local enable_seqscan = off; ' : ''}${lock}`,
  ],
  now: 'floor(extract(epoch from clock_timestamp()) * 1000)',
  deleteSome: (table, condition, limit) =>
    `delete from ${table} where ctid = any(array(select ctid from ${table} where ${condition} limit ${limit}))`,
  plainRows: () => PG_PARSERS,
  toRows: (reply) => reply.rows,
  ascii: (length) => `varchar(${length}) collate "C"`,
  jsonText: (column, key) => `(cast(${column} as json) ->> '${key}') collate "C"`,
}

const MYSQL: Dialect = {
  setUp: (timeout) => [
    'set session transaction isolation level read committed',
    `set session wait_timeout = ${Math.ceil(timeout / 2000) + 2}`,
    `set session innodb_lock_wait_timeout = ${Math.ceil(timeout / 1000)}`,
    `set session lock_wait_timeout = ${Math.ceil(timeout / 1000)}`,
  ],
  // `wait_timeout` also ends idle connections, so the pool has to close them first.
  keepIdle: 1500,
  begin: (_timeout, lock) => ['start transaction', lock],
  now: "timestampdiff(microsecond, '1970-01-01', utc_timestamp(3)) div 1000",
  inserted: 'values($1)',
  rowsPerInsert: 1000,
  deleteSome: (table, condition, limit) => `delete from ${table} where ${condition} limit ${limit}`,
  plainRows: ({ config }) => (config?.typeCast === true ? MYSQL_ROWS : MYSQL_UNCAST),
  toRows: (reply) => reply[0],
  ascii: (length) => `varchar(${length}) character set ascii collate ascii_bin`,
  longText: 'longtext character set utf8mb4',
  jsonText: (column, key) =>
    `json_unquote(json_extract(${column}, '$.${key}')) collate utf8mb4_bin`,
}

export const SQLITE: Dialect = {
  ...standard,
  // Knex inserts several rows with a compound `select`, which SQLite limits to 500 terms.
  rowsPerInsert: 500,
  // The driver would block the event loop while it waits, perhaps for a lock of this process.
  setUp: () => ['pragma busy_timeout = 0'],
  // With an asynchronous driver, a transaction of the app could read meanwhile, and then not write.
  begin: (_timeout, lock) => ['begin exclusive', lock],
  now: "cast(round((julianday('now') - 2440587.5) * 86400000) as integer)",
  deleteSome: (table, condition, limit) =>
    `delete from ${table} where rowid in (select rowid from ${table} where ${condition} limit ${limit})`,
  plainRows: () => ({}),
  toRows: withoutBigInts,
  ascii: (length) => `varchar(${length})`,
  jsonText: (column, key) => `json_extract(${column}, '$.${key}')`,
}

/** `client` is Lucid's or Knex's name for the driver. */
export function dialectOf(client: string): Dialect | undefined {
  if (/^(pg|postgres)/.test(client)) return POSTGRES
  if (client.startsWith('mysql')) return MYSQL
  if (/sqlite|libsql/.test(client)) return SQLITE
}

export function findDialect(client: string): Dialect {
  const dialect = dialectOf(client)
  if (!dialect) throw invalidConfig('connection', `use ${SUPPORTED}, not ${client}`)
  return dialect
}
