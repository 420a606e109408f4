import { levelLine } from '../journal_records.js'
import {
  NEVER,
  type Credits,
  type Entry,
  type Operation,
  type Reading,
  type Rule,
  type Timing,
} from '../operations.js'
import { DAY, HOUR, floorTo } from '../windows/duration.js'
import { ALGORITHMS, amountSince, type Algorithm } from './algorithms.js'
import { SETTLING_TIME, dropDeadGrants, isOpen, openCredits, sumCredits } from './credits.js'
import { dropLapsedHolds } from './holds.js'
import { findPeriod, keptUntil, livePeriods, newPeriod } from './periods.js'
import type { Due } from './pools.js'
import { followGroupReset } from './resets.js'
import { fitsAt } from './retry_time.js'
import { rollOnFrom, rolledGrants, rolledLeft, spentLater } from './rollover.js'
import {
  emptyBalance,
  emptyCounter,
  within,
  type Balance,
  type CounterState,
  type Namespace,
  type Period,
  type Records,
} from './state.js'

const NOTHING_PAID: Credits[] = []
const NO_BALANCE: Balance = Object.freeze(emptyBalance())

/** One counter and its balance during one operation. `lua/counter.lua` is the twin of this file. */
export class Counter {
  readonly records: Records
  readonly entry: Entry
  readonly rule: Rule
  readonly algorithm: Algorithm
  readonly state: CounterState
  /** Changed through `editBalance`. */
  balance = NO_BALANCE
  /** The period of `at`, if the counter has it. */
  period: Period | undefined

  /** The store's time. */
  readonly now: number
  /** From `Timing`. `at` is never after `now`, and the other two are never after `at`. */
  readonly at: number
  readonly reservedAt: number
  readonly limitsAt: number
  /** False if the rule's limit and window may have been replaced since they were looked up. */
  readonly isPresent: boolean
  /** The time at which the tallies are read. */
  readonly clock: number

  /** The entry's, except where the store works them out: for a distinct subject, and with a pool. */
  amount: number
  held: number
  isCounted = false
  /** Its pool, the units that it needs from that, and what it has to have room for besides. */
  pool: Counter | undefined = undefined
  drawn = 0
  priced = 0
  due: Due | undefined = undefined

  low = 0
  retryAt = 0
  moved = 0
  paid = NOTHING_PAID
  #counters: Namespace

  constructor(
    records: Records,
    entry: Entry,
    now: number,
    timing: Timing & Pick<Operation, 'type'>
  ) {
    const { rule, name, group } = entry
    const counters = (this.#counters = within(records, entry.namespace))
    const state = (counters.get(name) as CounterState | undefined) ?? emptyCounter()
    this.records = records
    this.entry = entry
    this.rule = rule
    this.algorithm = ALGORITHMS[rule.kind]
    this.state = state
    this.amount = entry.amount
    this.held = entry.held

    this.now = this.clock = now
    this.at = Math.min(now, timing.at ?? now)
    this.reservedAt = Math.min(this.at, timing.reservedAt ?? now)
    this.limitsAt = Math.min(this.at, timing.limitsAt ?? now)
    this.isPresent = timing.at === undefined && timing.limitsAt === undefined
    if (this.at < now && rule.billed && entry.amount > 0) {
      // Late usage is judged by the rolling day as it was then, unless there is newer usage.
      const newest = Math.max(state.plan.buckets.at(-2) ?? 0, state.paid?.buckets.at(-2) ?? 0)
      this.clock = Math.min(now, Math.max(this.at, newest))
    }

    const balance = within(records, entry.balanceNamespace).get(name) as Balance
    if (balance) {
      this.balance = balance
      dropLapsedHolds(balance, now)
      dropDeadGrants(balance, now)
    }
    if (state.periods) {
      state.periods = livePeriods(state.periods, rule, now)
      this.period = findPeriod(
        state.periods,
        rule,
        this.at,
        this.limitsAt,
        timing.type === 'refresh'
      )
    }
    if (group !== undefined)
      followGroupReset(state, counters.get(group) as CounterState | undefined)
  }

  /** The usage that counts against the limit. */
  get planUsage(): number {
    if (this.rule.kind === 'period') return (this.period?.used ?? 0) - this.paidUsage
    return this.algorithm.usage(this.state.plan, this.rule, this.clock)
  }

  /** The usage that credits paid for. */
  get paidUsage(): number {
    const { period } = this
    if (this.rule.kind === 'period')
      return period ? sumCredits(period.payments) + period.rolledUsed : 0
    return this.state.paid ? this.algorithm.usage(this.state.paid, this.rule, this.clock) : 0
  }

  /** The period, or how it would start. Rolled-over allowance is there before its first charge. */
  get #periodOrNew(): Period | undefined {
    const { period, rule, state, at } = this
    return period ?? (rule.rollover && newPeriod(state, rule, at, at))
  }

  get rolledLeft(): number {
    const period = this.#periodOrNew
    if (!period?.rolled.length) return 0
    return Math.max(0, rolledLeft(period) - spentLater(period, this.state.periods!, this.rule))
  }

  get credits(): number {
    return openCredits(this.balance, this.now) + this.rolledLeft
  }

