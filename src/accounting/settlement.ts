import { METERS } from '../counters/meters.js'
import { LATE_COMMIT } from '../counters/operations.js'
import type { Engine } from '../engine.js'
import { invalidArgument, listOf } from '../errors.js'
import { refusalOf } from '../http/refusal.js'
import { REFUNDABLE_FOR } from '../plans/modes.js'
import { followedBy, type Debt } from '../resilience/debt.js'
import { Miss, type Answer } from '../resilience/miss.js'
import type { SettleOperation } from '../stores/contract.js'
import { digest, receiptKey } from '../stores/keys.js'
import { DAY } from '../windows/duration.js'
import { overflowError } from './admission.js'
import type { Want } from './call.js'
import { Charge, type Order } from './charge.js'
import { legsOf, type Leg } from './legs.js'
import { dependsOnLimit, presentLimits } from './present_limits.js'
import { Ruling } from './ruling.js'
import { UNSEEN, leaseKey, originOf, type Line, type Ticket } from './ticket.js'

type SettleOrder = SettleOperation<Charge>

/** `private`: the ticket never left the request that made it, so nobody else can settle it. */
type Reach = 'private' | 'public'

/** What only the process that made a reservation knows. */
type Committer = { tenant?: unknown; unsettled?: boolean }

function refundableUntil({ charge: { quota, rule }, at }: Line): number {
  const over = rule.end > 0 ? rule.end : at + Math.min(rule.life, 400 * DAY)
  const long = quota.mode === 'snapshot' || over - (rule.start || at) >= DAY
  return long ? over + REFUNDABLE_FOR : Math.max(over, at + DAY)
}

/** Only the tenant's leg knows whether a keyed charge is to be refunded, so the other waits for it. */
function debtsOf(operation: string, { key }: Ticket, orders: Order[]): Debt[] {
  const chained = operation === 'refund' && key
  return chained ? [followedBy(orders[0], 'applied', orders[1])] : orders
}

/** What follows a decision: refund, commit, release and extend. An outage only delays them. */
export class Settlement {
  #engine: Engine

  constructor(engine: Engine) {
    this.#engine = engine
  }

