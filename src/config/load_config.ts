import type { ApplicationService } from '@adonisjs/core/types'
import { QuotaError, invalidConfig } from '../core/errors.js'
import type { Settings } from '../service/settings.js'
import type { QuotaStore } from '../stores/contract.js'
import { definedConfigs } from './define_config.js'
import { readConfig, readStore } from './read_config.js'
import type { QuotasConfig } from './types.js'

const CONFIGURE = 'run "node ace configure adonisjs-tenant-quotas"'

/** An app that has its own `config/multitenancy.ts` gives this package one key of it. */
export function findConfig({ config }: ApplicationService): QuotasConfig | undefined {
  return config.get('multitenancy.tenantQuotas') ?? config.get('multitenancy')
}

/** Checks the app's config, and creates its store. Nothing connects until it is used. */
export async function loadConfig(
  app: ApplicationService
): Promise<{ settings: Settings; store: QuotaStore }> {
  const config = findConfig(app)
  if (!config) throw invalidConfig('config/multitenancy.ts', CONFIGURE)

  try {
    const factory = await readStore(config).resolver(app)
    const settings = readConfig(config, factory.dependency)
    const { timeout, clock = Date } = settings
    return { settings, store: await factory.create({ timeout, now: () => clock.now() }) }
  } catch (error) {
    if (definedConfigs.has(config) || !(error instanceof QuotaError)) throw error
    throw new QuotaError(
      error.code,
      `${error.message}. If config/multitenancy.ts is the app's own, its default export needs ` +
        `a "tenantQuotas" key: ${CONFIGURE} to see what to add`
    )
  }
}
