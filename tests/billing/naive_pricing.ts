// The naive model of calls to quotas that share a pool. It shares no product code.
import type { Payer } from '../stores/naive_bill.js'
import { Account, sum, type Origin, type Terms } from './naive_account.js'

export const DAY = 86_400_000
export const PRICES: Record<string, number> = { small: 3, large: 14, free: 0, null: 7 }
export const IMAGE_PRICE = 3

export const TERMS = {
  pool: { length: 7 * DAY, grace: 0.5, rollover: { periods: 2, max: 45 } },
  tokens: { length: 7 * DAY, per: 10, rollover: { periods: 1 } },
  images: { length: DAY, per: 2 },
  users: { length: 7 * DAY },
} satisfies Record<string, Terms>

export type Name = keyof typeof TERMS
export const NAMES = Object.keys(TERMS) as Name[]

export type Call = { charges: Partial<Record<Name, number>>; model: string | null; user: string }
type Charge = Call & { at: number; payers: Partial<Record<Name, Payer[]>> }
type Reservation = Call & { at: number; covered: Call['charges']; release(): void }

const entriesOf = ({ charges }: Call) => Object.entries(charges) as [Name, number][]

function costOf(name: Name, { model }: Call) {
  if (name === 'tokens') return PRICES[`${model}`]
  if (name === 'images') return IMAGE_PRICE
}

export class Pricing {
  accounts: Record<Name, Account>

  constructor(limitOf: (name: Name) => number) {
    const all = NAMES.map((name) => [name, new Account(TERMS[name], () => limitOf(name))])
    this.accounts = Object.fromEntries(all)
  }

  #isCounted({ user }: Call, at: number) {
    return !!this.accounts.users.find(at)?.calls.includes(user)
  }

  /** What the call would take from each quota, if it were charged or held. */
  #needs(call: Call, now: number, isHold: boolean) {
    const needs = { pool: 0, tokens: 0, images: 0, users: 0 }
    for (const [name, amount] of entriesOf(call)) {
      const [account, cost] = [this.accounts[name], costOf(name, call)]
      if (name === 'users') needs.users = this.#isCounted(call, now) ? 0 : 1
      else if (cost === undefined) needs[name] += amount
      else {
        needs[name] = Math.min(amount, account.room(now))
        const value = (amount - needs[name]) * cost
        needs.pool += isHold
          ? Math.ceil(value / account.terms.per!)
          : account.price(now, value) - account.price(now)
      }
    }
    return needs
  }

  violated(call: Call, now: number, isHold = false) {
    const needs = this.#needs(call, now, isHold)
    return NAMES.filter((name) => {
      const account = this.accounts[name]
      return needs[name] > account.room(now, account.terms.grace)
    })
  }

  /** A call tells the present limit to each quota that it names, and to their pool. */
  learn(call: Call, at: number, now = at) {
    for (const [name] of entriesOf(call)) {
      this.accounts[name].learn(at, now)
      if (costOf(name, call) !== undefined) this.accounts.pool.learn(at, now)
    }
  }

  charge(call: Call, now: number, at = now, reservation?: Reservation): Charge {
    const payers: Charge['payers'] = {}
    const add = (name: Name, amount: number, covered = 0) => {
      if (amount === 0) return 0
      const origin: Origin = { at, reservedAt: reservation?.at ?? at, covered }
      const added = this.accounts[name].add(amount, now, origin, costOf(name, call))
      payers[name] = [...(payers[name] ?? []), ...added.payers]
      this.accounts[name].open(at).addPart(call.model, amount)
      return added.drawn
    }

    const due = { price: 0, covered: 0 }
    for (const [name, amount] of entriesOf(call)) {
      const [account, cost] = [this.accounts[name], costOf(name, call)]
      const covered = reservation?.covered[name] ?? 0
      if (name === 'users' && amount > 0) {
        if (!this.#isCounted(call, at)) add(name, 1, covered)
        account.open(at).calls.push(call.user)
      } else if (cost === undefined) add(name, amount, covered)
      else {
        // At a higher price, what the pool had room for buys fewer units.
        const was = costOf(name, reservation ?? call)!
        const safe = Math.min(amount, cost > was ? Math.floor((covered * was) / cost) : covered)
        const before = account.price(at)
        const unsafe = Math.min(add(name, amount, safe), amount - safe)
        const price = account.price(at) - before
        due.price += price
        due.covered += Math.max(0, price - Math.ceil((unsafe * cost) / account.terms.per!))
      }
    }
    add('pool', due.price, due.covered)
    return { ...call, at, payers }
  }

  refund(charge: Charge) {
    const { at, payers, model, user } = charge
    const takeOff = (name: Name, amount: number) => {
      if (amount === 0) return
      const period = this.accounts[name].open(at)
      const before = period.units.length
      this.accounts[name].takeOff(amount, at, payers[name])
      period.addPart(model, period.units.length - before)
    }
    const price = () => this.accounts.tokens.price(at) + this.accounts.images.price(at)

    const before = price()
    for (const [name, amount] of entriesOf(charge)) {
      if (name === 'users') {
        const { calls } = this.accounts.users.open(at)
        calls.splice(calls.indexOf(user), 1)
        if (!calls.includes(user)) takeOff(name, 1)
      } else takeOff(name, amount)
    }
    takeOff('pool', before - price())
  }

  reserve(call: Call, now: number, until: number): Reservation {
    const needs = this.#needs(call, now, true)
    const covered: Call['charges'] = {}
    let room = this.accounts.pool.room(now) - (call.charges.pool ?? 0)
    for (const [name, amount] of entriesOf(call)) {
      const [account, cost] = [this.accounts[name], costOf(name, call)]
      covered[name] = Math.min(amount, account.room(now))
      if (cost === undefined) continue
      const [drawn, per] = [amount - needs[name], account.terms.per!]
      covered[name] += cost ? Math.min(drawn, Math.floor((Math.max(0, room) * per) / cost)) : drawn
      room -= Math.ceil((drawn * cost) / per)
    }
    if (call.charges.users) covered.users = needs.users ? Math.min(1, covered.users!) : 1

    const holds = NAMES.map((name) => ({ name, amount: needs[name], until }))
    for (const hold of holds) this.accounts[hold.name].holds.add(hold)
    const release = () => holds.forEach((hold) => this.accounts[hold.name].holds.delete(hold))
    return { ...call, at: now, covered, release }
  }

  /** The periods that have usage, oldest first. */
  invoice(name: Name) {
    return [...this.accounts[name].periods.values()]
      .filter(({ row }) => sum(Object.values(row)) > 0)
      .sort((a, b) => a.window.start - b.window.start)
  }
}
