import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { moveToTime, timeOf, type Charge, type Order } from '../accounting/charge.js'
import { DependencyRecovered } from '../events.js'
import type { Reporter } from '../reporter.js'
import type { Outcome, QuotaStore } from '../stores/contract.js'
import { Channel, type Preparation } from './channel.js'
import { LOGGED_AT_ONCE, SEQUEL, UNDOES, logLost, shiftDebt, unitsOf, type Debt } from './debt.js'
import type { Answer, Miss } from './miss.js'
import { OutageBuffer } from './outage_buffer.js'
import type { StoreClock } from './store_clock.js'
import { WaitingRoom } from './waiting_room.js'

/** Over all partitions. */
const MOST_BYTES = 64 * 2 ** 20

/** How long a shutdown waits for a store that is away, and for calls that keep coming. */
const LAST_CHANCE = 3000
const LONGEST_SHUTDOWN = 15_000

/** The most summed charges that are spelled out at once, and that a new call waits behind. */
const PAGE = 20_000

const NOT_COUNTED: Outcome['verdict'][] = ['refused', 'conflict', 'again']

type Route = { channel: Channel; buffer: OutageBuffer }
type Outage = { since: number; replayed: number; amount: number; dropped: number }

/** Everything that goes to the store goes through here, which settles up after an outage. */
export class Gateway {
  /** Tells this process's decisions from those of others. */
  readonly id = randomBytes(12).toString('base64url')
  readonly store: QuotaStore
  readonly clock: StoreClock
  readonly waitingRoom = new WaitingRoom((debt) => this.owe(debt))
  /** Hears of usage that reached the store late. */
  onReplayed: (order: Order, outcome: Outcome) => void = () => {}

  wasUsed = false

  #timeout: number
  #reporter: Reporter
  #preparation: Preparation
  #routes = new Map<number, Route>()
  #outage: Outage | undefined
  #inDoubt = new Set<Debt>()
  #contact = { made: false }
  #closed = false

  constructor(
    store: QuotaStore,
    clock: StoreClock,
    timeout: number,
    reporter: Reporter,
    preparation: Preparation
  ) {
    this.#preparation = preparation
    this.store = store
    this.clock = clock
    this.#timeout = timeout
    this.#reporter = reporter
    clock.onFirstHeard = (skew) => {
      for (const { buffer } of this.#routes.values()) buffer.shift(skew)
      for (const debt of this.#inDoubt) shiftDebt(debt, skew)
    }
  }

  /** Calls and sums that wait for the store. */
  get buffered(): number {
    return this.#inDoubt.size + this.waitingRoom.size + this.#total(({ buffer }) => buffer.size)
  }

  get downSince(): number | undefined {
    return this.#outage?.since
  }

  partitionOf(shard: number): number {
    return this.store.partitionOf?.(shard) ?? 0
  }

  /** `now` is the time that the order's rules were made for. */
  send(order: Order, now: number, owed: boolean = false): Answer | Promise<Answer> {
    this.wasUsed = true
    if (!this.store.applyNow) return this.#route(order.shard).channel.send(order, owed)
    let outcome = this.store.applyNow(order, now)
    if (outcome.verdict === 'again') {
      moveToTime(order, now)
      outcome = this.store.applyNow(order, now)
    }
    return outcome
  }

  /** The caller went ahead, so the order must take effect once, whether or not it ran. */
  keep(order: Debt, miss: Miss, at: number): void {
    const { inDoubt } = miss
    const late = { ...order, at: timeOf(order) ?? at } as Debt
    if (late.type === 'charge' && late.mode === 'enforce') {
      late.entries = late.entries.map((charge) => charge.asUnchecked(late.at!))
      late.mode = 'force'
    }
    this.#afterDoubt(late, miss, (outcome) => {
      if (outcome && !NOT_COUNTED.includes(outcome.verdict)) return this.#landed(late, outcome)
      moveToTime(late, timeOf(late)!)
      this.owe(late, inDoubt)
    })
  }

