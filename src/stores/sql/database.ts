import type { Socket } from 'node:net'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { detached } from '../../core/detached.js'
import { QuotaError, StoreFault } from '../../core/errors.js'
import { withTimeout } from '../../core/timeout.js'
import { SQLITE, findDialect, type Dialect } from './dialects.js'
import { createPool, isInMemory, type Knex, type SqlConfig } from './pool.js'
import { asRefusal } from './refusals.js'
import type { Tables } from './schema.js'
import { createScratch, dropScratch, scratchConfig, withEarlier } from './scratch.js'
import { Session, type Row } from './session.js'
import { inTurnWithApp } from './sqlite_turns.js'
import { sendIn, type KnexTransaction, type TestTransaction } from './test_transaction.js'

export { findConnectionConfig } from './app_connection.js'

/** Rows that exist only to be locked. They are locked in the order given. */
export type Lock = {
  table: string
  ids: string[]
  /** Values for the other columns, used if a row does not exist yet. */
  defaults: Row
  /** Every statement under the lock looks rows up by key, so the planner must not choose a scan. */
  byKey: boolean
}

type Work<T> = (session: Session, isInTest: boolean) => Promise<T>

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
 * The exception is a test's global transaction, which it joins.
 */
export class Database {
  readonly dialect: Dialect
  /** Awaited before the end of a test's transaction that it has joined. */
  beforeTestEnds: (() => Promise<void>) | undefined

  #config: SqlConfig
  #knex: Knex
  #timeout: number
  #tables: Tables
  #prepared = new WeakSet<object>()
  #scratchMade: Promise<void> | undefined
  #joined = new WeakMap<TestTransaction, KnexTransaction>()

  /** `timeout` bounds each statement. */
  constructor(config: SqlConfig, tables: Tables, timeout: number) {
    this.dialect = findDialect(config.client)
    this.#config = config
    this.#knex = createPool(config, this.dialect, timeout)
    this.#timeout = timeout
    this.#tables = tables
  }

  /** A private, empty copy of its tables, which is made on first use and lasts until `close`. */
  scratch(): Database {
    return new Database(scratchConfig(this.#config, this.dialect), this.#tables, this.#timeout)
  }

  withOwnPool(): Database {
    return new Database(this.#config, this.#tables, this.#timeout)
  }

  transaction<T>(lock: Lock, work: (session: Session) => Promise<T>): Promise<T> {
    const locking = this.#lockStatement(lock)
    const begin = this.dialect.begin(this.#timeout, locking, lock.byKey)
    return this.#session((session, isInTest) => {
      if (isInTest) return session.query(locking).then(() => work(session))
      return this.#writing(session, async () => {
        for (const sql of begin) await session.query(sql)
        const result = await work(session)
        await session.query('commit')
        return result
      })
    })
  }

  query<T = Record<string, string>>(sql: string, ...bindings: unknown[]): Promise<T[]> {
    return this.#session((session) => session.query<T>(sql, ...bindings))
  }

  /** One statement that needs no lock. */
  async write(sql: string, ...bindings: unknown[]): Promise<void> {
    await this.#session((session, isInTest) => {
      const write = (): Promise<unknown> => session.query(sql, ...bindings)
      return isInTest ? write() : this.#writing(session, write)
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
    if (this.#scratchMade) await this.#ownSession(dropScratch(this.#config)).catch(() => {})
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

  #session<T>(work: Work<T>): Promise<T> {
    const finding = this.#config.findTestTransaction?.()
    if (!finding) return this.#ownSession(work)
    return finding.then((test) => (test ? this.#testSession(test, work) : this.#ownSession(work)))
  }

  /** A connection that fails is destroyed, which also rolls its transaction back. */
  async #ownSession<T>(work: Work<T>): Promise<T> {
    const { client } = this.#knex
    // The pool opens sockets and starts timers, both when it lends and when it takes back.
    const acquiring: Promise<RawConnection> = detached(() => client.acquireConnection())
    const connection = await acquiring.catch((error: Error) => {
      throw asRefusal(error) ?? error
    })
    const session = new Session(
      this.#knex,
      this.dialect,
      connection,
      (statement) => statement.connection(connection).timeout(this.#timeout),
      this.#config.scratch
    )

    try {
      if (!this.#prepared.has(connection)) await this.#prepare(connection, session)
      if (this.dialect === SQLITE) return await this.#retryWhileBusy(session, work)
      return await work(session, false)
    } catch (error) {
      if (this.dialect !== SQLITE) connection.__knex__disposed = error
      findSocket(connection)?.destroy()
      throw this.#classify(error as NodeJS.ErrnoException)
    } finally {
      await detached(() => client.releaseConnection(connection))
    }
  }

  /** An error is a fault. Taken for an outage, it would leave usage to be charged after the test. */
  #testSession<T>(test: TestTransaction, work: Work<T>): Promise<T> {
    if (this.beforeTestEnds) test.beforeEnd.add(this.beforeTestEnds)
    return test.inTurn(async () => {
      try {
        const transaction = isInMemory(this.#config) ? await this.#follow(test) : test.knex
        const connection: object = await transaction.client.acquireConnection()
        const send = sendIn(transaction, connection)
        return await work(new Session(this.#knex, this.dialect, connection, send), true)
      } catch (thrown) {
        const error = this.#classify(thrown as NodeJS.ErrnoException)
        if (error instanceof QuotaError) throw error
        throw new StoreFault(`The test's global transaction failed: ${error.message}`, error)
      }
    })
  }

  /** The app's connection cannot reach an in-memory database, so that gets a transaction too. */
  async #follow(test: TestTransaction): Promise<KnexTransaction> {
    if (!this.#joined.has(test)) {
      // This creates the tables, which have to outlast the test.
      await this.#ownSession(async () => {})
      const follower = await this.#knex.transaction()
      this.#joined.set(test, follower)
      test.followers.push(follower)
    }
    return this.#joined.get(test)!
  }

  async #prepare(connection: RawConnection, session: Session): Promise<void> {
    // An unanswered disconnect must not keep the process alive. During a statement, its timer does.
    findSocket(connection)?.unref?.()
    for (const sql of this.dialect.setUp(this.#timeout)) await session.query(sql)
    // An in-memory database exists only on this connection, so no migration can reach it.
    if (isInMemory(this.#config)) {
      for (const tables of withEarlier(this.#tables)) {
        await tables.create(this.#knex.schema.connection(connection as never) as never)
      }
    }
    if (this.#config.scratch)
      await (this.#scratchMade ??= createScratch(session, this.#knex, this.#tables))
    this.#prepared.add(connection)
  }

  /**
   * SQLite has one writer, so this retries while it is busy. Each attempt starts in a new turn of
   * the event loop, so with better-sqlite3 it ends before the app's code can ask for the lock.
   */
  async #retryWhileBusy<T>(session: Session, work: Work<T>): Promise<T> {
    for (const until = Date.now() + this.#timeout; ; await sleep(1 + Math.random() * 4)) {
      await nextTurn()
      try {
        return await work(session, false)
      } catch (error) {
        await session.query('rollback').catch(() => {})
        if (!BUSY.test(String(error)) || Date.now() > until) throw error
      }
      // A test that has begun since then keeps the lock until it ends.
      const test = await this.#config.findTestTransaction?.()
      if (test) return this.#testSession(test, work)
    }
  }

  #writing<T>(session: Session, write: () => Promise<T>): Promise<T> {
    return this.dialect === SQLITE ? inTurnWithApp(this.#config, session, write) : write()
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
