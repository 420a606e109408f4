import { journalLine } from '../ledger/journal_lines.js'
import {
  NEVER,
  type Entry,
  type Origin,
  type Payment,
  type Reading,
  type Rule,
} from '../stores/contract.js'
import { HOUR, floorTo } from '../windows/duration.js'
import {
  RETURNED,
  addCredits,
  creditsOf,
  dropDeadGrants,
  spendCredits,
  totalOf,
} from './credits.js'
import { dropLapsedHolds } from './holds.js'
import { METERS, type Meter } from './meters.js'
import { emptyCounter, emptyTally, type CounterState, type Records } from './state.js'

/** Past this many leases, a wait is given as the end of the last one. */
const MOST_HOLDS_WALKED = 100

const NOTHING_PAID: Payment[] = []

/** One counter during one operation. `lua/counter.lua` is the twin of this file. */
export class Counter {
  readonly state: CounterState
  readonly entry: Entry
  retryAt = 0
  moved = 0
  #paid = NOTHING_PAID
  #records: Records
  #rule: Rule
  #meter: Meter
  #now: number

  constructor(records: Records, entry: Entry, now: number) {
    const state = (records.get(entry.key, entry) as CounterState | undefined) ?? emptyCounter()
    this.state = state
    this.entry = entry
    this.#records = records
    this.#rule = entry.rule
    this.#meter = METERS[entry.rule.kind]
    this.#now = now

    if (state.holds) dropLapsedHolds(state, state.holds, now)
    if (state.grants) dropDeadGrants(state, state.grants, now)
    if (entry.group === undefined) return
    const { stem, group: name } = entry
    const group = records.get(stem + name, { stem, name }) as CounterState | undefined
    if (group && group.generation + group.resetAt > state.seen) {
      state.seen = group.generation + group.resetAt
      state.blockedUntil = 0
      this.#clear(group.resetAt)
    }
  }

