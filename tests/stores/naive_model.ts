// A model that keeps every unit and works everything out from them. It shares no product code.
import { Bill, isGrant, type Grant, type Payer, type Window } from './naive_bill.js'

const MINUTE = 60_000
const HOUR = 60 * MINUTE
const DAY = 24 * HOUR

export const QUOTAS = {
  rolling: { grace: 0.5 },
  fixed: { mode: 'fixed-window', window: 'minute' },
  billing: { mode: 'billing-period' },
  sliding: { mode: 'sliding-window', window: 'minute' },
  log: { mode: 'sliding-log', window: 'minute' },
  token: { mode: 'token-bucket', window: 'minute' },
  leaky: { mode: 'leaky-bucket', window: 'minute' },
  seats: { mode: 'snapshot' },
  jobs: { mode: 'concurrency' },
  login: { mode: 'sliding-log', window: 'minute', per: 'user', blockFor: 90_000 },
} as const

export type Name = keyof typeof QUOTAS
export const ANCHOR = Date.parse('2031-01-01T05:00:00Z')
export const LIMITS = { small: 6, large: 14 }
export const RATES = { small: 7, large: 11 }

export type Hold = { amount: number; until: number }
export type Balance = { holds: Set<Hold>; grants: Map<string, Grant> }

/** What a caller brings: its plan and, for a billing period, its subscription. */
export type Terms = { plan: keyof typeof LIMITS; cycle?: { anchor: number; days: number } }

/** How a charge came about, if it was no plain call. */
type Origin = { at?: number; reservedAt?: number; covered?: number; unchecked?: boolean }
type Event = { at: number; amount: number; rate: number }

const sum = (values: Iterable<number>) => [...values].reduce((a, b) => a + b, 0)
const index = (time: number, length: number, origin = 0) => Math.floor((time - origin) / length)

function windowAt(time: number, { anchor, days } = { anchor: 0, days: 1 }): Window {
  const start = anchor + index(time, days * DAY, anchor) * days * DAY
  return { start, end: start + days * DAY }
}

export class Meter {
  bills: Bill[] = []
  /** A bucket's or a level's changes. */
  #events: Event[] = []
  /** In any other mode but the billing period, the time of each unit that counts. */
  #plan: number[] = []
  #paid: number[] = []
  #lastCharge = -Infinity
  #resets = 0
  #resetAt = -1
  #block = { until: 0, limit: 0 }

  constructor(
    readonly name: Name,
    readonly terms: () => Terms,
    readonly balance: Balance = { holds: new Set(), grants: new Map() }
  ) {}

  get limit() {
    return LIMITS[this.terms().plan]
  }

  get grace() {
    return this.name === 'rolling' ? this.limit / 2 : 0
  }

  get refills() {
    return this.name === 'token' || this.name === 'leaky'
  }

  get isBilled() {
    return this.name === 'rolling' || this.name === 'billing'
  }