  get openGrants(): Credits[] {
    const period = this.#periodOrNew
    const grants = this.balance.grants.filter((grant) => isOpen(grant, this.now))
    return [...(period ? rolledGrants(period, this.rule) : []), ...structuredClone(grants)]
  }

  /** What a limit and the credits leave, after the holds. */
  room(limit: number): number {
    return Math.max(0, Math.max(0, limit - this.planUsage) - this.balance.held + this.credits)
  }

  /** How much of the period's overage fits under the rule's limit. */
  get forgivable(): number {
    const { period, rule } = this
    if (!period || period.overage === 0) return 0
    // In a rolling day only a higher limit forgives overage, not room freed by usage growing old.
    if (rule.kind !== 'period' && Math.min(rule.limit, NEVER) <= period.limit) return 0
    return Math.min(period.overage, this.includedRoom(rule.limit))
  }

  /**
   * What a limit leaves after the usage that is not billed as this period's overage. A rolling day
   * refuses by 25 hourly buckets, so that it never admits too much. It bills by the newest 24.
   */
  includedRoom(limit: number): number {
    const { rule, state, clock, period } = this
    const since = floorTo(clock, HOUR) + HOUR - DAY
    const used = rule.kind === 'period' ? this.planUsage : amountSince(state.plan, since)
    return Math.max(0, limit - used + (period?.overage ?? 0))
  }

  get #blockedUntil(): number {
    const { blockedUntil, blockedCeiling } = this.state
    return Math.min(this.rule.ceiling, NEVER) > blockedCeiling ? 0 : blockedUntil
  }

  fits(amount: number): boolean {
    if (this.#blockedUntil > this.now) return false
    return amount <= this.room(this.rule.ceiling)
  }

  overflows(amount: number): boolean {
    return amount > Number.MAX_SAFE_INTEGER - this.planUsage - this.paidUsage - this.balance.held
  }

  /** Sets `retryAt`, and starts a block if the rule has one. From `sparedAt`, no room is needed. */
  refuse(amount: number, writes: boolean, sparedAt: number): void {
    let blockedUntil = this.#blockedUntil
    if (this.rule.blockFor > 0 && blockedUntil <= this.now) {
      blockedUntil = this.now + this.rule.blockFor
      if (writes) {
        this.state.blockedUntil = blockedUntil
        this.state.blockedCeiling = Math.min(this.rule.ceiling, NEVER)
        this.save()
      }
    }
    const time = amount > 0 ? Math.min(sparedAt, fitsAt(this, amount)) : 0
    this.retryAt = Math.max(blockedUntil, time, this.now + 1)
  }

  /** If the rule's window is a guess, the end of the stored period that it was matched with. */
  get storedEnd(): number | undefined {
    const { rule, period } = this
    return rule.guessed && period && period.end > this.now ? period.end : undefined
  }

  save(): void {
    const { state, rule, algorithm, now, entry } = this
    if (state.paid && algorithm.usage(state.paid, rule, this.clock) === 0) state.paid = undefined
    if (rule.kind === 'level' && rule.ledger) {
      this.records.journal(levelLine(rule.ledger, now, state.plan.used, entry.name))
    }
    const blank = rule.kind === 'level' && state.generation === 0
    let expiresAt = algorithm.idleAt(state.plan, rule, now) + (blank ? 0 : rule.keep)
    if (state.periods) {
      for (const period of state.periods) expiresAt = Math.max(expiresAt, keptUntil(period, rule))
    }
    if (rule.rollover && this.period) rollOnFrom(this.period, state.periods!, rule)
    // Idle periods roll over too, however long it is until the next charge.
    if (rule.rollover) expiresAt = NEVER
    state.expiresAt = Math.min(NEVER, Math.max(expiresAt, state.blockedUntil))
    if (state.expiresAt > now) this.#counters.set(entry.name, state)
    else this.#counters.delete(entry.name)
  }

  /** Changes the balance and saves it. */
  editBalance<T>(edit: (balance: Balance) => T): T {
    if (this.balance === NO_BALANCE) this.balance = emptyBalance()
    const { balance, records } = this
    const result = edit(balance)
    dropDeadGrants(balance, this.now)

    const lastGrant = balance.grants.at(-1)
    const creditsEnd = lastGrant ? Math.min(NEVER, lastGrant[2] + SETTLING_TIME) : 0
    balance.expiresAt = Math.max(balance.holds.at(-1)?.[0] ?? 0, creditsEnd)
    const { balanceNamespace, name } = this.entry
    const balances = within(records, balanceNamespace)
    if (balance.expiresAt > this.now) balances.set(name, balance)
    else balances.delete(name)
    return result
  }

  reading(): Reading {
    const { state, balance } = this
    const covered = this.paidUsage
    const reading: Reading = {
      used: this.planUsage + covered,
      covered,
      held: balance.held,
      credits: this.credits,
      overage: (this.period?.overage ?? 0) - this.forgivable,
      generation: state.generation,
      resets: state.resets,
      resetAt: this.storedEnd ?? this.algorithm.resetAt(state.plan, this.rule, this.now),
      retryAt: this.retryAt,
      moved: this.moved,
      paid: this.paid,
    }
    if (this.low > 0) reading.low = this.low
    if (this.pool) reading.pool = this.pool.reading()
    return reading
  }
}
