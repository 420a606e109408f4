import type { Credits, Reading } from '../operations.js'

/** Usage over time. Each algorithm uses the fields that it needs. */
export type Tally = {
  used: number
  /** Pairs of a time and an amount, flattened, oldest first. */
  buckets: number[]
  /** The last write to a refilling bucket, or the last charge to a sliding window. */
  at: number
  /** For a refilling bucket: the fraction of a unit refilled by `at`, and when usage reaches 0. */
  spare: number
  emptyAt: number
}

/**
 * Who has paid for the usage of a billing period or a long window. Other counters keep one for each
 * UTC day that has had overage, credits or late usage.
 */
export type Period = {
  /** Its original start, which stays the same when another period replaces this one. */
  id: number
  start: number
  end: number
  /** The other starts that callers know it by. */
  aliases: number[]
  /** The time of its first charge, or `NEVER`. */
  firstAt: number
  /** The last limit in force, with `NEVER` for none, and when that or the window last changed. */
  limit: number
  changedAt: number
  /** All of its usage since the last reset. For a day, only what came too late for the tally. */
  used: number
  overage: number
  /** In the order of spending. */
  payments: Credits[]
  /**
   * The last reset's time, the counter's generation after it, and the usage that resets cleared.
   */
  lastResetAt: number
  generation: number
  cleared: number
  clearedPayments: Credits[]
  /**
   * The allowance that rolled into it from each earlier period, oldest first, and how much of that
   * has paid for `used` and for `cleared`.
   */
  rolled: number[]
  rolledUsed: number
  rolledCleared: number
  /** What the pool has been paid in advance by rounding up, in units times cost. */
  prepaid: number
}

/** One counter type of one quota, for a tenant or a subject. */
export type CounterState = {
  expiresAt: number
  /** Usage that counts against the plan. The `period` kind has its usage in `periods` instead. */
  plan: Tally
  /** Usage that credits paid for. */
  paid?: Tally
  /** Oldest first. */
  periods?: Period[]
  generation: number
  resets: number
  lastResetAt: number
  /** Identifies the last reset of the tenant's counter that this subject's counter has applied. */
  seen: number
  /** A block applies only while the limit plus grace is no higher than when the block started. */
  blockedUntil: number
  blockedCeiling: number
  /** How many of its low-balance levels have been announced. */
  low: number
}

export type Hold = [lapsesAt: number, lease: string, amount: number]

/** A quota's holds and credits. They have a key of their own, and outlast any of its counters. */
export type Balance = {
  expiresAt: number
  held: number
  /** Soonest first. */
  holds: Hold[]
  /** Soonest expiry first. A revoked one stays, at -1, so that a refund cannot bring it back. */
  grants: Credits[]
}

/** What is stored for an idempotency key, a lease, a refund, a grant, a distinct subject or a plain record. */
export type Marker = {
  expiresAt: number
  /** When a lease lapses (0 if it is settled), or when an idempotent call was first answered. */
  time?: number
  /** An idempotent call's fingerprint, or a plain record's version. */
  tag?: string
  /** Identifies the call that took an idempotency key. */
  owner?: string
  text?: string
  replays?: number
  readings?: Reading[]
}

export type Stored = CounterState | Balance | Marker

export type Namespace = Pick<Records, 'get' | 'set' | 'delete'>

export function within(records: Records, namespace: string): Namespace {
  return (
    records.within?.(namespace) ?? {
      get: (name) => records.get(namespace + name),
      set: (name, value) => records.set(namespace + name, value),
      delete: (name) => records.delete(namespace + name),
    }
  )
}

/**
 * What `applyOperation` needs from a store. It may change a value in place, and then calls `set`.
 */
export interface Records {
  get(key: string): Stored | undefined
  set(key: string, value: Stored): void
  delete(key: string): void
  /**
   * The records whose keys start with this namespace, by the rest of their key. It saves the memory
   * store from joining and hashing each key, which took a third of its time.
   */
  within?(namespace: string): Namespace
  journal(line: string): void
}

export function emptyTally(): Tally {
  return { used: 0, buckets: [], at: 0, spare: 0, emptyAt: 0 }
}

export function emptyCounter(): CounterState {
  return {
    expiresAt: 0,
    plan: emptyTally(),
    generation: 0,
    resets: 0,
    lastResetAt: 0,
    seen: 0,
    blockedUntil: 0,
    blockedCeiling: 0,
    low: 0,
  }
}

export function emptyBalance(): Balance {
  return { expiresAt: 0, held: 0, holds: [], grants: [] }
}
