import type { ApplicationService } from '@adonisjs/core/types'
import { definedConfigs } from './config/define_config.js'
import { readConfig, type Settings } from './config/read_config.js'
import { requireLucid } from './config/require_lucid.js'
import { Engine } from './engine.js'
import { signerOf } from './signer.js'
import { QuotaError, invalidConfig } from './errors.js'
import { Reporter } from './reporter.js'
import type { QuotasConfig } from './types.js'

const CONFIGURE = 'run "node ace configure adonisjs-tenant-quotas"'

/** An app that has its own `config/multitenancy.ts` gives this package one key of it. */
export function configOf({ config }: ApplicationService): QuotasConfig | undefined {
  return config.get('multitenancy.tenantQuotas') ?? config.get('multitenancy')
}

function settingsOf(app: ApplicationService): Settings {
  const config = configOf(app)
  if (!config) throw invalidConfig('config/multitenancy.ts', CONFIGURE)

  try {
    return readConfig(config)
  } catch (error) {
    if (definedConfigs.has(config) || !(error instanceof QuotaError)) throw error
    throw new QuotaError(
      error.code,
      `${error.message}. If config/multitenancy.ts is the app's own, its default export needs ` +
        `a "tenantQuotas" key: ${CONFIGURE} to see what to add`
    )
  }
}

/** Checks the config and builds the engine. Nothing connects until it is used. */
export async function createEngine(app: ApplicationService): Promise<Engine> {
  const settings = settingsOf(app)
  const { timeout, clock } = settings
  const reporter = new Reporter(
    await app.container.make('logger'),
    await app.container.make('emitter')
  )
  const store = await settings.store.create(app, { timeout, now: () => (clock ?? Date).now() })
  const engine = new Engine(
    settings,
    store,
    reporter,
    signerOf(await app.container.make('encryption'))
  )

  if (settings.ledger) {
    requireLucid(app, 'ledger')
    const { Ledger } = await import('./ledger/ledger.js')
    engine.ledger = Ledger.create(app, engine)
  }
  return engine
}
