import type { Format1Store } from '../format1/types.js'

/** A time that never comes. Unlike `Infinity`, it survives JSON. */
export const NEVER = Number.MAX_SAFE_INTEGER

/** How one counter counts right now. Times are epoch ms and lengths are ms. */
export type Rule = {
  quota: string
  /** `period` is a window of a day or more, or a billing period. `fixed` is a shorter one. */
  kind: 'period' | 'fixed' | 'trailing' | 'weighted' | 'bucket' | 'level'
  /** What the plan pays for. */
  limit: number
  /** The limit plus grace. */
  ceiling: number
  /** For `period` and `fixed`: the window, as the client computed it. Otherwise 0. */
  start: number
  end: number
  /** The window is a continuation of the one that the app gave, whose renewal is not known yet. */
  guessed: boolean
  /** Usage above the limit is overage on the tenant's bill. */
  billed: boolean
  /** The length of a time bucket, or the time in which `rate` units refill. */
  step: number
  /** How long a charge can count. */
  life: number
  rate: number
  blockFor: number
  /** How long the data outlives its last use. */
  keep: number
  /** When set, changes are journaled under this label. */
  ledger?: string
}

/** Some of a grant's credits: those that are left, or those that paid for usage. */
export type Credits = [grant: string, amount: number, expiresAt: number, grantedAt: number]

/** One counter's part in an operation. */
export type Entry = {
  /** `stem` + `name`. Telling keys apart by those two spares joining and hashing them. */
  key: string
  stem: string
  name: string
  /** With `name`, the key of the quota's holds and credits, which all of its counters share. */
  balanceStem: string
  /** The name, under the same stem, of a counter whose resets also zero this one: the tenant's. */
  group: string | undefined
  rule: Rule
  /** Units to add, or to take off when negative. */
  amount: number
  /** Units held under the operation's lease. */
  held: number
  /** Of `amount`: what the allowance or credits covered when it was reserved. Never overage. */
  covered?: number
  /** Of `amount`: what an enforcing call let through in an outage. Overage only within grace. */
  unchecked?: number
}

/** For usage that is recorded some time after it was admitted. */
export type Timing = {
  /** When it happened, if that was earlier than now. */
  at?: number
  /** When the limits of its rules were looked up, if that was earlier still. */
  limitsAt?: number
  /** When its units were reserved. */
  reservedAt?: number
}

type Base<E> = {
  shard: number
  entries: E[]
  /** For each entry, a description of the change, which is journaled if it is applied. */
  audit?: string[]
}

export type Lease = { key: string; duration: number }

export type Idempotency = {
  key: string
  fingerprint: string
  /** Identifies the call that took the key. */
  owner: string
  /** Returned with every replay. */
  memo: string
  ttl: number
  /** Past this many replays the key is ignored. */
  freeReplays: number
}

/** Adds to all of its counters or to none. */
export type ChargeOperation<E = Entry> = Base<E> &
  Timing & {
    type: 'charge'
    /** `force` never refuses, and `check` never writes. */
    mode: 'enforce' | 'force' | 'check'
    lease?: Lease
    idempotency?: Idempotency
  }

/** What a refund needs of the reading that its charge got. */
export type Origin = Pick<Reading, 'used' | 'generation' | 'paid'>

/** Ends a lease or corrects a charge: a commit, a release or a refund. */
export type SettleOperation<E = Entry> = Base<E> &
  Timing & {
    type: 'settle'
    /** Skipped unless this lease is unsettled. Its holds are dropped. */
    lease?: string
    /** Nobody else can have settled the lease, so if it is missing the store has lost it. */
    unsettled?: boolean
    /** Skipped if this key was used. It is remembered until then. */
    once?: { key: string; until: number }
    /** An idempotency key to free, if `owner` still has it. */
    frees?: {
      key: string
      owner: string
      /** Skipped unless `owner` has the key. */
      required: boolean
      /** A replay relies on the charge too: while there is one, only take that one off the count. */
      shared: boolean
    }
    /** For a refund, what each entry's reading said when it was charged. */
    origins?: Origin[]
  }

