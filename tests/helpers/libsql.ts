// For a local file, @libsql/sqlite3 loads the `sqlite3` package, whose install downloads a binary.
// This stands in for that: real SQLite behind its asynchronous API, which is what sets it apart.
import { createRequire } from 'node:module'
import { startSqlite } from './servers.js'

const require = createRequire(import.meta.url)
const BetterSqlite = require('better-sqlite3')

type Callback = (error: Error | null, rows?: unknown[]) => void

class Database {
  #db: any
  /** The default of `sqlite3`, which waits on a thread of its own. */
  #patience = 1000

  constructor(url: string, _mode: number, opened: Callback) {
    this.#db = new BetterSqlite(url.slice('file:'.length), { timeout: 0 })
    setImmediate(opened, null)
  }

  all(sql: string, bindings: unknown[] = [], done: Callback, until = Date.now() + this.#patience) {
    if (sql === 'pragma busy_timeout = 0') this.#patience = 0
    setImmediate(() => {
      let [rows, result]: [unknown[], any] = [[], {}]
      try {
        const statement = this.#db.prepare(sql)
        if (statement.reader) rows = statement.all(bindings)
        else result = statement.run(bindings)
      } catch (error: any) {
        // SQLite never waits to turn a transaction's read lock into a write lock.
        const waits = !this.#db.inTransaction || !this.#hasRead || /^commit/i.test(sql)
        if (error.code !== 'SQLITE_BUSY' || !waits || Date.now() >= until) return done(error)
        return void setTimeout(() => this.all(sql, bindings, done, until), 1)
      }
      this.#hasRead = this.#db.inTransaction && !/^begin/i.test(sql)
      done.call({ lastID: result.lastInsertRowid, changes: result.changes }, null, rows)
    })
  }

  #hasRead = false
  run = this.all

  close(done: Callback) {
    this.#db.close()
    setImmediate(done, null)
  }
}

export async function startLibsql() {
  const Module = require('node:module')
  const load = Module._load
  Module._load = (name: string, ...rest: unknown[]) =>
    name === 'sqlite3' ? { Database } : load(name, ...rest)

  const { config, stop } = await startSqlite()
  const connection = { filename: `file:${config.connection.filename}` }
  return {
    config: { ...config, client: 'libsql' as const, connection },
    stop: () => ((Module._load = load), stop()),
  }
}
