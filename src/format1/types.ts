import {
  emptyTally,
  type Hold,
  type Marker,
  type Stored,
  type Tally,
} from '../core/counters/state.js'
import type { Rule } from '../core/operations.js'
import type { StoredTotal } from '../ledger/timeline.js'
import type { Row } from '../stores/sql/session.js'

/** A counter as release 0.1 stored it, with its holds and credits inside. */
export type OldCounter = {
  expiresAt: number
  plan: Tally
  paid?: Tally
  generation: number
  resetAt: number
  seen: number
  blockedUntil: number
  holds?: Hold[]
  grants?: [id: string, left: number, expiresAt: number][]
}

export const BLANK_COUNTER: OldCounter = {
  expiresAt: 0,
  plan: emptyTally(),
  generation: 0,
  resetAt: 0,
  seen: 0,
  blockedUntil: 0,
}

/** A value of `undefined` is one that format 2 has no use for. */
export type OldRecord = { key: string; value: OldCounter | Marker | undefined }

/** `kind` is set for a counter. */
export type NewRecord = { key: string; value: Stored; kind?: Rule['kind'] }

/** What the ledger knows of some tenants, by tenant and quota. */
export type Recent = {
  /**
   * The totals that a refund or late usage can still reach. Only these record limits and overage.
   */
  totals: Map<string, StoredTotal[]>
  /** The grants and revocations among `quota_changes`. */
  grants: Map<string, Row[]>
}

export type Progress = {
  /** When the conversion ended, or 0. */
  convertedAt: number
  /** Until when an id of format 1 could still be settled. 0 if the store never had that format. */
  idsUntil: number
}

/** One atomic step of a conversion. It is skipped if the conversion has ended. */
export type Step = {
  remove: string[]
  write: NewRecord[]
  /** Leaves a key that exists already as it is. */
  keepsExisting: boolean
  idsUntil: number
  now: number
}

/** Journal lines of format 1. The ledger records each id only once. */
export type OldSegment = { id: string; pages: AsyncIterable<string>; drop(): Promise<unknown> }

/** The highest segment sequence that the ledger has from a source. */
export type Recorded = (source: string) => Promise<number>

/** What a store does for the conversion. Any number of processes may call it at once. */
export interface Format1Store {
  progress(partition: number): Promise<Progress>
  /** A string for each producer of a 0.1 process, which changes with each of its batches. */
  producers(partition: number, progress: Progress): Promise<string[]>
  segments(partition: number, recorded: Recorded): AsyncIterable<OldSegment>
  records(partition: number): AsyncIterable<OldRecord[]>
  apply(partition: number, step: Step): Promise<void>
  /** `recorded` is left out when the ledger is off. */
  finish(partition: number, progress: Progress, recorded?: Recorded): Promise<void>
}
