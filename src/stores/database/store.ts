import { applyOperation } from '../../core/counters/apply_operation.js'
import { SETTLING_TIME } from '../../core/counters/credits.js'
import { keysOf } from '../../core/counters/keys_of.js'
import { detached } from '../../core/detached.js'
import { StoreFault } from '../../core/errors.js'
import { SHARD_TAGS } from '../../core/keys.js'
import { NEVER, type Operation, type Outcome } from '../../core/operations.js'
import { DAY, HOUR, SECOND } from '../../core/windows/duration.js'
import type { Batch, BatchResult, QuotaStore } from '../contract.js'
import { Database } from '../sql/database.js'
import { SQLITE } from '../sql/dialects.js'
import { addressOf, type SqlConfig } from '../sql/pool.js'
import { storeTablesV1 } from '../sql/schema.js'
import type { Session } from '../sql/session.js'
import { DatabaseJournal, lockOn } from './journal.js'
import { PRODUCER_PREFIX, packResult, unpackResult, type LastBatch } from './last_batch.js'
import { LoadedRecords } from './records.js'
import { encodeRow } from './row_content.js'
import { DatabaseScan } from './scan.js'

const PRUNE_EVERY = 5 * SECOND

/** A counting error must not be taken for an outage, which could let requests through. */
function orFault<T>(work: () => T): T {
  try {
    return work()
  } catch (error) {
    throw new StoreFault(`The rows in quota_records could not be processed: ${error}`, error)
  }
}

function applyUnlessDamaged(records: LoadedRecords, operation: Operation, now: number): Outcome {
  const { damaged } = records
  const text = damaged.size > 0 && keysOf(operation).find((key) => damaged.has(key))
  return text
    ? { verdict: 'damaged', at: now, readings: [], text }
    : applyOperation(records, operation, now)
}

/** Rounded up, so that most writes do not have to update the index on `expires_at`. */
function pruneTime(expiresAt: number, now: number): number {
  const step = expiresAt - now > DAY ? HOUR : SECOND
  return Math.min(NEVER, Math.ceil(expiresAt / step) * step)
}

/**
 * Applies a batch in one transaction. It locks shards rather than rows, which also covers rows that
 * do not exist yet, and always in the same order, so it cannot deadlock.
 */
export class DatabaseStore implements QuotaStore {
  readonly dependency = 'database'
  readonly builtIn = 'database'
  readonly batchSize = 512
  readonly producers = 1
  /** With two, Node prepares one queue's batch while the server runs the other's. */
  readonly queues: number
  readonly journal: DatabaseJournal
  readonly scan: DatabaseScan
  readonly identity: string

  readonly database: Database
  #now: () => number
  #timer: NodeJS.Timeout | undefined
  #pruning: Promise<void> | undefined

  /** `now` is the clock for pruning when batches carry their own time, as they do in tests. */
  constructor(config: SqlConfig, { timeout = 2000, now = Date.now } = {}) {
    this.database = new Database(config, storeTablesV1, timeout)
    this.identity = addressOf(config)
    this.#now = now
    this.queues = this.database.dialect === SQLITE ? 1 : 2
    this.journal = new DatabaseJournal(this.database)
    this.scan = new DatabaseScan(this.database)
  }

  async apply(batch: Batch): Promise<BatchResult> {
    const keys = new Set<string>()
    for (const operation of batch.operations) for (const key of keysOf(operation)) keys.add(key)
    const result = await this.#once(batch, [...keys], (records, now) => ({
      now,
      outcomes: batch.operations.map((operation) => applyUnlessDamaged(records, operation, now)),
    }))
    if (!result) throw new Error('The batch was cancelled')

    this.#timer ??= detached(() => this.#startPruning(batch.now !== undefined))
    return result
  }

  cancel(batch: Batch): Promise<BatchResult | null> {
    return this.#once(batch, [], () => null)
  }

  /** Deletes what had expired by `now`, or by the server's clock. */
  async prune(now?: number): Promise<void> {
    const database = this.database
    now ??= Number((await database.query(`select ${database.dialect.now} as at`))[0].at)
    await database.prune('quota_records', `expires_at <= ${Math.floor(now)}`, lockOn(SHARD_TAGS))
  }

  async close(): Promise<void> {
    clearInterval(this.#timer)
    await this.database.close()
  }

  #startPruning(hasOwnClock: boolean): NodeJS.Timeout {
    return setInterval(() => {
      this.#pruning ??= this.prune(hasOwnClock ? this.#now() : undefined)
        .catch(() => {})
        .finally(() => (this.#pruning = undefined))
    }, PRUNE_EVERY).unref()
  }

  #once(
    batch: Batch,
    keys: string[],
    decide: (records: LoadedRecords, now: number) => BatchResult | null
  ): Promise<BatchResult | null> {
    // A cancellation locks the first operation's shard too, so it cannot overlap with its batch.
    const firstTag = SHARD_TAGS[batch.operations[0].shard]
    const tags = new Set([firstTag, ...keys.map((key) => key.slice(0, firstTag.length))])
    const producerKey = PRODUCER_PREFIX + batch.producer
    const lock = lockOn(SHARD_TAGS.filter((tag) => tags.has(tag)))

    return this.database.transaction(lock, async (session) => {
      // The server's time is read with the lock's row, which is the only one with no content.
      const time = `case when content = '' then ${session.dialect.now} end`
      const rows = await session.queryIn<{ id: string; content: string; at: string | null }>(
        `select id, content, ${time} as at from quota_records where id`,
        [`${firstTag}lock`, producerKey, ...keys]
      )
      const now = batch.now ?? Number(rows.find(({ content }) => !content)!.at)
      const records = orFault(() => new LoadedRecords(rows))

      const last = records.get(producerKey) as LastBatch | undefined
      if (last && last.sequence >= batch.sequence) {
        return last.sequence === batch.sequence && last.result ? unpackResult(last.result) : null
      }
      const result = orFault(() => decide(records, now))
      const lastBatch: LastBatch = {
        expiresAt: now + SETTLING_TIME,
        sequence: batch.sequence,
        result: result && packResult(result),
      }
      records.set(producerKey, lastBatch)
      await this.#write(session, records, now)
      return result
    })
  }

  async #write(session: Session, { changes, lines }: LoadedRecords, now: number): Promise<void> {
    const rows = []
    const deleted = []
    for (const [id, value] of changes) {
      if (!value) deleted.push(id)
      else rows.push({ id, content: encodeRow(value), expires_at: pruneTime(value.expiresAt, now) })
    }
    await session.upsert('quota_records', ['id'], rows, ['content', 'expires_at'])
    await session.queryIn('delete from quota_records where id', deleted)
    if (lines.length > 0) await session.insert('quota_journal', [{ content: lines.join('\n') }])
  }
}
