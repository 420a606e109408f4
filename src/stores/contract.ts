import type { Operation, Outcome } from '../core/operations.js'

export type Batch = {
  /** A producer sends one batch at a time, each with a higher `sequence`, as in Kafka. */
  producer: string
  sequence: number
  partition: number
  /** Replaces the store's clock. */
  now: number | undefined
  operations: Operation[]
  /** Set by a store with `retention`: the producer's last batch that it still keeps, or 0. */
  previous?: number
}

export type BatchResult = { now: number; outcomes: Outcome[] }

/** Names a segment. A ledger that has none is at 0, with a blank id. */
export type Position = { id: string; sequence: number }

/**
 * A part of the journal that is being written to the ledger. `seal` returns the same one until it
 * is dropped.
 */
export type Segment = Position & {
  /** Its lines, a page at a time. They may end early if another process drops the segment. */
  pages: Iterable<string> | AsyncIterable<string>
  /** The keys that had changed, as they were when it was sealed. */
  backups?: AsyncIterable<Backup[]>
  /** No other segment has anything that was journaled before this call to `seal`. */
  isLast: boolean
}

/** Unsealed lines that can be replaced with fewer lines that have the same totals. */
export type LooseLines = {
  pages: Iterable<string> | AsyncIterable<string>
  /** `final` pages need never be compacted again. Does nothing if the lines have moved since. */
  replace(final: string[], rest: string[]): Promise<void>
}

/** A key's stored value, from which it can be restored. `null` means that it was deleted. */
export type Backup = { key: string; value: string | null; expiresAt: number }

/** What a store that has lost data reads from the ledger, to restore it. */
export interface BackupSource {
  /** The time that expiries follow. */
  now(): number
  /** The last segment recorded from this source. */
  position(source: string): Promise<Position>
  /** Records an empty segment, which refuses those from before a rebuild. Returns its sequence. */
  fence(source: string, id: string): Promise<number>
  backups(shards: number[]): AsyncIterable<Backup[]>
  find(keys: string[]): Promise<Backup[]>
}

export interface Journal {
  /** Set by the ledger before the first batch. */
  backupSource?: BackupSource
  /** Names a partition's series of segments in the ledger. */
  source(partition: number): string
  /** `recorded` is the last segment that the ledger has from this source. */
  seal(partition: number, recorded: Position): Promise<Segment | null>
  drop(partition: number, segment: Segment): Promise<void>
  /** Called while the ledger is unreachable. `null` if there is too little to be worth compacting. */
  loose?(partition: number): Promise<LooseLines | null>
}

/** What a store had lost, and has got back: keys from the ledger, or calls from this process. */
export type Restoration = {
  cause: 'empty' | 'stale' | 'evicted' | 'lost'
  keys: number
  calls: number
}

/**
 * The batches that a partition has acknowledged but could still lose. The store keeps them in this
 * process, and applies those that it finds lost again, before any other batch.
 */
export interface Retention {
  readonly bytes: number
  /** The store may lack some of them, as after a broken connection. */
  readonly isInDoubt: boolean
  /** Looks for lost batches now. */
  check(): Promise<void>
  /**
   * Call the result once all that is kept now has become safe. It lets go of that, unless the store
   * may have been without some of it meanwhile. Then it returns false.
   */
  checkpoint(): () => Promise<boolean>
  /** Lets go of the oldest, for room. */
  shrink(): void
  /** All of it, in parts that another process can adopt, in this order. */
  export(): Uint8Array[]
  adopt(part: Uint8Array): Promise<void>
}

/** Finds and deletes keys, outside any batch. */
export interface KeyScan {
  /**
   * A partition's keys that have `containing` in them, a page at a time. Each starts with its
   * shard's tag. A key may come twice, and may have expired.
   */
  keys(partition: number, containing?: string): AsyncIterable<string[]>
  /** Deletes keys of one partition, so that no backup brings them back. */
  delete(partition: number, keys: string[]): Promise<void>
  /** The keys of the leases that hold units in the balances among these keys, if it keeps those. */
  leases?(partition: number, keys: string[]): Promise<string[]>
  /** Rewrites the `text` of the outcomes that it keeps for resent batches. `edit` only shortens. */
  editReplies?(partition: number, edit: (text: string) => string): Promise<void>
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
  /** Required by `quotas.forget`. */
  readonly scan?: KeyScan
  /** Tells it from the app's other stores, such as that of its tests. No secret belongs in it. */
  readonly identity?: string
  /** True while it has one partition only because it has not asked the server yet. */
  readonly mayDivide?: boolean
  /** Set by the package on a store with `retention`, to log and announce it. */
  onRestored?: (restoration: Restoration) => void
  /** Set likewise. Call it with the memo of a lost charge that is not redone, as a retry took its key. */
  onSuperseded?: (memo: string) => void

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

  /** For a store that can lose writes that it has acknowledged. */
  retention?(partition: number): Retention

  /** Problems with the server's set-up, in words for an operator. */
  diagnose?(): Promise<string[]>

  /** What the server keeps the store from checking or doing. Only `quotas:doctor` shows these. */
  caveats?(): Promise<string[]>

  close(): Promise<void>
}
