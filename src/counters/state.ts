import type { Entry, Reading } from '../stores/contract.js'

/** Usage over time. Each meter uses the fields that it needs. */
export type Tally = {
  used: number
  /** Oldest first: a time and its amount, then the next. */
  buckets: number[]
  /** A refilling bucket's last write, its part of a unit refilled by then, and when it is empty. */
  at: number
  spare: number
  emptyAt: number
}

export type Hold = [lapsesAt: number, lease: string, amount: number]

/** A revoked grant stays, with `left` at -1, so that a refund cannot bring it back. */
export type Grant = [id: string, left: number, expiresAt: number]

export type CounterState = {
  expiresAt: number
  /** Usage that counts against the plan. */
  plan: Tally
  /** Usage that credits paid for. */
  paid?: Tally
  generation: number
  resetAt: number
  /** The last reset of its group that this counter has followed. */
  seen: number
  blockedUntil: number
  held: number
  /** Soonest first. */
  holds?: Hold[]
  /** Soonest expiry first. */
  grants?: Grant[]
}

/** The memory of an idempotency key, a lease, a refund, a grant or a note. */
export type Receipt = {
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

export type Stored = CounterState | Receipt

/** A counter's key in two parts, which are cheaper to look up. A store may ignore them. */
export type KeyParts = Pick<Entry, 'stem' | 'name'>

/** What the rules need from a store. Values may be changed in place, and are then `set`. */
export interface Records {
  get(key: string, parts?: KeyParts): Stored | undefined
  set(key: string, value: Stored, parts?: KeyParts): void
  delete(key: string, parts?: KeyParts): void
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
    resetAt: 0,
    seen: 0,
    blockedUntil: 0,
    held: 0,
  }
}
