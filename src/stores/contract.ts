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

/** A part of the journal on its way to the ledger. `seal` gives the same one until it is dropped. */
export type Segment = {
  id: string
  sequence: number
  /** Its lines, some at a time. They may end early once another process has dropped it. */
  pages: Iterable<string> | AsyncIterable<string>
  /** It holds everything that was journaled before this call to `seal`. */
  isLast: boolean
}

/** A key's stored value, to restore it from. `null` means that it has none. */
export type Backup = { key: string; value: string | null; expiresAt: number }

/** What the ledger offers a store that can lose its data. */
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
  /** Replaces waiting lines with fewer that say the same. */
  compact?(partition: number, shrink: (text: string) => string): Promise<void>
  backup?(partition: number, keys: string[]): Promise<Backup[]>
}

export interface QuotaStore {
  /** The name in events and errors, and the key under `resilience`. */
  readonly dependency: string
  /** The most operations in one batch, and the most batches in flight from one queue. */
  readonly batchSize: number
  readonly producers: number
  /** A partition's queues, over which the shards are spread. Left out, there is one. */
  readonly queues?: number
  /** The ledger needs one. */
  readonly journal?: Journal

  /** Shards of one partition can share an operation and a batch. Left out, there is one. */
  partitionOf?(shard: number): number

  /**
   * Applies the operations in order, each atomically. A batch that was applied before is answered
   * with its first result. A rejection counts as an outage unless it is a `StoreFault`.
   */
  apply(batch: Batch): Promise<BatchResult>

  /**
   * Gives the batch's result if it ran. Otherwise makes sure that it never will. This is the probe
   * in an outage, so it must reject, not hang, while the server is silent.
   */
  cancel(batch: Batch): Promise<BatchResult | null>

  /** A store in this process can answer at once, with no batch. */
  applyNow?(operation: Operation, now: number): Outcome

  /** Problems with the server's set-up, in words for an operator. */
  diagnose?(): Promise<string[]>

  close(): Promise<void>
}
