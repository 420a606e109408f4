import { onTestFinished } from 'vitest'
import { migrate } from '../helpers/migrate.js'
import { startSqlite } from '../helpers/servers.js'
import type { Backend } from '../helpers/stores.js'
import { START } from '../ledger/setup.js'
import { tenants } from './invoice_run.js'

/** The options for apps that share this store, a ledger and a clock. */
export async function sharedOptions(backend: Backend) {
  let sql = backend.server?.config
  if (!sql?.client) {
    const sqlite = await startSqlite()
    onTestFinished(() => sqlite.stop())
    await migrate((sql = sqlite.config))
  }
  const clock = { time: START }
  const store = backend.server?.config ?? (await backend.create(() => clock.time))
  return { store, sql, clock, find: (id: string) => tenants.get(id) }
}
