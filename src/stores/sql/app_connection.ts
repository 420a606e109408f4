import type { ApplicationService } from '@adonisjs/core/types'
import type { Database as Lucid } from '@adonisjs/lucid/database'
import type { DatabaseConfig } from '@adonisjs/lucid/types/database'
import { invalidConfig, quoteAll } from '../../core/errors.js'
import { SUPPORTED, dialectOf } from './dialects.js'
import type { AppPool, SqlConfig } from './pool.js'
import { TestTransaction } from './test_transaction.js'

const INSTEAD = { store: 'choose stores.redis()', ledger: 'turn the ledger off' }

/** What the connection is, if the package cannot use it. */
function describeUnusable({ client, connection }: SqlConfig): string | undefined {
  if (!dialectOf(client)) return client
  const isRemote = client === 'libsql' && !String(Object(connection).filename).startsWith('file:')
  return isRemote ? 'libsql without a "file:" URL' : undefined
}

/** A connection of `config/database.ts`, the default one unless named. */
export function findConnectionConfig(
  app: ApplicationService,
  given: string | undefined,
  path: keyof typeof INSTEAD
): SqlConfig {
  const { connection, connections } = app.config.get<DatabaseConfig>('database')
  const name = given ?? connection
  if (!Object.hasOwn(connections, name)) {
    throw invalidConfig(`${path}.connection`, `give one of ${quoteAll(Object.keys(connections))}`)
  }
  const unusable = describeUnusable(connections[name])
  if (unusable) {
    throw invalidConfig(
      `${path}.connection`,
      `"${name}" in config/database.ts is ${unusable}. ` +
        `Name a connection to ${SUPPORTED}, or ${INSTEAD[path]}`
    )
  }

  async function findLucid(): Promise<Lucid | undefined> {
    if (app.container.hasBinding('lucid.db')) return (await app.container.make('lucid.db')) as Lucid
  }
  async function findAppPool(): Promise<AppPool | null | undefined> {
    return (await findLucid())?.manager.get(name)?.connection?.pool
  }
  async function findTestTransaction(): Promise<TestTransaction | undefined> {
    const transaction = (await findLucid())?.connectionGlobalTransactions.get(name)
    if (transaction && !transaction.isCompleted) return TestTransaction.of(transaction)
  }
  // In production, nothing that the app rolls back may take usage with it.
  return { ...connections[name], findAppPool, ...(!app.inProduction && { findTestTransaction }) }
}
