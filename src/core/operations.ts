// What a store is asked and what it answers. All of it is plain data, so it can be queued or saved.
import type { TenantId } from './types.js'
import type { Schedule } from './windows/schedule.js'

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
  /** For `period` and `fixed`: how windows follow one another, and the current one. Otherwise 0. */
  schedule: Schedule | undefined
  start: number
  end: number
  /** The app's period has ended and its renewal is not known yet, so this window is an estimate. */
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
  /** With the ledger on, the JSON `Label` that this rule's journal records carry. */
  ledger?: string
  /** For `period`. `length` is that of an average period, by which idle ones are counted. */
  rollover?: { periods: number; max: number; length: number }
  /** Levels of what remains, highest first. */
  lowBalance?: number[]
}

/** Some of a grant's credits: those that are left, or those that paid for usage. */
export type Credits = [grant: string, amount: number, expiresAt: number, grantedAt: number]

/** One counter's part in an operation. */
export type Entry = {
  /** The counter's key is `namespace` + `name`. */
  namespace: string
  /** The tenant's part of the key, followed by `:` and the subject's if there is one. */
  name: string
  /** With `name`, the key of the quota's holds and credits, which all of its counters share. */
  balanceNamespace: string
  /** For a subject's counter, the name of the tenant's. A reset there zeroes this one too. */
  group: string | undefined
  shard: number
  /** Who is charged, for events and log lines. */
  tenantId: TenantId | null
  subject: string | undefined
  rule: Rule
  /** Units to add, or to take off when negative. */
  amount: number
  /** Units held under the operation's lease. */
  held: number
  /** The part of `amount` that the limit or credits had room for when it was reserved. */
  guaranteed?: number
  /** The part of `amount` that an enforcing call admitted in an outage, without the store. */
  unchecked?: number
  /** For the journal: a JSON object with the values that the call has. */
  dimensions?: string
  /** The pool that pays for what the counter's own allowance and credits do not. */
  draw?: Draw
  /** The key that says in which periods this subject is counted. `amount` is a number of calls. */
  distinct?: string
}

/** `cost` of the pool's units pay for `per`. The pool's entry has no amounts: the store finds them. */
export type Draw = { pool: Entry; cost: number; per: number }

/** In `limitsAt`: the app gave the usage's time, so its limits are those of a later one. */
export const BACKDATED = 0

/** For usage that is recorded some time after it was admitted. */
export type Timing = {
  /** When it happened, if that was earlier than now. */
  at?: number
  /** When the limits of its rules were looked up, if that was earlier still, or `BACKDATED`. */
  limitsAt?: number
  /** When its units were reserved. */
  reservedAt?: number
}

type Base<E> = {
  shard: number
  entries: E[]
  /** For each entry, a description of the change, which is journaled if it is applied. */
  audit?: string[]
  slot?: Slot
}

/**
 * Lets any process send a pending operation, and only the first apply it. The marker's text has a
 * digit for each slot that was used: the position of its verdict in `VERDICTS`. A later attempt is
 * skipped, with that digit as its text.
 */
export type Slot = { key: string; index: number }

export type Lease = { key: string; duration: number }

export type Idempotency = {
  key: string
  fingerprint: string
  /** Identifies the call that took the key. */
  owner: string
  /** A `Memo` as JSON. It is returned with every replay. */
  memo: string
  ttl: number
  /** Past this many replays the key is ignored. */
  freeReplays: number
}

/**
 * The first call with an idempotency key: its id, its entries and, if it took two steps on a
 * cluster, how the shared shard answered.
 */
export type Memo<Packed extends [quota: string, ...unknown[]] = [string]> = [
  owner: string,
  entries: Packed[],
  shared?: Pick<Outcome, 'at' | 'readings'>,
]

/** Adds to all of its counters or to none. */
export type ChargeOperation<E = Entry> = Base<E> &
  Timing & {
    type: 'charge'
    /** `force` never refuses, and `check` never writes. */
    enforcement: 'enforce' | 'force' | 'check'
    lease?: Lease
    idempotency?: Idempotency
    /** For a check: each reading's `paid` is the open grants, in the order of spending. */
    listsGrants?: boolean
  }