  get #planUsage(): number {
    return this.#meter.usage(this.state.plan, this.#rule, this.#now)
  }

  get #covered(): number {
    return this.state.paid ? this.#meter.usage(this.state.paid, this.#rule, this.#now) : 0
  }

  fits(amount: number): boolean {
    if (this.state.blockedUntil > this.#now) return false
    const allowance = Math.max(0, this.#rule.ceiling - this.#planUsage)
    return amount === 0 || amount <= allowance - this.state.held + creditsOf(this.state)
  }

  overflows(amount: number): boolean {
    return amount > Number.MAX_SAFE_INTEGER - this.#planUsage - this.#covered - this.state.held
  }

  /** Notes when the amount will fit, and starts a block if the rule has one. */
  refuse(amount: number, writes: boolean): void {
    let { blockedUntil } = this.state
    if (this.#rule.blockFor > 0 && blockedUntil <= this.#now) {
      blockedUntil = this.#now + this.#rule.blockFor
      if (writes) {
        this.state.blockedUntil = blockedUntil
        this.save()
      }
    }
    this.retryAt = Math.max(blockedUntil, amount > 0 ? this.#fitsAt(amount) : 0, this.#now + 1)
  }

  /** Leases lapse and credits expire, so this tries each stretch between two such events. */
  #fitsAt(amount: number): number {
    const { holds = [], grants = [], plan } = this.state
    const used = this.#planUsage
    let { held } = this.state
    let credits = creditsOf(this.state)
    let from = this.#now

    for (let hold = 0, grant = 0; ;) {
      const last = hold >= MOST_HOLDS_WALKED
      const lapse = held > 0 ? holds[last ? holds.length - 1 : hold][0] : NEVER
      const until = Math.min(lapse, grants[grant]?.[2] ?? NEVER)
      const target = this.#rule.ceiling - held - amount + credits
      if (credits - held >= amount || used <= target) return from
      if (target >= 0) {
        const time = Math.max(from, this.#meter.fallsTo(plan, this.#rule, this.#now, target))
        if (time < until) return time
      }
      if (until === NEVER) return NEVER
      from = until
      if (until === lapse) held = last ? 0 : held - holds[hold++][2]
      else credits -= Math.max(0, grants[grant++][1])
    }
  }

  /** Spends the allowance, then credits, then grace. `at` is earlier than now after an outage. */
  charge(amount: number, at: number): void {
    const { state } = this
    const rule = this.#rule
    const now = this.#now
    const beforeReset = at < now && at < state.resetAt
    if (beforeReset || !this.#meter.counts(rule, now, at)) {
      return this.journal(at, amount, beforeReset && this.#forgives(at) ? amount : 0)
    }

    const excess = amount - Math.max(0, rule.limit - this.#planUsage)
    let covered = 0
    if (excess > 0 && state.grants) {
      this.#paid = spendCredits(state.grants, excess)
      covered = totalOf(this.#paid)
      if (covered > 0) this.#meter.add((state.paid ??= emptyTally()), rule, now, at, covered)
    }
    if (amount > covered) this.#meter.add(state.plan, rule, now, at, amount - covered)
    this.journal(at, amount, covered)
    this.save()
  }

  /** A generation of -1 is unknown: the charge was made while the store was away. */
  refund(amount: number, at: number, { used, generation, paid }: Origin): void {
    const { state } = this
    const rule = this.#rule
    const now = this.#now
    const wasReset = generation < 0 ? at < state.resetAt : generation !== state.generation
    const counts = !wasReset && this.#meter.counts(rule, now, at)
    let covered = totalOf(paid)

    if (counts && rule.kind === 'bucket') {
      // What has drained since is the tenant's again already.
      const left = used - Math.floor(((now - at) * rule.rate) / rule.step)
      this.#meter.add(state.plan, rule, now, at, 0 - Math.max(0, Math.min(amount, left)))
    } else if (counts) {
      const rest = amount + this.#meter.add(state.plan, rule, now, at, covered - amount)
      // A charge that was kept through an outage spent its credits after its caller had gone.
      const unowned = state.paid ? -this.#meter.add(state.paid, rule, now, at, -rest) - covered : 0
      if (unowned > 0) {
        const live = state.grants?.find((grant) => grant[1] >= 0)
        const idleAt = this.#meter.idleAt(state.plan, rule, now)
        addCredits(state, [live?.[0] ?? `${RETURNED}${idleAt}`, unowned, idleAt])
        covered += unowned
      }
    }
    for (const payment of paid) if (payment[2] > now) addCredits(state, payment)
    this.moved = -amount
    this.journal(at, -amount, wasReset && this.#forgives(at) ? -amount : 0 - covered)
    if (counts || covered > 0) this.save()
  }

  /** Whether the last reset fell in the period of a charge, so that the charge is no overage. */
  #forgives(at: number): boolean {
    const { resetAt } = this.state
    return at <= resetAt && (this.#rule.kind !== 'period' || resetAt < this.#rule.end)
  }

  lower(amount: number): void {
    this.moved = this.#meter.add(this.state.plan, this.#rule, this.#now, this.#now, -amount) || 0
    this.journal(this.#now, 0, 0)
    this.save()
  }

  set(value: number): void {
    const planUsage = this.#planUsage
    this.moved = value - planUsage - this.#covered
    this.#clear(this.#now)
    if (value > 0) this.#meter.add(this.state.plan, this.#rule, this.#now, this.#now, value)
    this.journal(this.#now, 0, planUsage - value)
    this.save()
  }

  #clear(at: number): void {
    this.state.plan = emptyTally()
    this.state.paid = undefined
    this.state.generation++
    this.state.resetAt = Math.max(this.state.resetAt, at)
  }

  /** `covered` is the part of the usage that does not count against the plan. */
  journal(at: number, amount: number, covered: number): void {
    const label = this.#rule.ledger
    if (!label) return
    this.#records.journal(journalLine(label, floorTo(at, HOUR), amount, covered, [this.entry.key]))
  }

  save(): void {
    const { state } = this
    const rule = this.#rule
    const idleAt = this.#meter.idleAt(state.plan, rule, this.#now)
    const blank = rule.kind === 'level' && state.generation === 0
    state.expiresAt = Math.min(
      NEVER,
      Math.max(
        blank ? idleAt : idleAt + rule.keep,
        state.paid ? this.#meter.idleAt(state.paid, rule, this.#now) + rule.keep : 0,
        state.blockedUntil,
        state.holds?.at(-1)?.[0] ?? 0,
        state.grants?.at(-1)?.[2] ?? 0
      )
    )
    const { entry } = this
    if (state.expiresAt > this.#now) this.#records.set(entry.key, state, entry)
    else this.#records.delete(entry.key, entry)
  }

  reading(): Reading {
    const { state } = this
    const covered = this.#covered
    return {
      used: this.#planUsage + covered,
      covered,
      held: state.held,
      credits: creditsOf(state),
      generation: state.generation,
      resetAt: this.#meter.resetAt(state.plan, this.#rule, this.#now),
      retryAt: this.retryAt,
      moved: this.moved,
      paid: this.#paid,
    }
  }
}