  get #hasWindow() {
    return !this.refills && this.name !== 'seats' && this.name !== 'jobs'
  }

  #windowAt(time: number) {
    const { cycle = { anchor: ANCHOR, days: 7 } } = this.terms()
    return windowAt(time, this.name === 'billing' ? cycle : undefined)
  }

  /** A period that is new, and starts no later than the running one's first charge, is that one. */
  #billAt(time: number, insists = false) {
    const { start } = this.#windowAt(time)
    const matching = this.bills.filter(({ starts }) => starts.has(start))
    const known = matching.findLast(({ starts }) => [...starts][0] <= time) ?? matching.at(-1)
    const running = this.bills.findLast(({ window }) => window.start <= time)
    if (!running || time >= running.window.end) return known
    if (known) return insists || known.window.end <= time ? running : known
    return start <= running.firstAt ? running : undefined
  }

  #openBill(time: number, insists = false) {
    let bill = this.#billAt(time, insists)
    if (!bill) {
      bill = new Bill(this.#windowAt(time), this.limit, time)
      this.bills.splice(this.bills.findLastIndex(({ window }) => window.start <= time) + 1, 0, bill)
      if (this.#resetAt >= bill.window.start && this.#resetAt < bill.window.end)
        bill.resetAt = this.#resetAt
    }
    return bill
  }

  #counts(at: number, now: number) {
    if (this.name === 'rolling') return index(now, HOUR) - index(at, HOUR) <= 24
    if (this.name === 'fixed') return index(now, MINUTE) === index(at, MINUTE)
    return this.name === 'sliding' ? index(now, MINUTE) - index(at, MINUTE) <= 1 : now - at < MINUTE
  }

  #weigh(times: number[], now: number) {
    const counted = times.filter((at) => this.#counts(at, now))
    if (this.name !== 'sliding') return counted.length
    if (now - this.#lastCharge >= MINUTE) return 0
    const before = counted.filter((at) => index(at, MINUTE) < index(now, MINUTE)).length
    return counted.length - before + Math.ceil((before * (MINUTE - (now % MINUTE))) / MINUTE)
  }

  /** Debt in 60,000ths of a unit. It drains at the present rate, or is gone if the last would do it. */
  #debt(now: number) {
    let [debt, last] = [0, { at: 0, rate: 0 }]
    for (const event of [...this.#events, { at: now, amount: 0, rate: RATES[this.terms().plan] }]) {
      const elapsed = event.at - last.at
      debt = elapsed * last.rate >= debt ? 0 : Math.max(0, debt - elapsed * event.rate)
      debt = Math.max(0, debt + event.amount * MINUTE)
      last = event
    }
    return Math.ceil(debt / MINUTE)
  }

  planUsage(now: number) {
    if (this.refills) return this.#debt(now)
    if (this.name === 'billing')
      return this.#billAt(now)?.units.filter((one) => !isGrant(one)).length ?? 0
    if (this.#hasWindow) return this.#weigh(this.#plan, now)
    return this.#events.reduce((level, { amount }) => Math.max(0, level + amount), 0)
  }

  #paidUsage(now: number) {
    if (this.name !== 'billing') return this.#weigh(this.#paid, now)
    return this.#billAt(now)?.units.filter(isGrant).length ?? 0
  }

  /** The overage that fits under the limit. In a rolling day, only a raised limit makes it fit. */
  #fitting(bill: Bill, now: number) {
    if (this.name === 'rolling' && this.limit <= bill.limit) return 0
    const overage = bill.count('overage')
    return Math.min(overage, Math.max(0, this.limit - this.#billedUsage(now) + overage))
  }

  /** A rolling day is billed by the clock hours that lie wholly within the last 24. */
  #billedUsage(now: number) {
    if (this.name !== 'rolling') return this.planUsage(now)
    return this.#plan.filter((at) => index(at, HOUR) * HOUR > now - DAY).length
  }

  status(now: number) {
    const plan = this.planUsage(now)
    const bill = this.#billAt(now)
    const held = sum([...this.balance.holds].map((hold) => (hold.until > now ? hold.amount : 0)))
    const grants = [...this.balance.grants.values()]
    const credits = sum(grants.map((one) => (one.revoked || one.expiresAt <= now ? 0 : one.left)))
    const overage = bill ? bill.count('overage') - this.#fitting(bill, now) : 0
    return {
      limit: this.limit,
      used: plan + this.#paidUsage(now),
      held,
      credits,
      remaining: Math.max(0, Math.max(0, this.limit - plan) + credits - held),
      overage: this.isBilled ? overage : Math.max(0, plan - this.limit),
    }
  }

  /** Until when a refusal now would leave it blocked. A higher limit lifts a block. */
  blockAfterRefusal(now: number) {
    return this.name === 'login' && this.#blockedUntil <= now ? now + 90_000 : this.#blockedUntil
  }

  get #blockedUntil() {
    return this.limit > this.#block.limit ? 0 : this.#block.until
  }

  refuse(now: number) {
    if (this.#blockedUntil <= now)
      this.#block = { until: this.blockAfterRefusal(now), limit: this.limit }
  }

  fits(
    amount: number,
    now: number,
    blockedUntil = this.#blockedUntil,
    held = this.status(now).held
  ) {
    const { credits } = this.status(now)
    const room = Math.max(0, this.limit + this.grace - this.planUsage(now)) + credits - held
    return now >= blockedUntil && (amount === 0 || amount <= room)
  }

  /** Any write tells the bill the caller's terms. Returns the limit that judges usage of that time. */
  learn(at: number, insists = false) {
    const bill = insists ? this.#openBill(at, true) : this.#billAt(at)
    if (!bill) return this.limit
    if (at < bill.changedAt) return Math.max(this.limit, bill.limit)

    const before = JSON.stringify([bill.window, bill.limit, bill.count('overage')])
    const window = this.#windowAt(at)
    if (insists || window.start === bill.window.start || !bill.starts.has(window.start))
      bill.window = window
    else if (at >= bill.window.end) bill.window.end = window.end
    bill.starts.add(window.start)
    bill.forgive(this.#fitting(bill, at))
    bill.limit = this.limit
    if (before !== JSON.stringify([bill.window, bill.limit, bill.count('overage')]))
      bill.changedAt = at
    return this.limit
  }

  /** Decides who pays, a unit at a time. */
  #payers(amount: number, limit: number, origin: Required<Origin>) {
    const { at, reservedAt, covered, unchecked } = origin
    const grants = [...this.balance.grants.values()].sort((a, b) => a.expiresAt - b.expiresAt)
    let used = this.planUsage(at)
    // A day is billed once for the most by which the trailing day went over.
    let unbilled = this.#billedUsage(at) - this.#billAt(at)!.count('overage')
    return Array.from({ length: amount }, (_, nth): Payer => {
      const since = nth < covered ? reservedAt : at
      const grant = grants.find(
        (one) => !one.revoked && one.left > 0 && one.grantedAt <= at && one.expiresAt > since
      )
      if (used >= limit && grant) return (grant.left--, grant)
      const isPromised = nth < covered || (unchecked && used >= limit + this.grace)
      const fits = used++ < limit || (this.name === 'rolling' && unbilled < limit)
      if (!fits && !isPromised && this.isBilled) return 'overage'
      unbilled++
      return 'included'
    })
  }

  add(amount: number, now: number, origin: Origin = {}) {
    const { at = now, reservedAt = at, covered = 0, unchecked = false } = origin
    const rate = RATES[this.terms().plan]
    const fillTime = Math.ceil((this.limit * MINUTE) / rate)
    const charge = {
      at,
      amount,
      rate,
      fillTime,
      resets: this.#resets,
      debt: 0,
      payers: [] as Payer[],
      bill: undefined as Bill | undefined,
      billResets: 0,
    }
    if (amount === 0) return charge
    if (!this.#hasWindow) {
      this.#events.push({ at, amount, rate })
      return { ...charge, debt: this.planUsage(now) }
    }

    const bill = this.#openBill(at)
    bill.firstAt = Math.min(bill.firstAt, at)
    if (at < bill.resetAt) {
      bill.cleared.push(...Array(amount).fill('included'))
      return charge
    }
    const payers = this.#payers(amount, this.learn(at), { at, reservedAt, covered, unchecked })
    bill.add(payers)
    if (this.name === 'sliding' && at - this.#lastCharge >= MINUTE) this.#plan = []
    this.#lastCharge = at
    for (const payer of payers) (isGrant(payer) ? this.#paid : this.#plan).push(at)
    return { ...charge, payers, bill, billResets: bill.resets }
  }

  /** Takes units from the charge's own time on and then, in a rolling day, from earlier in its day. */
  #take(times: number[], amount: number, at: number, now: number) {
    const step = { rolling: HOUR, fixed: MINUTE, sliding: MINUTE }[this.name as string] ?? 1
    const isOwn = (time: number) =>
      step === MINUTE ? index(time, step) === index(at, step) : index(time, step) >= index(at, step)
    const isOfDay = (time: number) => this.name === 'rolling' && time >= index(at, DAY) * DAY
    let taken = 0
    for (const matches of [isOwn, isOfDay]) {
      const found = times
        .filter((time) => matches(time) && this.#counts(time, now))
        .slice(0, amount - taken)
      for (const time of found) times.splice(times.indexOf(time), 1)
      taken += found.length
    }
    return taken
  }

  refund(charge: ReturnType<Meter['add']>, now: number) {
    const { at, amount, rate, bill, payers: own } = charge
    const stands = charge.resets === this.#resets
    if (!bill) {
      if (!stands || (this.refills && now - at >= charge.fillTime)) return
      const left = this.refills ? charge.debt - Math.floor(((now - at) * rate) / MINUTE) : Infinity
      return void this.#events.push({ at: now, amount: -Math.max(0, Math.min(amount, left)), rate })
    }

    const list = charge.billResets === bill.resets ? bill.units : bill.cleared
    if (this.name === 'billing') return void bill.takeOff(amount, { own, list })
    const counts = stands && this.#counts(at, now)
    const mostCredits = counts
      ? this.#paidUsage(now)
      : this.isBilled
        ? amount
        : own.filter(isGrant).length
    const freed = bill.takeOff(amount, { own, list, mostCredits })
    if (!counts) return void (bill.takenTwice += amount - freed.length)

    let taken = this.#take(this.#paid, freed.filter(isGrant).length, at, now)
    taken += this.#take(this.#plan, amount - taken, at, now)
    taken += this.#take(this.#paid, amount - taken, at, now)
    // What a correction has taken off the rolling day already is not taken off its bill again.
    const included = freed.filter((payer) => payer === 'included').length
    const room = Math.max(0, taken - (freed.length - included))
    list.push(...Array(Math.max(0, included - room)).fill('included'))
    bill.takenTwice += Math.max(0, room - included)
    if (this.#billAt(now) !== bill) this.#billAt(now)?.forgive(room)
  }

  set(value: number, now: number) {
    if (!this.#hasWindow) {
      this.#resets++
      this.#events = value ? [{ at: now, amount: value, rate: RATES[this.terms().plan] }] : []
      return
    }
    const difference = value - this.status(now).used
    if (difference > 0) return void this.add(difference, now)
    this.learn(now)
    if (this.name === 'billing') return void this.#billAt(now)?.takeOff(-difference)

    // The newest units go, and each comes off the bill of its own day.
    const isToday = (at: number) => this.name !== 'rolling' || index(at, DAY) === index(now, DAY)
    const today = Math.min(-difference, [...this.#plan, ...this.#paid].filter(isToday).length)
    for (const [day, amount] of [
      [now, today],
      [now - DAY, -difference - today],
    ]) {
      const freed = this.#billAt(day)?.takeOff(amount, { mostCredits: this.#paidUsage(now) }) ?? []
      const fromPlan = Math.min(this.planUsage(now), amount - freed.filter(isGrant).length)
      const target = this.planUsage(now) - fromPlan
      while (this.planUsage(now) > target) this.#plan.pop()
      this.#paid.length -= amount - fromPlan
    }
  }

  reset(now: number) {
    this.learn(now)
    this.#billAt(now)?.reset(now)
    ;[this.#events, this.#plan, this.#paid] = [[], [], []]
    this.#block.until = 0
    this.#resetAt = now
    this.#resets++
  }
}
