import { SUPPORTED, dialectOf } from '../stores/sql/dialects.js'
import { UsageError } from './flags.js'
import type { HostApp } from './host_app.js'

export type SqlPart = 'store' | 'ledger'

const NAMES = { store: 'SQL store', ledger: 'ledger' }
const INSTEAD = { store: 'use --store=redis', ledger: 'leave the ledger out' }

/** True as well if the config does not tell. */
export function canUseDefaultDatabase(host: HostApp): boolean {
  const { preferred } = host.databaseClients()
  return preferred.length === 0 || preferred.some(dialectOf)
}

/** Throws if the app has no database for these parts. Returns the next steps. */
export function requireDatabase(host: HostApp, parts: SqlPart[]): string[] {
  if (parts.length === 0 || canUseDefaultDatabase(host)) return []
  const { all, preferred } = host.databaseClients()
  const names = parts.map((part) => `the ${NAMES[part]}`).join(' and ')
  const cause = `${preferred[0]} cannot hold ${names}, for which the app needs ${SUPPORTED}`
  if (!all.some(dialectOf)) {
    const instead = parts.map((part) => INSTEAD[part]).join(' and ')
    throw new UsageError(`${cause}. Add such a connection to config/database.ts, or ${instead}`)
  }
  return [
    `${cause}: set "connection" for ${names} in config/multitenancy.ts, ` +
      "and keep the quota migrations in that connection's folder",
  ]
}
