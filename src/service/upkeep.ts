import { readdir } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { FileSpool } from '../client/file_spool.js'
import type { OutageLog } from '../client/outage_log.js'
import type { RetentionWatch } from '../client/retention_watch.js'
import { Spool, type SpoolPlace } from '../client/spool.js'
import { digest } from '../core/keys.js'
import type { Reporter } from '../core/reporter.js'
import { SqlSpool } from '../ledger/sql_spool.js'
import type { QuotaStore } from '../stores/contract.js'
import type { Database } from '../stores/sql/database.js'

/** Pending usage is saved this often, which keeps it within a second of the disk. */
const TICK = 400
const TICKS_PER_ADOPTION = 5

function folderName(store: QuotaStore): string {
  return digest(store.identity ?? store.dependency)
}

/** Usage that was saved under another address of the store would otherwise go unnoticed. */
export async function warnOfOtherFolders(
  store: QuotaStore,
  folder: string,
  { logger }: Reporter
): Promise<void> {
  const own = folderName(store)
  // The folder is there only once something has been saved.
  const files = await readdir(folder, { recursive: true }).catch(() => [])
  const others = new Set(files.filter((file) => file.endsWith('-pending')).map(dirname))
  others.delete(own)
  for (const other of others) {
    logger.warn(
      { from: join(folder, other), to: join(folder, own) },
      'Quota usage is saved for a store at another address. If it belongs in this store, move the files'
    )
  }
}

/** The ledger's database comes first, since a machine's files may go with the machine. */
export function createSpool(store: QuotaStore, database?: Database, folder?: string): Spool {
  const places: SpoolPlace[] = []
  if (database && store.journal) places.push(new SqlSpool(database, store.journal.source(0)))
  if (folder) places.push(new FileSpool(join(folder, folderName(store))))
  return new Spool(store.applyNow ? [] : places)
}

/** Starts the work that keeps usage safe in the background. Returns a function that stops it. */
export function startUpkeep(
  outageLog: OutageLog,
  retentionWatch: RetentionWatch,
  adopts: () => boolean
): () => void {
  let ticks = 0
  const timer = setInterval(() => {
    outageLog.tick()
    retentionWatch.tick()
    if (adopts() && ticks++ % TICKS_PER_ADOPTION === 0) void outageLog.adoption.run()
  }, TICK).unref()
  return () => clearInterval(timer)
}
