// In WAL mode, a write between another transaction's read and its write makes that transaction
// fail. So the package writes only while the app can have none open.
import { detached } from '../../core/detached.js'
import { withTimeout } from '../../core/timeout.js'
import type { AppPool, SqlConfig } from './pool.js'
import type { Session } from './session.js'

/** After this long in the queue of the app's pool, the caller tries again. */
const PATIENCE = 250

function lockedByApp(): Error {
  return new Error('The database is locked by a transaction of the app')
}

async function isInWalMode(session: Session): Promise<boolean> {
  return (await session.query('pragma journal_mode'))[0].journal_mode === 'wal'
}

/** The app's pool has one connection unless it is told otherwise, so this pauses its queries. */
async function holdingConnection<T>(pool: AppPool, write: () => Promise<T>): Promise<T> {
  const request = detached(() => pool.acquire())
  const release = (connection: unknown): boolean => detached(() => pool.release(connection))
  const connection = await withTimeout(request.promise, PATIENCE, 'The app').catch(() => {
    request.promise.then(release, () => {})
    request.abort()
    throw lockedByApp()
  })
  try {
    if (pool.numUsed() > 1) throw lockedByApp()
    return await write()
  } finally {
    release(connection)
  }
}

/** Rejects as a busy database does if it is the app's turn. */
export async function inTurnWithApp<T>(
  config: SqlConfig,
  session: Session,
  write: () => Promise<T>
): Promise<T> {
  const pool = await config.findAppPool?.()
  // With this driver, none of the app's code can run before the write ends.
  const isSynchronous = config.client === 'better-sqlite3'
  if (!pool || (isSynchronous && pool.numUsed() === 0) || !(await isInWalMode(session)))
    return write()
  if (isSynchronous) throw lockedByApp()
  return holdingConnection(pool, write)
}
