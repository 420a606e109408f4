import { Database as Lucid } from '@adonisjs/lucid/database'
import type { ConnectionConfig, ConnectionContract } from '@adonisjs/lucid/types/database'
import { POSTGRES, SQLITE, type Dialect } from './dialects.js'
import type { TestTransaction } from './test_transaction.js'

export type Knex = ReturnType<ReturnType<Lucid['connection']>['getWriteClient']>

export type AppPool = NonNullable<ConnectionContract['pool']>

export type SqlConfig = ConnectionConfig & {
  /** The app's own pool for this connection, once it has one. */
  findAppPool?(): Promise<AppPool | null | undefined>
  findTestTransaction?(): Promise<TestTransaction | undefined>
  /** Replaces `quota_` in the tables' names: see scratch.ts. */
  scratch?: string
}

const SILENT = { warn() {}, error() {}, deprecate() {}, debug() {}, trace() {}, emit() {} }

/** Names the database, without the login. */
export function addressOf({ connection, replicas }: SqlConfig): string {
  const primary = replicas?.write.connection ?? connection
  const { connectionString = primary, ...rest } = { ...Object(connection), ...Object(primary) }
  if (typeof connectionString === 'string') return connectionString.replace(/\/\/.*@|\?.*/g, '')
  return [rest.host, rest.port, rest.database, rest.filename].join(' ')
}

export function isInMemory({ connection }: SqlConfig): boolean {
  return /^(file:)?:memory:$/.test(Object(connection).filename)
}

/**
 * By default a driver waits long for a server that does not answer, and keeps the process alive.
 */
function withConnectTimeout(connection: unknown, dialect: Dialect, timeout: number): unknown {
  const isUrl = typeof connection === 'string'
  if (isUrl ? dialect !== POSTGRES : typeof connection !== 'object') return connection
  const given = isUrl ? { connectionString: connection } : connection
  const limit = { [dialect === POSTGRES ? 'connectionTimeoutMillis' : 'connectTimeout']: timeout }
  // Knex makes the password non-enumerable, so spreading would lose it.
  return Object.defineProperties(limit, Object.getOwnPropertyDescriptors(given))
}

/** A small pool to the app's primary server, without the app's limits or its renaming of columns. */
export function createPool(config: SqlConfig, dialect: Dialect, timeout: number): Knex {
  const { replicas, ...rest } = config
  let connection: unknown = replicas?.write.connection ?? config.connection
  if (replicas && typeof connection === 'object' && typeof config.connection === 'object') {
    connection = { ...config.connection, ...connection }
  }

  // Tables that exist only on one connection need that one to stay.
  const keepsOne = isInMemory(config) || (dialect === POSTGRES && !!config.scratch)
  const own = {
    ...rest,
    connection: withConnectTimeout(connection, dialect, timeout),
    pool: {
      afterCreate: replicas?.write.pool?.afterCreate ?? config.pool?.afterCreate,
      min: keepsOne ? 1 : 0,
      max: keepsOne || dialect === SQLITE ? 1 : 4,
      idleTimeoutMillis: dialect.keepIdle,
      createTimeoutMillis: timeout,
      acquireTimeoutMillis: timeout,
    },
    log: SILENT,
    useNullAsDefault: true,
    compileSqlOnError: false,
    postProcessResponse: undefined,
    // Knex writes names as they are, like the hand-written SQL does.
    wrapIdentifier: (name: string) => name,
  }
  const connections = { own: own as ConnectionConfig }
  const lucid = new Lucid({ connection: 'own', connections }, SILENT as never, SILENT as never)
  return lucid.connection().getWriteClient()
}
