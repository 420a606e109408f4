import type { ApplicationService } from '@adonisjs/core/types'
import { loadConfig } from '../src/config/load_config.js'
import { requireLucid } from '../src/config/require_lucid.js'
import { findSigner } from '../src/config/signer.js'
import { HostApp } from '../src/configure/host_app.js'
import { Reporter } from '../src/core/reporter.js'
import { STATEMENT_TIMEOUT, type LedgerSettings } from '../src/ledger/ledger.js'
import { compose, type Components, type Environment } from '../src/service/compose.js'
import { ledgerTablesV2 } from '../src/stores/sql/schema.js'

async function openLedger(
  app: ApplicationService,
  { connection }: LedgerSettings
): Promise<Environment['ledger']> {
  requireLucid(app, 'ledger')
  const { Database, findConnectionConfig } = await import('../src/stores/sql/database.js')
  const config = findConnectionConfig(app, connection, 'ledger')
  return {
    database: new Database(config, ledgerTablesV2, STATEMENT_TIMEOUT),
    hasMigration: () => new HostApp(app).hasMigration('ledgerTablesV2'),
  }
}

/** Builds the package's components from the app's config and services. */
export async function composeFor(app: ApplicationService): Promise<Components> {
  const { container } = app
  const { settings, store } = await loadConfig(app)
  return compose({
    settings,
    store,
    reporter: new Reporter(await container.make('logger'), await container.make('emitter')),
    signer: findSigner(await container.make('encryption')),
    folder: app.tmpPath('quotas'),
    mayBeUnused: app.getEnvironment() === 'console',
    ledger: settings.ledger && (await openLedger(app, settings.ledger)),
  })
}