/**
 * `set` corrects each counter's usage to its amount, `reset` zeroes it and lifts its block, and
 * `refresh` only records its limit and period.
 */
export type AdjustOperation<E = Entry> = Base<E> & { type: 'set' | 'reset' | 'refresh' }

/** Moves the end of a lease. One that has lapsed is skipped or, with `revive`, held again if it fits. */
export type ExtendOperation<E = Entry> = Base<E> & { type: 'extend'; lease: Lease; revive: boolean }

/** Adds or withdraws credits. `key` remembers that the id was granted. */
export type CreditOperation<E = Entry> = Base<E> & {
  type: 'grant' | 'revoke'
  key: string
  id: string
  expiresAt: number
}

/** Reads a text, or replaces it if its version is `expect` (empty for "there is none"). */
export type NoteOperation<E = Entry> = Base<E> & {
  type: 'note'
  key: string
  write?: { expect: string; version: string; text: string; ttl: number }
}

export type Operation<E = Entry> =
  | ChargeOperation<E>
  | SettleOperation<E>
  | AdjustOperation<E>
  | ExtendOperation<E>
  | CreditOperation<E>
  | NoteOperation<E>

/** A counter as an operation left it. */
export type Reading = {
  used: number
  /** The part of `used` that credits paid for. */
  covered: number
  held: number
  credits: number
  /** Under a `billed` rule, the overage of the period or the UTC day. */
  overage: number
  /** Goes up whenever the usage is replaced, so that a refund can tell if its charge is gone. */
  generation: number
  /** How many of those times were resets. */
  resets: number
  /** When usage next falls by itself, or 0. */
  resetAt: number
  /** 0 if the entry fits. Otherwise when it will, or `NEVER`. */
  retryAt: number
  /** What a `set`, a negative amount or a credit operation really changed. */
  moved: number
  paid: Credits[]
}

/**
 * Only `applied` changed any usage. `again` asks the client to send the operation once more, with
 * its windows computed for the outcome's time.
 */
export const VERDICTS = [
  'applied',
  'refused',
  'skipped',
  'replayed',
  'conflict',
  'overflow',
  'full',
  'again',
] as const

export type Outcome = {
  verdict: (typeof VERDICTS)[number]
  /** The store's time; for a replay, that of the first outcome. */
  at: number
  /** One per entry, unless the operation ended before it reached its counters. */
  readings: Reading[]
  /** A replay's memo, or a note. */
  text: string
}

export type Batch = {
  /** A client sends one batch at a time on a lane, each with a higher `sequence`. */
  lane: string
  sequence: number
  partition: number
  /** Replaces the store's clock. */
  now: number | undefined
  operations: Operation[]
}

export type BatchResult = { now: number; outcomes: Outcome[] }

/** Journal lines on their way to the ledger. Until it is dropped, `seal` gives the same parcel. */
export type Parcel = {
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
export interface Archive {
  /** The highest parcel sequence recorded from this source. */
  sequence(source: string): Promise<number>
  backups(shards: number[]): AsyncIterable<Backup[]>
}

export interface Journal {
  /** Set by the ledger before the first batch. */
  archive?: Archive
  /** Names a partition's series of parcels in the ledger. */
  source(partition: number): string
  /** `recorded` is the highest sequence that the ledger has from this source. */
  seal(partition: number, recorded: number): Promise<Parcel | null>
  drop(partition: number, parcel: Parcel): Promise<void>
  /** Replaces waiting lines with fewer that say the same. */
  compact?(partition: number, shrink: (text: string) => string): Promise<void>
  backup?(partition: number, keys: string[]): Promise<Backup[]>
}

export interface QuotaStore {
  /** The name in events and errors, and the key under `resilience`. */
  readonly dependency: string
  /** Most calls in one batch, and most batches under way from one queue. */
  readonly batchSize: number
  readonly lanes: number
  /** A partition's queues, over which the shards are spread. Left out, there is one. */
  readonly queues?: number
  /** The ledger needs one. */
  readonly journal?: Journal
  /** Opens what release 0.1 stored, so that it can be converted. */
  format1?(): Promise<Format1Store>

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
