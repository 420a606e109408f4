import type { Socket } from 'node:net'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { QuotaError, StoreFault } from '../../core/errors.js'
import { withTimeout } from '../../core/timeout.js'
import { SQLITE, findDialect, type Dialect } from './dialects.js'
import { createPool, isInMemory, type Knex, type SqlConfig } from './pool.js'
import { asRefusal } from './refusals.js'
import type { Tables } from './schema.js'
import { Session, type Row } from './session.js'

export { findConnectionConfig } from './pool.js'

/** Rows that exist only to be locked. They are locked in the order given. */
export type Lock = {
  table: string
  ids: string[]
  /** Values for the other columns, used if a row does not exist yet. */
  defaults: Row
  /** Every statement under the lock looks rows up by key, so the planner must not choose a scan. */
  byKey: boolean
}

/** Where `pg`, `mysql2` and `mysql` keep their sockets. */
type RawConnection = {
  connection?: { stream?: Socket }
  stream?: Socket
  _socket?: Socket
  __knex__disposed?: unknown
}

const MISSING_TABLE = /^42P01|^ER_NO_SUCH_TABLE|no such table/
const WRONG_SET_UP = /^42\w{3} |^ER_BAD_FIELD|no such column|has no column/
const BUSY = /SQLITE_BUSY|database is locked/

function findSocket(raw: RawConnection): Socket | undefined {
  return raw.connection?.stream ?? raw.stream ?? raw._socket
}

/**
 * Uses its own pool, so that the app's transactions and load cannot delay or roll back its work.
 */
export class Database {
  readonly dialect: Dialect
  #config: SqlConfig
  #knex: Knex
  #timeout: number
  #tables: Tables
  #prepared = new WeakSet<object>()

  /** `timeout` bounds each statement. */
  constructor(config: SqlConfig, tables: Tables, timeout: number) {
    this.dialect = findDialect(config.client)
    this.#config = config
    this.#knex = createPool(config, this.dialect, timeout)
    this.#timeout = timeout
    this.#tables = tables
  }

  transaction<T>(lock: Lock, work: (session: Session) => Promise<T>): Promise<T> {
    const begin = this.dialect.begin(this.#timeout, this.#lockStatement(lock), lock.byKey)
    return this.#session(async (session) => {
      if (this.dialect === SQLITE) await this.#yieldToAppTransaction(session)
      for (const sql of begin) await session.query(sql)
      const result = await work(session)
      await session.query('commit')
      return result
    })
  }

  query<T = Record<string, string>>(sql: string, ...bindings: unknown[]): Promise<T[]> {
    return this.#session((session) => session.query<T>(sql, ...bindings))
  }

  /** One statement that needs no lock. */
  async write(sql: string, ...bindings: unknown[]): Promise<void> {
    await this.#session(async (session) => {
      if (this.dialect === SQLITE) await this.#yieldToAppTransaction(session)
      await session.query(sql, ...bindings)
    })
  }

  queryIn<T = Record<string, string>>(sql: string, values: string[]): Promise<T[]> {
    return this.#session((session) => session.queryIn<T>(sql, values))
  }

  /** Deletes a page at a time, so that no lock is held for long. */
  async prune(table: string, condition: string, lock: Lock): Promise<void> {
    while ((await this.query(`select 1 from ${table} where ${condition} limit 1`)).length > 0) {
      await this.transaction(lock, (session) =>
        session.query(this.dialect.deleteSome(table, condition, 2000))
      )
    }
  }

  /** Gives up after 2 s at most if the server does not answer. */
  async close(): Promise<void> {
    const closing = withTimeout(this.#knex.destroy(), Math.min(this.#timeout, 2000), 'The database')
    await closing.catch(() => {})
  }

  /**
   * An upsert locks its rows whether or not they exist yet. The values are inlined because
   * PostgreSQL gets the statement together with `begin`, in a text that cannot have parameters.
   */
  #lockStatement({ table, ids, defaults }: Lock): string {
    const rows = ids.map((id) => ({ id, ...defaults }))
    const firstColumn = Object.keys(defaults).slice(0, 1)
    return this.#knex(table).insert(rows).onConflict('id').merge(firstColumn).toQuery()
  }

  /** A connection that fails is destroyed, which also rolls its transaction back. */
  async #session<T>(work: (session: Session) => Promise<T>): Promise<T> {
    const { client } = this.#knex
    const connection: RawConnection = await client.acquireConnection().catch((error: Error) => {
      throw asRefusal(error) ?? error
    })
    const session = new Session(this.#knex, this.dialect, connection, this.#timeout)

    try {
      if (!this.#prepared.has(connection)) await this.#prepare(connection, session)
      return await (this.dialect === SQLITE ? this.#retryWhileBusy(session, work) : work(session))
    } catch (error) {
      if (this.dialect !== SQLITE) connection.__knex__disposed = error
      findSocket(connection)?.destroy()
      throw this.#classify(error as NodeJS.ErrnoException)
    } finally {
      await client.releaseConnection(connection)
    }
  }

  async #prepare(connection: RawConnection, session: Session): Promise<void> {
    // An unanswered disconnect must not keep the process alive. During a statement, its timer does.
    findSocket(connection)?.unref?.()
    for (const sql of this.dialect.setUp(this.#timeout)) await session.query(sql)
    // An in-memory database exists only on this connection, so no migration can reach it.
    if (isInMemory(this.#config)) {
      const chain = (last?: Tables): Tables[] => (last ? [...chain(last.follows), last] : [])
      for (const tables of chain(this.#tables)) {
        await tables.create(this.#knex.schema.connection(connection as never) as never)
      }
    }
    this.#prepared.add(connection)
  }

  /**
   * SQLite has one writer, so this retries while it is busy. Each attempt starts in a new turn of
   * the event loop, and so ends before any of the app's code can ask for the lock.
   */
  async #retryWhileBusy<T>(session: Session, work: (session: Session) => Promise<T>): Promise<T> {
    for (const until = Date.now() + this.#timeout; ; await sleep(1 + Math.random() * 4)) {
      await nextTurn()
      try {
        return await work(session)
      } catch (error) {
        await session.query('rollback').catch(() => {})
        if (!BUSY.test(String(error)) || Date.now() > until) throw error
      }
    }
  }

  /**
   * In WAL mode, a write between another transaction's read and its write makes that transaction
   * fail. So while the app may have one open, this reports the database as busy.
   */
  async #yieldToAppTransaction(session: Session): Promise<void> {
    if (!(await this.#config.appIsBusy?.())) return
    const [{ journal_mode: mode }] = await session.query('pragma journal_mode')
    if (mode === 'wal') throw new Error('The database is locked by a transaction of the app')
  }

  #classify(error: NodeJS.ErrnoException): Error {
    if (error instanceof QuotaError) return error
    // Knex and the drivers put the statement in the error, and it can hold tenants' data.
    error.message = error.message.slice(error.message.lastIndexOf(' - ') + 1).replace(/^- /, '')
    error.stack = `${error.name}: ${error.message}`
    for (const field of ['sql', 'bindings']) Reflect.deleteProperty(error, field)

    const refusal = asRefusal(error)
    if (refusal) return refusal
    const text = `${error.code} ${error.message}`
    if (MISSING_TABLE.test(text)) {
      const fix = `run "node ace configure adonisjs-tenant-quotas ${this.#tables.flag}" and "node ace migration:run"`
      return new StoreFault(`A quota table is missing: ${fix}`, error)
    }
    if (!WRONG_SET_UP.test(text)) return error
    return new StoreFault(`The quota tables cannot be used: ${error.message}`, error)
  }
}
