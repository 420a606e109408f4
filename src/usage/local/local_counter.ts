import { ALGORITHMS } from '../../core/counters/algorithms.js'
import { applyOperation } from '../../core/counters/apply_operation.js'
import { Counter } from '../../core/counters/counter.js'
import { addCredits } from '../../core/counters/credits.js'
import { ruleAt } from '../../core/entries.js'
import { NEVER, UNKNOWN_GENERATION } from '../../core/operations.js'
import type { ChargeOperation, Entry, Lease, Origin } from '../../core/operations.js'
import type { Outcome, Reading, Rule } from '../../core/operations.js'
import { BALANCE, COUNTER, CounterRecords } from './counter_records.js'
import { UNKNOWN_BLOCK, type LastReading } from './last_reading.js'

/** The lease of all that this process held when the store stopped answering. */
const EARLIER_HOLDS = 'earlier'

/** After this many charges, a sliding log rounds their times down to as many steps. */
const MOST_LOGGED = 100

const ANY_AMOUNT = { limit: Infinity, ceiling: Infinity }

function entryFor(rule: Rule, amount: number, held: number = 0): Entry {
  const owner = { group: undefined, shard: 0, tenantId: null, subject: undefined }
  return { namespace: COUNTER, name: '', balanceNamespace: BALANCE, ...owner, rule, amount, held }
}

/**
 * One counter while the store is away. It starts from the least usage and the most credits that the
 * last reading allows, and goes on by the store's own rules, so the store never has more room.
 */
export class LocalCounter {
  /** The fraction of a unit that its pool has yet to be charged. */
  unpaid = 0

  #last: LastReading
  #records = new CounterRecords()
  /** Its time never goes back, though calls that waited for the store bring older times. */
  #now: number
  /** That of the latest call. */
  #rule: Rule
  #charges = 0

  constructor(last: LastReading) {
    const { rule, at, covered, credits, blockedUntil } = last
    this.#last = last
    this.#now = at
    this.#rule = rule

    const past = last.pastCharges()
    const unlimited = { ...rule, ...ANY_AMOUNT }
    for (const [time, amount] of past) {
      if (amount > 0) this.#charge('force', unlimited, amount, 0, time)
    }
    if (covered > 0 && past.length > 0) {
      const time = last.used > 0 ? past[0][0] : at
      this.#addCredits(rule, covered)
      this.#charge('force', { ...rule, limit: 0 }, covered, 0, time)
    }
    if (credits > 0) this.#addCredits(rule, credits)
    if (blockedUntil > at) {
      const blocking = { ...rule, ceiling: last.blockedCeiling, blockFor: blockedUntil - at }
      this.#charge('enforce', blocking, Infinity, 0, at)
    }
    this.syncEarlierHolds()
  }

