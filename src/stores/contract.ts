import type { Operation, Outcome } from '../core/operations.js'

export type Batch = {
  /** A producer sends one batch at a time, each with a higher `sequence`, as in Kafka. */
  producer: string
  sequence: number
  partition: number
  /** Replaces the store's clock. */
  now: number | undefined
  operations: Operation[]
}

export type BatchResult = { now: number; outcomes: Outcome[] }

/**
 * A part of the journal that is being written to the ledger. `seal` returns the same one until it
 * is dropped.
 */
export type Segment = {
  id: string
  sequence: number
  /** Its lines, a page at a time. They may end early if another process drops the segment. */
  pages: Iterable<string> | AsyncIterable<string>
  /** No other segment has anything that was journaled before this call to `seal`. */
  isLast: boolean
}

/** A key's stored value, from which it can be restored. `null` means that it was deleted. */
export type Backup = { key: string; value: string | null; expiresAt: number }

/** What a store that has lost its data reads from the ledger, to rebuild it. */
export interface BackupSource {
  /** The highest segment sequence recorded from this source. */
  sequence(source: string): Promise<number>
  backups(shards: number[]): AsyncIterable<Backup[]>
}

export interface Journal {
  /** Set by the ledger before the first batch. */
  backupSource?: BackupSource
  /** Names a partition's series of segments in the ledger. */
  source(partition: number): string
  /** `recorded` is the highest sequence that the ledger has from this source. */
  seal(partition: number, recorded: number): Promise<Segment | null>
  drop(partition: number, segment: Segment): Promise<void>
  /** Replaces unsealed lines with fewer lines that have the same totals. */
  compact?(partition: number, shrink: (text: string) => string): Promise<void>
  backup?(partition: number, keys: string[]): Promise<Backup[]>
}

export interface QuotaStore {
  /** The name in events and errors, and the key under `resilience`. */
  readonly dependency: string
  /** The most operations in one batch. */
  readonly batchSize: number
  /** The most batches in flight from one queue. */
  readonly producers: number
  /** How many queues a partition's shards are spread over. 1 unless set. */
  readonly queues?: number
  /** Required if the ledger is on. */
  readonly journal?: Journal

  /** Shards of one partition can share an operation and a batch. By default, all of them can. */
  partitionOf?(shard: number): number

  /**
   * Applies the operations in order, each atomically. A batch that was applied before is answered
   * with its first result. A rejection counts as an outage unless it is a `StoreFault`.
   */
  apply(batch: Batch): Promise<BatchResult>

  /**
   * Returns the batch's result if it ran, and otherwise makes sure that it never will. This is also
   * the probe during an outage, so it must reject rather than hang if the server does not answer.
   */
  cancel(batch: Batch): Promise<BatchResult | null>

  /** Lets an in-process store answer synchronously, without a batch. */
  applyNow?(operation: Operation, now: number): Outcome

  /** Problems with the server's set-up, in words for an operator. */
  diagnose?(): Promise<string[]>

  close(): Promise<void>
}
