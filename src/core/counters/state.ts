import type { Credits, Reading } from '../operations.js'

/** Usage over time. Each meter uses the fields that it needs. */
export type Tally = {
  used: number
  /** Oldest first: a time and its amount, then the next. */
  buckets: number[]
  /** The last write to a refilling bucket, or the last charge to a sliding window. */
  at: number
  /** A refilling bucket's part of a unit that had refilled by then, and when it is empty. */
  spare: number
  emptyAt: number
}

/**
 * Who has paid for the usage of a billing period or a long window. Other counters keep one for each
 * UTC day that has had overage, credits or late usage.
 */
export type Period = {
  /** The start that it was opened with. It stays when another period takes this one over. */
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
  /** The last reset: its time, the counter's generation after it, and all that resets have cleared. */
  lastResetAt: number
  generation: number
  cleared: number
  clearedPayments: Credits[]
}

/** One way of counting one quota, for a tenant or a subject. */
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
  /** The last reset of its group that this counter has followed. */
  seen: number
  /** A block holds for callers whose limit plus grace is no higher than the one that started it. */
  blockedUntil: number
  blockedCeiling: number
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

/** The memory of an idempotency key, a lease, a refund, a grant or a note. */
export type Marker = {
  expiresAt: number
  /** When a lease lapses, or when an idempotent call was first answered. */
  time?: number
  /** An idempotent call's fingerprint, or a note's version. */
  tag?: string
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

/** What the rules need from a store. Values may be changed in place, and are then `set`. */
export interface Records {
  get(key: string): Stored | undefined
  set(key: string, value: Stored): void
  delete(key: string): void
  /**
   * Optional. The records whose keys start with this namespace, by the rest of their key. It spares
   * a store in memory from joining and hashing each key, which is a third of its time.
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
  }
}

export function emptyBalance(): Balance {
  return { expiresAt: 0, held: 0, holds: [], grants: [] }
}