  /** The reading has a `retryAt` if the entry does not fit. `enforce` may then start a block. */
  judge({ rule, amount, held }: Entry, enforcement: 'enforce' | 'check', now: number): Reading {
    now = this.#advance(rule, now)
    const { verdict, readings } = this.#charge('check', rule, amount, held, now)
    if (verdict === 'refused' && enforcement === 'enforce' && rule.blockFor > 0) {
      this.#charge('enforce', rule, amount, held, now)
    }
    if (now < this.#last.resetAt) readings[0].overage = this.#last.overage
    return readings[0]
  }

  count({ rule, amount }: Entry, now: number): void {
    this.#charges++
    this.#charge('force', rule, amount, 0, this.#advance(rule, now))
  }

  /** A commit may bring an older limit, and credits that have expired may pay for what it held. */
  commit(entry: Entry, now: number): void {
    const { rule, guaranteed } = entry
    if (guaranteed && this.#last.hadCredits) this.#addCredits(rule, guaranteed)
    this.count({ ...entry, rule: { ...rule, limit: Math.max(rule.limit, this.#rule.limit) } }, now)
  }

  addCredits(amount: number): void {
    if (amount > 0) this.#addCredits(this.#rule, amount)
  }

  hold(held: number, lease: Lease, now: number): void {
    this.#charge('force', this.#rule, 0, held, this.#advance(this.#rule, now), lease)
  }

  release(lease: string): void {
    const entries = [entryFor(this.#localRule(this.#rule, this.#now), 0)]
    applyOperation(this.#records, { type: 'settle', shard: 0, entries, lease }, this.#now)
    this.#records.delete(lease)
  }

  /** Holds what the last reading says that this process still holds from before the outage. */
  syncEarlierHolds(): void {
    const { held, heldUntil } = this.#last
    if (this.#records.get(EARLIER_HOLDS)) this.release(EARLIER_HOLDS)
    const duration = heldUntil - this.#now
    if (held > 0 && duration > 0) this.hold(held, { key: EARLIER_HOLDS, duration }, this.#now)
  }

  /** Frees at least the room that the store will, whichever of the counter's units these are. */
  refund(
    { rule, amount }: Entry,
    { used, generation, paid }: Origin,
    at: number,
    now: number
  ): void {
    const latest = this.#rule
    now = this.#advance({ ...latest, rate: rule.rate }, now)
    // The latest period may have taken over the usage of the charge's.
    if (rule.kind === 'period' && at >= latest.start) rule = latest
    // The store may give credits back in place of room in the window, and those last longer.
    if (this.#last.hadCredits || paid.length > 0) return this.#addCredits(rule, amount)
    if (!ALGORITHMS[rule.kind].counts(rule, now, at)) return

    const local = this.#localRule(rule, now)
    if (rule.kind === 'trailing' || rule.kind === 'weighted') {
      // The charge may be among those whose times are not known, so the newest units go instead.
      const [reading] = this.#charge('check', rule, 0, 0, now).readings
      const entries = [entryFor(local, Math.max(0, reading.used - amount))]
      applyOperation(this.#records, { type: 'set', shard: 0, entries }, now)
    } else {
      const entries = [entryFor(local, -amount)]
      // A charge that the store never read may have had any usage ahead of it in a bucket.
      const ahead = generation === UNKNOWN_GENERATION ? Infinity : used
      const origins = [{ used: ahead, generation: UNKNOWN_GENERATION, paid: [] }]
      applyOperation(this.#records, { type: 'settle', shard: 0, at, entries, origins }, now)
    }
  }

  #advance(rule: Rule, now: number): number {
    // The store would apply a new rate from the bucket's last write, which may be long ago.
    if (rule.rate !== this.#rule.rate) this.#records.delete(COUNTER)
    this.#rule = rule
    return (this.#now = Math.max(this.#now, now))
  }

  #charge(
    enforcement: ChargeOperation['enforcement'],
    rule: Rule,
    amount: number,
    held: number,
    now: number,
    lease?: Lease
  ): Outcome {
    const entries = [entryFor(this.#localRule(rule, now), amount, held)]
    const operation: ChargeOperation = { type: 'charge', enforcement, shard: 0, entries, lease }
    return applyOperation(this.#records, operation, now)
  }

  #addCredits(rule: Rule, amount: number): void {
    const entry = entryFor(this.#localRule(rule, this.#now), 0)
    new Counter(this.#records, entry, this.#now, { type: 'grant' }).editBalance((balance) =>
      addCredits(balance, ['local', amount, NEVER, 0])
    )
  }

  #localRule(rule: Rule, now: number): Rule {
    const local = { ...ruleAt(rule, now), billed: false, guessed: false, ledger: undefined }
    local.rollover = local.lowBalance = undefined
    // Only the store knows whether a period with another start takes over the usage.
    if (local.kind === 'period') local.kind = 'fixed'
    // A block that started here could outlast the one that the store has.
    if (this.#last.blockedUntil === UNKNOWN_BLOCK) local.blockFor = 0
    if (local.kind === 'trailing' && this.#charges > MOST_LOGGED) {
      local.step = Math.max(local.step, Math.floor(local.life / MOST_LOGGED))
    }
    return local
  }
}
