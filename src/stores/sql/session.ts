import { POSTGRES, type Dialect } from './dialects.js'
import type { Knex } from './pool.js'
import { toScratch } from './scratch.js'

export type Row = Record<string, string | number | null>

export type Send = (statement: ReturnType<Knex['raw']>) => PromiseLike<unknown>

type Insert = ReturnType<Knex['queryBuilder']>

/**
 * How an upsert updates a row that exists: a list of columns to overwrite, or SQL for each column,
 * in which `old.x` is the stored value and `new.x` the inserted one. MySQL assigns from left to
 * right, so a column must come after those that read its old value.
 */
export type Merge = string[] | Record<string, string>

const VALUES_PER_STATEMENT = 10_000

const NOT_ASCII = /[\x80-\uffff]/g

/** Free text is only stored inside JSON, so it can be escaped to suit any connection encoding. */
function toAscii(value: Row[string], backslash: string): Row[string] {
  if (typeof value !== 'string') return value
  return value.replace(
    NOT_ASCII,
    (char) => `${backslash}u${char.charCodeAt(0).toString(16).padStart(4, '0')}`
  )
}

function mapValues<From, To>(
  record: Record<string, From>,
  map: (value: From) => To
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, map(value)]))
}

/** Runs statements on one connection. */
export class Session {
  readonly dialect: Dialect
  #knex: Knex
  #options: object
  #send: Send
  #scratch: string | undefined

  constructor(knex: Knex, dialect: Dialect, connection: object, send: Send, scratch?: string) {
    this.#scratch = scratch
    this.dialect = dialect
    this.#knex = knex
    this.#options = dialect.plainRows(connection)
    this.#send = send
  }

  async query<T = Record<string, string>>(sql: string, ...bindings: unknown[]): Promise<T[]> {
    const text = this.#scratch ? toScratch(sql, this.#scratch, this.dialect) : sql
    const statement = this.#knex.raw(text, bindings as never).options(this.#options)
    return this.dialect.toRows(await this.#send(statement))
  }

  /** `sql` must end in a column's name, to which this adds `in (values)` and `rest`. */
  async queryIn<T = Record<string, string>>(
    sql: string,
    values: string[],
    rest: string = ''
  ): Promise<T[]> {
    if (values.length === 0) return []
    if (this.dialect === POSTGRES) return this.query<T>(`${sql} = any(?) ${rest}`, values)
    let rows: T[] = []
    for (let from = 0; from < values.length; from += VALUES_PER_STATEMENT) {
      const page = values.slice(from, from + VALUES_PER_STATEMENT)
      rows = rows.concat(await this.query<T>(`${sql} in (${page.map(() => '?')}) ${rest}`, ...page))
    }
    return rows
  }

  async insert(table: string, rows: Row[]): Promise<void> {
    for (const insert of this.#inserts(table, rows)) await this.#run(insert)
  }

  /** Rows are written, and so locked, in the order given. */
  async upsert(table: string, key: string[], rows: Row[], merge: Merge): Promise<void> {
    const toRaw = (sql: string): unknown =>
      this.#knex.raw(
        sql.replaceAll('old.', `${table}.`).replace(/new\.(\w+)/g, this.dialect.inserted)
      )
    const updates = Array.isArray(merge) ? merge : mapValues(merge, toRaw)
    for (const insert of this.#inserts(table, rows)) {
      await this.#run(insert.onConflict(key).merge(updates))
    }
  }

  *#inserts(table: string, rows: Row[]): Generator<Insert> {
    const { rowsPerInsert } = this.dialect
    for (let from = 0; from < rows.length; from += rowsPerInsert) {
      const page = rows.slice(from, from + rowsPerInsert)
      yield this.#knex(table).insert(this.#values(table, page))
    }
  }

  #values(table: string, rows: Row[]): object {
    if (this.dialect !== POSTGRES)
      return rows.map((row) => mapValues(row, (value) => toAscii(value, '\\')))
    // One JSON parameter instead of one for each value raises the store's throughput by 10 to 20%.
    const columns = Object.keys(rows[0])
    const sql = `(${columns}) select ${columns} from json_populate_recordset(null::${table}, ?)`
    return this.#knex.raw(sql, [toAscii(JSON.stringify(rows), '\\\\')])
  }

  async #run(insert: Insert): Promise<void> {
    const { sql, bindings } = insert.toSQL()
    await this.query(sql, ...bindings)
  }
}
