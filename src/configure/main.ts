import type Configure from '@adonisjs/core/commands/configure'
import { stubsRoot } from '../../stubs/main.js'
import { publishAdmin } from './admin.js'
import { ConfigFile } from './config_file.js'
import { requireDatabase, type SqlPart } from './databases.js'
import { UsageError, readFlags, type StoreName } from './flags.js'
import { HostApp } from './host_app.js'
import { LUCID, REDIS, offerPeer, pickStore } from './peers.js'
import { amendConfig, publishConfig } from './publish_config.js'

const MIGRATIONS = {
  store: [{ name: 'create_quota_store_tables', tables: 'storeTablesV1' }],
  ledger: [
    { name: 'create_quota_ledger_tables', tables: 'ledgerTablesV1' },
    { name: 'upgrade_quota_ledger_to_format_2', tables: 'ledgerTablesV2' },
  ],
}

const LIMIT_A_ROUTE = `Limit a route, after its auth middleware:
     import { enforceQuota } from 'adonisjs-tenant-quotas/middleware'
     router.get('/things', handler).use(enforceQuota('apiRequests'))`

/** Returns the next steps. */
async function publishMigrations(
  command: Configure,
  host: HostApp,
  parts: SqlPart[]
): Promise<string[]> {
  const codemods = await command.createCodemods()
  const missing = parts
    .flatMap((part) => MIGRATIONS[part])
    .filter(({ tables }) => !host.hasMigration(tables))
  // Migrations run in the order of their names, so no two may have the same time.
  const now = Date.now()
  for (const [index, { name, tables }] of missing.entries()) {
    const state = { file: `${now + index}_${name}.ts`, tables }
    await codemods.makeUsingStub(stubsRoot, 'migrations/tables.stub', state)
  }
  return missing.length > 0 ? ['Set the tables up: node ace migration:run'] : []
}

/** Returns the next steps. */
async function setUp(command: Configure): Promise<string[]> {
  const flags = readFlags(Reflect.get(command, 'parsed'))
  const host = new HostApp(command.app)
  const config = new ConfigFile(command.app.configPath('multitenancy.ts'))
  const present = config.state === 'ours' ? config.stores : []
  const amends = config.state === 'ours' && !(command.force && config.isReplaceable)

  let stores: StoreName[] = flags.store ? [flags.store] : present
  if (!amends && stores.length !== 1) stores = await pickStore(command, host)
  const ledger = flags.ledger || (config.state === 'ours' && config.hasLedger)

  const steps: string[] = []
  const tables = [
    ...(stores.includes('database') ? ['store' as const] : []),
    ...(ledger ? ['ledger' as const] : []),
  ]
  const peers = [...(stores.includes('redis') ? [REDIS] : []), ...(tables.length ? [LUCID] : [])]
  for (const name of peers.filter((peer) => !host.uses(peer))) {
    const install = await offerPeer(command, name)
    if (install) steps.push(`Add ${name}, which the app needs in order to start: ${install}`)
  }
  steps.push(...requireDatabase(host, tables))

  const codemods = await command.createCodemods()
  await codemods.updateRcFile((rcFile) => {
    rcFile.addProvider('adonisjs-tenant-quotas/quotas_provider')
    rcFile.addCommand('adonisjs-tenant-quotas/commands')
  })
  const adminSteps = flags.quotas ? await publishAdmin(command, host) : []
  const migrationSteps = await publishMigrations(command, host, tables)
  const chosen = { ...flags, store: stores[0], ledger }
  const configSteps = amends
    ? amendConfig(command, config, flags)
    : [...(await publishConfig(command, host, chosen, config.state === 'foreign')), LIMIT_A_ROUTE]

  return [
    ...steps,
    ...configSteps,
    ...migrationSteps,
    ...adminSteps,
    'Check the setup: node ace quotas:doctor',
  ]
}

export async function configureApp(command: Configure): Promise<void> {
  try {
    const steps = await setUp(command)
    const lines = steps.map((step, index) => `${index + 1}. ${step}`)
    command.logger.log(['', 'Next steps', ...lines].join('\n'))
  } catch (error) {
    if (!(error instanceof UsageError)) throw error
    command.logger.error(error.message)
    command.exitCode = 1
  }
}
