import { newProducerId } from '../client/queues.js'
import { blankRead } from '../core/entries.js'
import { StoreFault, StoreRefusal } from '../core/errors.js'
import { SHARD_TAGS } from '../core/keys.js'
import { withTimeout } from '../core/timeout.js'
import { findStoreChange } from '../moving/store_change.js'
import type { QuotaStore } from '../stores/contract.js'
import type { DatabaseStore } from '../stores/database/store.js'
import { listPartitions, partitionFor } from '../stores/partitions.js'
import type { RedisStore } from '../stores/redis/store.js'
import type { Components } from './compose.js'

type Parts = Pick<Components, 'client' | 'clock' | 'upgrade' | 'ledger' | 'environment'>

/** A store that takes longer is having an outage, which must not hold up the app's start. */
const PATIENCE = 2000

const inTime = <T>(work: Promise<T>): Promise<T> => withTimeout(work, PATIENCE, 'The store')

/** Asks a built-in store for the permissions that only some batches need. */
async function checkPermissions(
  store: QuotaStore | RedisStore | DatabaseStore,
  keys: string[],
  isJournaled: boolean
): Promise<void> {
  if (!('builtIn' in store)) return
  // Loaded on demand, like the stores themselves.
  if (store.builtIn === 'database') {
    const { requirePrivileges } = await import('../stores/database/access.js')
    return inTime(requirePrivileges(store.database, isJournaled))
  }
  const { BATCH_SCRIPT, RESTORE_SCRIPT, SEGMENTS_SCRIPT } =
    await import('../stores/redis/scripts.js')
  const scripts = isJournaled ? [BATCH_SCRIPT, SEGMENTS_SCRIPT, RESTORE_SCRIPT] : [BATCH_SCRIPT]
  return inTime(store.connection.checkAccess(scripts, keys))
}

async function checkPartition(parts: Parts, partition: number): Promise<void> {
  const { client, clock, upgrade, ledger } = parts
  const { store } = client
  // A read on each shard, because an ACL may allow the keys of only some.
  const operations = [...SHARD_TAGS.keys()]
    .filter((shard) => partitionFor(store, shard) === partition)
    .map(blankRead)

  const keys = operations.map(({ key }) => key)
  await checkPermissions(store, keys, ledger !== undefined)
  // A conversion takes as long as it takes, so it is awaited only once the store has answered.
  await inTime(upgrade.progress(partition))
  await upgrade.prepare(partition)
  if (store.applyNow) return

  // Not through the client, which would resend a refused batch and then report an outage.
  const batch = {
    producer: newProducerId(),
    sequence: 1,
    partition,
    now: clock.override,
    operations: operations.slice(0, store.batchSize),
  }
  await inTime(store.apply(batch))
}

/** Returns each partition's error, if it has one. */
async function checkPartitions(parts: Parts): Promise<unknown[]> {
  const { store } = parts.client
  if (store.mayDivide) await inTime(parts.upgrade.progress(0))
  return Promise.all(
    listPartitions(store).map((partition) =>
      checkPartition(parts, partition).catch((error: unknown) => error)
    )
  )
}

/** Whatever keeps it from finding out is reported by the other checks, or is an outage. */
async function checkForChange({ environment }: Parts): Promise<StoreRefusal | undefined> {
  const { store, ledger } = environment
  return inTime(findStoreChange(store, ledger?.database)).catch(() => undefined)
}

/**
 * Converts old data and runs a batch on each partition. Returns a mistake that this uncovers, a
 * refusal before a fault. An outage is no mistake, and is left to the first call.
 */
export async function findMistake(parts: Parts): Promise<StoreRefusal | StoreFault | undefined> {
  // The ledger is asked first, since using the wrong store would already write to both.
  const change = parts.ledger && (await checkForChange(parts))
  if (change) return change
  const errors = await checkPartitions(parts).catch((error: unknown) => [error])
  if (!parts.ledger && !errors.some(Boolean)) return checkForChange(parts)
  return (
    errors.find((error) => error instanceof StoreRefusal) ??
    errors.find((error) => error instanceof StoreFault)
  )
}