  async refund(ticket: Ticket, reach: Reach, actor?: string): Promise<boolean> {
    const { gateway } = this.#engine
    const { owner, nonce, key } = ticket
    let lines = ticket.lines.filter(({ charge }) => charge.amount > 0)
    const until = Math.max(...lines.map(refundableUntil))
    if (gateway.clock.now() >= until) return false

    if (reach === 'private' && !key) {
      lines = lines.filter(
        ({ charge, at, generation }) =>
          generation !== UNSEEN || !gateway.withdraw(charge.with(0, 0, at), charge.amount, at)
      )
    }
    const orders = this.#legs(ticket, lines).map(({ shard, items }): SettleOrder => {
      const at = items[0]?.at ?? ticket.lines[0].at
      const unseen = items.some(({ generation }) => generation === UNSEEN)
      const shared = reach === 'private'
      const entries = items.map(({ charge }) => charge.with(-charge.amount, 0, at))
      return {
        type: 'settle',
        shard,
        at,
        entries,
        origins: items.map((line) => originOf(line.charge, line)),
        // The extra day is for a refund that an outage holds up.
        once: shared ? undefined : { key: receiptKey(shard, 'once', nonce), until: until + DAY },
        frees:
          key && shard === owner.shard
            ? { key, owner: nonce, required: unseen, shared }
            : undefined,
        audit: actor === undefined ? undefined : this.#engine.audit('refund', entries, actor),
      }
    })
    const unseen = orders.find(({ origins }) => origins!.some((one) => one.generation === UNSEEN))
    if (unseen && reach === 'public' && !nonce.startsWith(gateway.id)) {
      const arrived = await this.#hasArrived(unseen)
      if (arrived instanceof Miss) this.#degraded('refund', ticket, arrived)
      if (arrived !== true) {
        for (const debt of debtsOf('refund', ticket, orders)) {
          void gateway.waitingRoom.add(debt, () => this.#hasArrived(debt as SettleOrder))
        }
        return true
      }
    }
    return this.#deliver('refund', ticket, orders)
  }

  /** `actual` replaces the amounts held. */
  async commit(
    ticket: Ticket,
    reach: Reach,
    actual: Want[],
    { tenant, unsettled }: Committer = {}
  ): Promise<boolean> {
    const names = ticket.lines.map(({ charge }) => charge.quota.name)
    const stray = actual.find(({ quota }) => !quota.optional && !names.includes(quota.name))
    if (stray) {
      throw invalidArgument(`The reservation holds ${listOf(names)}, not "${stray.quota.name}"`)
    }
    const costOf = ({ quota, held }: Charge): number => {
      if (quota.mode === 'concurrency') return 0
      return actual.find((want) => want.quota.name === quota.name)?.amount ?? held
    }

    // A request has asked for its plan already. It asks again only if the answer can cost the tenant.
    const judged = ticket.lines.filter(({ charge }) => dependsOnLimit(charge.quota))
    const loads =
      reach === 'public' ||
      judged.some(
        ({ charge, covered, used }) => costOf(charge) > Math.min(covered, charge.rule.limit - used)
      )
    const asks = loads || judged.some(({ charge }) => charge.quota.mode === 'billing-period')
    const present =
      judged.length > 0 && asks
        ? await presentLimits(this.#engine, ticket, tenant, loads)
        : undefined
    const now = this.#engine.gateway.clock.now()

    const entryOf = ({ charge, covered, generation }: Line): Charge => {
      const allowance = present?.allowances.get(charge) ?? charge.allowance
      // A hold cannot be ended in the balance of another kind of counter. There it lapses.
      const held =
        generation === UNSEEN || allowance.quota.way[0] !== charge.quota.way[0] ? 0 : charge.held
      const entry = new Charge(allowance, charge.owner, charge.subject, costOf(charge), held, now)
      entry.covered = Math.min(covered, entry.amount)
      entry.unchecked = generation === UNSEEN ? Math.min(charge.held, entry.amount) : 0
      return entry
    }

    const orders = this.#leasedLegs(ticket).map((leg): Order => {
      const entries = leg.items.map(entryOf)
      const reservedAt = leg.items[0].at
      const timing = { reservedAt, limitsAt: present?.confirmed ? undefined : reservedAt }
      const order = { ...this.#ending(ticket, leg, now), entries, ...timing }
      if (!order.lease && reach === 'private') {
        return { type: 'charge', mode: 'force', shard: leg.shard, entries, ...timing }
      }
      if (ticket.key) {
        // A job that is retried during an outage gets a second reservation for the same work.
        const until = leg.items[0].at + this.#engine.settings.idempotencyTtl
        const key = receiptKey(leg.shard, 'once', digest(ticket.key))
        if (now < until) order.once = { key, until }
      }
      // With a key, only that mark tells a lost lease from one that another attempt committed.
      order.unsettled = unsettled && (!ticket.key || !!order.once)
      return order
    })
    return this.#deliver('commit', ticket, orders)
  }

  async release(ticket: Ticket, reach: Reach): Promise<boolean> {
    const { key, nonce, owner } = ticket
    const now = this.#engine.gateway.clock.now()
    const orders = this.#leasedLegs(ticket)
      .map((leg) => this.#ending(ticket, leg, now))
      .filter((order) => order.lease || reach === 'public')
    if (!key || reach === 'private') return this.#deliver('release', ticket, orders)

    const frees = { key, owner: nonce, required: false, shared: false }
    if (orders[0]?.shard === owner.shard) orders[0].frees = frees
    else orders.push({ type: 'settle', shard: owner.shard, entries: [], frees })
    return this.#deliver('release', ticket, orders)
  }

  /** When the lease now ends, or nothing if it is over. `revive` throws if it no longer fits. */
  async extend(
    ticket: Ticket,
    duration: number,
    revive: boolean = false
  ): Promise<number | undefined> {
    const { gateway, observer } = this.#engine
    let now = gateway.clock.now()
    let miss: Miss | undefined
    for (const { shard, items } of this.#leasedLegs(ticket)) {
      if (items[0].generation === UNSEEN) continue
      const entries = items.map(({ charge }) => charge.with(0, charge.held, now))
      const lease = { key: leaseKey(shard, ticket.nonce), duration }
      const answer = await gateway.send({ type: 'extend', shard, entries, lease, revive }, now)

      if (answer.verdict === 'refused') {
        const ruling = new Ruling(
          this.#engine.tickets,
          ticket.owner,
          entries,
          answer.readings,
          answer.at
        )
        ruling.allowed = ruling.wrote = false
        throw refusalOf(ruling, this.#engine.settings)
      }
      if (answer.verdict === 'applied') now = answer.at
      else if (answer.verdict !== 'missed') return
      else if (entries.some(({ quota }) => quota.policy === 'fail-closed')) {
        throw observer.unavailable('extend', ticket.owner, answer)
      } else if ((miss = answer).waited) break
    }
    if (miss) observer.degraded('extend', ticket.owner, 'fail-open', miss)
    return now + duration
  }

  #legs({ owner, key }: Ticket, lines: Line[]): Leg<Line>[] {
    const legs = legsOf(this.#engine.gateway, owner, lines, ({ charge }) => charge)
    return legs.filter(({ items }) => items.length > 0 || (key && lines.length > 0))
  }

  /** The legs as they were admitted, since a lease is named after its leg's shard. */
  #leasedLegs(ticket: Ticket): Leg<Line>[] {
    const leased = ticket.lines.filter(({ charge }) => charge.amount === 0)
    return this.#legs(ticket, leased).filter(({ items }) => items.length > 0)
  }

  /** A reservation made without the store has no lease there, so its end leaves a mark instead. */
  #ending({ nonce }: Ticket, { shard, items }: Leg<Line>, now: number): SettleOrder {
    const entries = items.map(({ charge }) => charge.with(0, charge.held, now))
    if (items[0].generation !== UNSEEN) {
      return { type: 'settle', shard, entries, lease: leaseKey(shard, nonce) }
    }
    const once = {
      key: receiptKey(shard, 'once', nonce),
      until: now + LATE_COMMIT + REFUNDABLE_FOR,
    }
    return { type: 'settle', shard, entries, once }
  }

  /**
   * A charge that another process admitted in an outage may still be in its buffer. A refund that
   * came first would find nothing to give back.
   */
  async #hasArrived({ shard, at, entries, once, frees }: SettleOrder): Promise<boolean | Miss> {
    const { gateway } = this.#engine
    const now = gateway.clock.now()
    const counters = entries.map((charge) => charge.with(0, 0, now))
    // A check that brings the wrong fingerprint is a conflict if its key exists, and writes nothing.
    const look = (key: string): Answer | Promise<Answer> => {
      const idempotency = { key, fingerprint: 'none', owner: '', memo: '', ttl: 0, freeReplays: 0 }
      return gateway.send(
        { type: 'charge', mode: 'check', shard, entries: counters, idempotency },
        now
      )
    }
    const [mark, keyed] = await Promise.all([look(once!.key), frees && look(frees.key)])
    if (mark instanceof Miss) return mark
    if (mark.verdict === 'conflict') return true
    if (keyed) return keyed instanceof Miss ? keyed : keyed.verdict === 'conflict'
    return entries.every(
      ({ rule, amount }, index) =>
        mark.readings[index].used >= -amount || !METERS[rule.kind].counts(rule, now, at!)
    )
  }

  /** The first order settles the race with any other caller, and the rest follow its winner. */
  async #deliver(operation: string, ticket: Ticket, orders: Order[]): Promise<boolean> {
    const { gateway, observer } = this.#engine
    for (const [index, order] of orders.entries()) {
      const now = gateway.clock.now()
      const answer = await gateway.send(order, now)
      if (answer.verdict === 'missed') {
        // A second deadline is not waited for.
        const [debt, next] = debtsOf(operation, ticket, orders.slice(index))
        gateway.keep(debt, answer, now)
        if (next) gateway.keep(next, new Miss(answer.error), now)
        this.#degraded(operation, ticket, answer)
        break
      }
      if (answer.verdict === 'overflow') throw overflowError(order.entries)
      if (answer.verdict === 'applied') await observer.settled(order.entries, answer)
      else if (index === 0) return false
    }
    return true
  }

  #degraded(operation: string, { owner }: Ticket, miss: Miss): void {
    this.#engine.gateway.countKept()
    this.#engine.observer.degraded(operation, owner, 'fail-open', miss)
  }
}
