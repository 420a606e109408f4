import { onTestFinished } from 'vitest'
import { migrate } from '../helpers/migrate.js'
import { startSqlite } from '../helpers/servers.js'
import { open, type Options } from '../ledger/setup.js'

/** Enough to have some on every shard. */
export const TENANTS = Array.from({ length: 60 }, (_, index) => ({ id: `tenant-${index}` }))

export async function until<T extends { stop(): unknown }>(starting: Promise<T>) {
  const server = await starting
  onTestFinished(async () => void (await server.stop()))
  return server
}

export async function startLedger() {
  const { config } = await until(startSqlite())
  await migrate(config)
  return config
}

/** A process that has not reached the store yet. */
export async function startProcess(options: Options) {
  const everyone = { mode: 'fixed-window', window: 'month', per: 'global', limit: 1000 }
  const app = await open({ ...options, quotas: { everyone } })
  let closing: Promise<void> | undefined
  const stop = () => (closing ??= app.components.close())
  onTestFinished(stop)
  return { ...app, quotas: app.quotas as any, stop }
}