  /** For `DependencyRecovered`: once for each call, however many orders it left. */
  countKept(): void {
    if (this.#outage) this.#outage.replayed++
  }

  /** The caller was turned away. `undo` gets the order's outcome, or `null` if it never ran. */
  cancel(order: Order, miss: Miss, undo: (outcome: Outcome | null) => Debt[]): void {
    const now = this.clock.now()
    const charged = order.type === 'charge' && order.mode !== 'check' ? order.entries : []
    const entries = charged.map((charge) => charge.with(-charge.amount, 0, now))
    this.#afterDoubt({ ...order, entries }, miss, (outcome) => {
      for (const debt of undo(outcome)) this.owe(debt, true)
    })
  }

  /** Sends it now or, if its partition is away, on recovery. */
  owe(debt: Debt, first: boolean = false): void {
    if (this.#closed) return this.#logLost([debt], 'the app shut down')
    const route = this.#route(debt.shard)
    if (first) route.buffer.addFirst(debt)
    else route.buffer.add(debt)

    if (!route.channel.isAway) void this.#replay(route, route.buffer.take())
    else if (this.#total(({ buffer }) => buffer.bytes) > MOST_BYTES) {
      const [{ buffer }] = [...this.#routes.values()].sort(
        (a, b) => b.buffer.bytes - a.buffer.bytes
      )
      const spilled = buffer.take(LOGGED_AT_ONCE)
      this.#outage!.dropped += unitsOf(spilled)
      this.#logLost(spilled, 'the outage buffer is full')
    }
  }

  /** Takes back a plain charge that never reached the store. */
  withdraw(charge: Charge, amount: number, at: number): boolean {
    return this.#route(charge.shard).buffer.withdraw(charge, amount, at)
  }

  /** Waits for what is under way, and logs what the store could not be given. */
  async close(): Promise<void> {
    const isBusy = ({ channel }: Route): boolean =>
      channel.failure ? this.buffered > 0 : channel.isBusy
    let away = 0
    for (let waited = 0; waited < LONGEST_SHUTDOWN && away < LAST_CHANCE; waited += 10) {
      await sleep(10)
      if (waited >= LAST_CHANCE / 2) this.waitingRoom.empty()
      if (this.waitingRoom.size === 0 && !this.#total(isBusy)) break
      if (this.#total(({ channel }) => !!channel.failure)) away += 10
    }

    this.discard()
    await sleep(0)
    this.waitingRoom.empty()
    this.#routes.forEach(({ buffer }) => this.#logLost(buffer.take(), 'the app shut down'))
    this.#logLost([...this.#inDoubt], 'the app shut down, and the store may or may not need this')
  }

  discard(): void {
    this.#closed = true
    this.#routes.forEach(({ channel }) => channel.close())
  }

  #total(measure: (route: Route) => number | boolean): number {
    let total = 0
    for (const route of this.#routes.values()) total += Number(measure(route))
    return total
  }

  #route(shard: number): Route {
    const partition = this.partitionOf(shard)
    return this.#routes.get(partition) ?? this.#addRoute(partition, shard)
  }

  #addRoute(partition: number, shard: number): Route {
    const channel = new Channel(partition, {
      store: this.store,
      shard,
      clock: this.clock,
      timeout: this.#timeout,
      contact: this.#contact,
      preparation: this.#preparation,
      onDown: (error) => this.#down(error),
      onUp: () => void this.#catchUp(route),
    })
    const route: Route = { channel, buffer: new OutageBuffer() }
    this.#routes.set(partition, route)
    if (this.#closed) channel.close()
    return route
  }

  #afterDoubt(debt: Debt, miss: Miss, listener: (outcome: Outcome | null) => void): void {
    if (miss.inDoubt) this.#inDoubt.add(debt)
    miss.whenKnown((outcome) => {
      this.#inDoubt.delete(debt)
      listener(outcome)
    })
  }

  #down(error: Error): void {
    if (this.#outage) return
    this.#outage = { since: Date.now(), replayed: 0, amount: 0, dropped: 0 }
    const { dependency } = this.store
    this.#reporter.logger.error({ err: error, dependency }, 'The quota store is unavailable')
  }

  async #catchUp(route: Route): Promise<void> {
    const { channel, buffer } = route
    for (let left = buffer.points; left > PAGE && !channel.failure; left -= PAGE) {
      channel.catchingUp = true
      await this.#replay(route, buffer.takeSums(PAGE))
    }
    channel.catchingUp = false
    if (!channel.failure) await this.#replay(route, buffer.take())
  }

  /** What is owed goes into the queue ahead of new calls, so those see it. */
  async #replay({ channel }: Route, debts: Debt[]): Promise<void> {
    channel.replays++
    const replays = debts.map(async (debt) => {
      try {
        const now = this.clock.now()
        const answer = await this.send(debt, now, true)
        if (answer.verdict === 'missed') this.keep(debt, answer, now)
        else this.#landed(debt, answer)
      } catch (error) {
        this.#logLost([debt], (error as Error).message)
      }
    })
    await Promise.all(replays)
    channel.replays--

    const outage = this.#outage
    if (!outage || this.#total((one) => one.channel.isAway || one.channel.replays)) return
    this.#outage = undefined
    const { since, ...counts } = outage
    const fields = { dependency: this.store.dependency, downFor: Date.now() - since, ...counts }
    this.#reporter.logger.info(fields, 'The quota store is back')
    this.#reporter.emit(DependencyRecovered, fields)
  }

  #landed(debt: Debt, outcome: Outcome): void {
    if (outcome.verdict === debt[SEQUEL]?.verdict) this.owe(debt[SEQUEL].debt)
    if (outcome.verdict === 'overflow') this.#logLost([debt], 'the counter cannot go that high')
    if (outcome.verdict !== 'applied' || debt[UNDOES]) return
    if (this.#outage) this.#outage.amount += unitsOf([debt])
    this.onReplayed(debt, outcome)
  }

  #logLost(debts: Debt[], reason: string): void {
    if (debts.length > 0) logLost(this.#reporter, debts, reason, this.clock.now())
  }
}