/** What a refund needs of the reading that its charge got. */
export type Origin = Pick<Reading, 'used' | 'generation' | 'paid'> & { pool?: Origin }

/** The generation in the origin of a charge that was admitted without the store. */
export const UNKNOWN_GENERATION = -1

/** Ends a lease or corrects a charge: a commit, a release or a refund. */
export type SettleOperation<E = Entry> = Base<E> &
  Timing & {
    type: 'settle'
    /** Skipped unless this lease is unsettled. Its holds are dropped. */
    lease?: string
    /** Goes ahead whatever has become of the lease. */
    unsettled?: boolean
    /**
     * Others can settle the lease too. Until then a settled lease leaves a marker, so one that is
     * missing was lost by the store: go ahead.
     */
    sharedUntil?: number
    /** Skipped if this marker exists. Otherwise it is written, and lasts `until` then. */
    once?: { key: string; until: number }
    /** An idempotency key to free, if `owner` still has it. */
    frees?: {
      key: string
      owner: string
      /** Skipped unless `owner` has the key. */
      required: boolean
      /** If the key has been replayed, another caller needs the charge: only uncount a replay. */
      unlessReplayed: boolean
    }
    /** For a refund, what each entry's reading said when it was charged. */
    origins?: Origin[]
    /**
     * The batch of the charge that this compensates. A store that loses writes may lose that batch
     * and then be told to cancel it, which leaves nothing to undo.
     */
    undoes?: { producer: string; sequence: number }
  }

/**
 * `set` corrects each counter's usage to its amount, `reset` zeroes it and lifts its block, and
 * `refresh` only records its limit and period.
 */
export type AdjustOperation<E = Entry> = Base<E> & { type: 'set' | 'reset' | 'refresh' }

/** Moves the end of a lease. One that has lapsed is skipped or, with `revive`, held again if it fits. */
export type ExtendOperation<E = Entry> = Base<E> & { type: 'extend'; lease: Lease; revive: boolean }

/** Adds or withdraws credits. `key` remembers that the id was granted, with `memo` as its text. */
export type CreditOperation<E = Entry> = Base<E> & {
  type: 'grant' | 'revoke'
  key: string
  id: string
  expiresAt: number
  memo?: string
  coversOverage?: boolean
}

/** Reads a plain record, or replaces it if its version is `expect` (empty if it is missing). */
export type RecordOperation<E = Entry> = Base<E> & {
  type: 'record'
  key: string
  write?: { expect: string; version: string; text: string; ttl: number }
}

export type Operation<E = Entry> =
  | ChargeOperation<E>
  | SettleOperation<E>
  | AdjustOperation<E>
  | ExtendOperation<E>
  | CreditOperation<E>
  | RecordOperation<E>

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
  /** When the usage next goes down by itself, or 0. */
  resetAt: number
  /** 0 if the entry fits. Otherwise when it will, or `NEVER`. */
  retryAt: number
  /**
   * What a `set`, a negative amount or a credit operation really changed. For a pool, the price.
   * For a hold that draws on one, the units that the two had room for.
   */
  moved: number
  paid: Credits[]
  /** A bit for each of the rule's low-balance levels that this charge has reached. */
  low?: number
  pool?: Reading
}

/**
 * Only `applied` changed any usage. `again` asks the client to send the operation once more, with
 * its windows computed for the outcome's time. With a `text`, the store only needed more keys.
 * `damaged` has the key whose value could not be read as its `text`.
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
  'damaged',
] as const

export type Outcome = {
  verdict: (typeof VERDICTS)[number]
  /** The store's time; for a replay, that of the first outcome. */
  at: number
  /** One per entry, unless the operation ended before it reached its counters. */
  readings: Reading[]
  /** A replay's memo, or a record's text. */
  text: string
}

/** Its verdict or, if its slot was taken, that of the attempt which took it. */
export function firstVerdict({ verdict, text }: Outcome): Outcome['verdict'] {
  return verdict === 'skipped' && text ? VERDICTS[Number(text)] : verdict
}
