// Which kind of store a ledger belongs to. An address or a prefix may change, since the ledger
// rebuilds a Redis that it finds empty.
import { decodeKeyPart, isHashed } from '../core/keys.js'
import { LEDGER_LOCK } from '../ledger/repository.js'
import type { Database } from '../stores/sql/database.js'
import type { StoreKind } from './types.js'

/** The id of a row in `quota_parcels`. Its source has a space, which no journal's has. */
const OWNER = 'store'

const REDIS_SOURCE = /^(.*:)[12]:(?:\{..\})?j$/

/** The names of the journals that the ledger has had segments from. */
async function listSources(ledger: Database): Promise<string[]> {
  const rows = await ledger.query('select distinct source from quota_parcels')
  return rows.map(({ source }) => decodeKeyPart(source))
}

/** What the keys started with, up to the format's number, in each Redis that has had this ledger. */
export async function listRedisPrefixes(ledger: Database): Promise<string[]> {
  const sources = await listSources(ledger)
  // A long name is stored as its digest, and could be any prefix.
  if (sources.some(isHashed)) return []
  return [...new Set(sources.flatMap((source) => REDIS_SOURCE.exec(source)?.[1] ?? []))]
}

/** `isRecorded` is false if it follows from the segments, as in a ledger of release 0.1. */
export async function readOwner(
  ledger: Database
): Promise<{ kind: StoreKind | undefined; isRecorded: boolean }> {
  const [row] = await ledger.query('select source from quota_parcels where id = ?', OWNER)
  if (row) return { kind: row.source.split(' ')[1] as StoreKind, isRecorded: true }
  const sources = await listSources(ledger)
  const hadRedis = sources.some((source) => REDIS_SOURCE.test(source) || isHashed(source))
  const isClear = hadRedis !== sources.includes('database')
  return { kind: isClear ? (hadRedis ? 'redis' : 'database') : undefined, isRecorded: false }
}

export function saveOwner(ledger: Database, kind: StoreKind): Promise<void> {
  const row = { id: OWNER, source: `${OWNER} ${kind}`, position: 0 }
  return ledger.transaction(LEDGER_LOCK, (session) =>
    session.upsert('quota_parcels', ['id'], [row], ['source'])
  )
}

/** Left in place, a later rebuild would bring back what Redis had before. */
export function dropBackups(ledger: Database): Promise<void> {
  return ledger.prune('quota_backups', '1 = 1', LEDGER_LOCK)
}
