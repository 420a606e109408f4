import { POSTGRES, type Dialect } from './dialects.js'

export type Row = Record<string, string | number | null>

/**
 * How a row that exists already is changed, by column. `unlessOlder` names a column of times, which
 * has to come last.
 */
export type Merge = Record<
  string,
  'replace' | 'add' | 'least' | 'greatest' | { unlessOlder: string; orNull?: true }
>

const ROWS_PER_STATEMENT = 1000
const VALUES_PER_STATEMENT = 10_000

const NOT_ASCII = /[\x80-\uffff]/g

/** Free text is only ever stored inside JSON. Escaped, it fits any encoding of a connection. */
function toAscii(value: Row[string], backslash: string): Row[string] {
  if (typeof value !== 'string') return value
  return value.replace(
    NOT_ASCII,
    (char) => `${backslash}u${char.charCodeAt(0).toString(16).padStart(4, '0')}`
  )
}

/** Statements on one connection. Values are always bound, never spliced in. */
export class Session {
  readonly dialect: Dialect
  #run: (sql: string, bindings: unknown[]) => Promise<unknown>

  constructor(dialect: Dialect, run: (sql: string, bindings: unknown[]) => Promise<unknown>) {
    this.dialect = dialect
    this.#run = run
  }

  async query<T = Record<string, string>>(sql: string, ...bindings: unknown[]): Promise<T[]> {
    return this.dialect.toRows(await this.#run(sql, bindings))
  }

  /** `sql` ends in a column's name, and is run for the rows that have one of `values` there. */
  async queryIn<T = Record<string, string>>(sql: string, values: string[]): Promise<T[]> {
    if (values.length === 0) return []
    if (this.dialect === POSTGRES) return this.query<T>(`${sql} = any(?)`, values)
    let rows: T[] = []
    for (let from = 0; from < values.length; from += VALUES_PER_STATEMENT) {
      const page = values.slice(from, from + VALUES_PER_STATEMENT)
      rows = rows.concat(await this.query<T>(`${sql} in (${page.map(() => '?')})`, ...page))
    }
    return rows
  }

  async insert(table: string, rows: Row[], tail: string = ''): Promise<void> {
    if (rows.length === 0) return
    const columns = Object.keys(rows[0])
    const start = `insert into ${table} (${columns})`

    for (let from = 0; from < rows.length; from += ROWS_PER_STATEMENT) {
      const page = rows.slice(from, from + ROWS_PER_STATEMENT)
      if (this.dialect === POSTGRES) {
        // One parameter in place of thousands halves the time on both sides.
        const source = `select ${columns} from json_populate_recordset(null::${table}, ?)`
        await this.query(`${start} ${source} ${tail}`, toAscii(JSON.stringify(page), '\\\\'))
      } else {
        const marks = `(${columns.map(() => '?')})`
        const values = page.flatMap((row) => columns.map((column) => toAscii(row[column], '\\')))
        await this.query(`${start} values ${page.map(() => marks)} ${tail}`, ...values)
      }
    }
  }

  /** Rows are written, and so locked, in the order given. */
  upsert(table: string, key: string[], rows: Row[], merge: Merge): Promise<void> {
    const changes = Object.entries(merge).map(([column, how]) => {
      const [before, incoming] = [`${table}.${column}`, this.dialect.incoming(column)]
      if (how === 'replace') return `${column} = ${incoming}`
      if (how === 'add') return `${column} = ${before} + ${incoming}`
      let stays = `${incoming} ${how === 'least' ? '>' : '<'} ${before}`
      if (typeof how === 'object') {
        stays = `${this.dialect.incoming(how.unlessOlder)} < ${table}.${how.unlessOlder}`
        if (how.orNull) stays += ` or ${incoming} is null`
      }
      return `${column} = case when ${stays} then ${before} else ${incoming} end`
    })
    return this.insert(table, rows, `${this.dialect.onConflict(key)} ${changes}`)
  }
}
