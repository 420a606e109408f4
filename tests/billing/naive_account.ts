// One quota of the naive pricing model. It keeps every unit, and shares no product code.
import { Bill, isGrant, type Grant, type Payer } from '../stores/naive_bill.js'

export type Terms = {
  /** Of a period, in ms. The first one starts at time 0. */
  length: number
  grace?: number
  rollover?: { periods: number; max?: number }
  /** How many units a price is for. */
  per?: number
}

/** A drawn unit's payer. A refund frees it as it frees a grant's unit. */
type Price = Grant & { cost: number }

/** `covered` units had room when they were reserved, at `reservedAt`. */
export type Origin = { at: number; reservedAt: number; covered: number }

export const sum = (values: number[]) => values.reduce((a, b) => a + b, 0)

const isPrice = (payer: Payer): payer is Price => isGrant(payer) && 'cost' in payer

export class Period extends Bill {
  /** How many of the `included` units were paid by earlier periods. */
  rolled = 0
  /** The usage of each model. */
  parts = new Map<string | null, number>()
  /** For a distinct count, the user of each call that stands. */
  calls: string[] = []

  get planUsage() {
    return this.count('included') - this.rolled + this.count('overage')
  }

  get row() {
    const { included, credits, overage } = this.figures
    return { included: included - this.rolled, credits: credits + this.rolled, overage }
  }

  addPart(model: string | null, amount: number) {
    this.parts.set(model, (this.parts.get(model) ?? 0) + amount)
  }
}

/** Takes from the oldest first. */
function without(lots: number[], amount: number) {
  return lots.map((lot, nth) => lot - Math.min(lot, Math.max(0, amount - sum(lots.slice(0, nth)))))
}

export class Account {
  periods = new Map<number, Period>()
  grants: Grant[] = []
  holds = new Set<{ amount: number; until: number }>()
  #prices = new Map<number, Price>()

  constructor(
    readonly terms: Terms,
    readonly limit: () => number
  ) {}

  #index(time: number) {
    return Math.floor(time / this.terms.length)
  }

  find(time: number) {
    return this.periods.get(this.#index(time))
  }

  open(time: number, changedAt = time) {
    const [index, { length }] = [this.#index(time), this.terms]
    const window = { start: index * length, end: (index + 1) * length }
    if (!this.periods.has(index))
      this.periods.set(index, new Period(window, this.limit(), changedAt))
    return this.periods.get(index)!
  }

  /** What is left of each earlier period's allowance, replayed from the first period on. */
  #lotsAtStart(time: number) {
    const { periods, max = Infinity } = this.terms.rollover ?? { periods: 0 }
    let [lots, limit] = [[] as number[], 0]
    if (periods === 0) return lots
    for (let index = Math.min(...this.periods.keys()); index < this.#index(time); index++) {
      const period = this.periods.get(index)
      limit = period?.limit ?? limit
      const unused = Math.max(0, limit - (period?.row.included ?? 0))
      lots = [...without(lots, period?.rolled ?? 0), unused].slice(-periods)
      lots = without(lots, sum(lots) - max)
    }
    return lots
  }

  rolledLots(time: number) {
    return without(this.#lotsAtStart(time), this.find(time)?.rolled ?? 0)
  }

  /** What late usage can have: the lots of its period that no later one has spent. */
  #unspent(time: number) {
    const spent = [...this.periods].map(([index, { window, rolled }]) => {
      const since = index - this.#index(time)
      return since > 0 ? Math.min(rolled, sum(this.#lotsAtStart(window.start).slice(0, -since))) : 0
    })
    return sum(this.rolledLots(time)) - sum(spent)
  }

  /** What is left of each kind of credit, in the order of spending. */
  credits(now: number) {
    const open = this.grants.filter(({ expiresAt }) => expiresAt > now)
    return [...this.rolledLots(now), ...open.map(({ left }) => left)].filter(Boolean)
  }

  held(now: number) {
    return sum([...this.holds].map(({ amount, until }) => (until > now ? amount : 0)))
  }

  room(now: number, grace = 0) {
    const allowance = this.limit() + Math.floor(this.limit() * grace)
    const left = Math.max(0, allowance - (this.find(now)?.planUsage ?? 0))
    return Math.max(0, left + sum(this.credits(now)) - this.held(now))
  }

  #fitting(period: Period) {
    return Math.min(period.row.overage, Math.max(0, this.limit() - period.row.included))
  }

  status(now: number) {
    const period = this.find(now)
    return {
      limit: this.limit(),
      used: period?.units.length ?? 0,
      held: this.held(now),
      credits: sum(this.credits(now)),
      remaining: this.room(now),
      overage: period ? period.row.overage - this.#fitting(period) : 0,
    }
  }

  /** A write tells the running period the present limit. Late usage tells only a new, higher one. */
  learn(at: number, now = at) {
    const period = this.find(at)
    if (!period || period !== this.find(now)) return
    if (at < now && (this.limit() <= period.limit || at <= period.changedAt)) return
    if (this.limit() !== period.limit) period.changedAt = at
    period.forgive(this.#fitting(period))
    period.limit = this.limit()
  }

  /** All that the period has drawn, rounded up once. */
  price(time: number, more = 0) {
    const costs = this.find(time)?.units.map((payer) => (isPrice(payer) ? payer.cost : 0)) ?? []
    return Math.ceil((sum(costs) + more) / this.terms.per!)
  }

  /** Decides who pays, a unit at a time. With a `cost`, a pool pays what would be overage. */
  add(amount: number, now: number, { at, reservedAt, covered }: Origin, cost?: number) {
    const period = this.open(at, at < now ? 0 : now)
    this.learn(at, now)
    const limit = period === this.find(now) ? Math.max(period.limit, this.limit()) : period.limit
    const isShared = cost !== undefined && at === now && this.held(now) > 0
    const own = isShared ? this.room(now) : Infinity

    const rolled = this.#unspent(at)

    const payerOf = (nth: number): Payer => {
      if (nth < own) {
        if (nth < rolled) return (period.rolled++, 'included')
        if (period.planUsage < limit) return 'included'
        const since = nth < covered ? reservedAt : at
        const grant = this.grants.find(
          (one) => one.left > 0 && one.grantedAt <= at && one.expiresAt > since
        )
        if (grant) return (grant.left--, grant)
      }
      if (cost === undefined) return nth < covered ? 'included' : 'overage'
      if (!this.#prices.has(cost))
        this.#prices.set(cost, { cost, left: 0, expiresAt: 0, grantedAt: 0 })
      return this.#prices.get(cost)!
    }
    const payers: Payer[] = []
    while (payers.length < amount) {
      payers.push(payerOf(payers.length))
      period.add(payers.slice(-1))
    }
    return { payers, drawn: payers.filter(isPrice).length }
  }

  /** Rolled-over allowance was spent first, so it comes back last. */
  takeOff(amount: number, at: number, own: Payer[] = []) {
    const period = this.open(at)
    period.takeOff(amount, { own })
    period.rolled = Math.min(period.rolled, period.count('included'))
  }

  grant(amount: number, now: number, expiresAt: number, coversOverage: boolean) {
    const grant = { left: amount, expiresAt, grantedAt: now }
    this.grants = [...this.grants, grant].sort((a, b) => a.expiresAt - b.expiresAt)
    this.learn(now)
    const period = this.find(now)
    while (coversOverage && grant.left > 0 && period?.count('overage')) {
      period.takeOff(1)
      period.add([(grant.left--, grant)])
    }
  }
}
