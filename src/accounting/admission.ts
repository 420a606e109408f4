import type { Engine } from '../engine.js'
import { IdempotencyConflictException, InvalidInputException } from '../exceptions.js'
import { followedBy, type Debt } from '../resilience/debt.js'
import { Miss, type Answer } from '../resilience/miss.js'
import type { Outcome } from '../stores/contract.js'
import type { AnyTenant, OutagePolicy } from '../types.js'
import { chargesFor, entitlementFor, type Call } from './call.js'
import { ChargeOrder, type Charge } from './charge.js'
import { Owner } from './owner.js'
import { idempotencyFor, idempotencyKeyOf, replayOf, type SharedPart } from './idempotency.js'
import { legsOf, mergeReadings, needsTwoLegs } from './legs.js'
import { reversalOf, undoLater, type Sent } from './reversal.js'
import { Ruling } from './ruling.js'
import { leaseKey } from './ticket.js'

const UNREAD: Ruling['readings'] = []

export function overflowError(charges: Charge[]): Error {
  const names = charges.map(({ quota }) => `"${quota.name}"`).join(' or ')
  const message = `The amount would take the usage of ${names} past ${Number.MAX_SAFE_INTEGER}`
  return new InvalidInputException(message, 'E_USAGE_OVERFLOW')
}

function policyOf(call: Call, charges: Charge[]): OutagePolicy {
  const strict = charges.some(({ quota }) => quota.policy === 'fail-closed')
  return call.policy ?? (strict ? 'fail-closed' : 'fail-open')
}

/** A hold is no usage. Its entry stays, since a replay needs a reading for each. */
function withoutHolds(order: ChargeOrder, at: number): ChargeOrder {
  const entries = order.entries.map((charge) => charge.with(charge.amount, 0, at))
  return { ...order, entries, lease: undefined }
}

/** Decides calls: `consume`, `track`, `attempt`, `check`, `reserve` and `free` are all this. */
export class Admission {
  #engine: Engine
  #nonces = 0

  constructor(engine: Engine) {
    this.#engine = engine
  }

  async decide(call: Call): Promise<Ruling> {
    const { plans, gateway, observer, tickets } = this.#engine
    const startedAt = observer.start()
    const owner = Owner.of(call.tenant)
    const plan = call.plan ?? plans.planNamed(await plans.askPlan(call.tenant as AnyTenant))
    let entitlement = entitlementFor(plans, plan, call)
    if (entitlement instanceof Promise) entitlement = await entitlement

    const now = gateway.clock.now()
    const charges = chargesFor(plans, entitlement, owner, call, now)
    let ruling = new Ruling(tickets, owner, charges, UNREAD, now)
    ruling.key = idempotencyKeyOf(call, owner)
    ruling.wrote = call.mode !== 'check'
    if (ruling.key || call.lease) ruling.nonce = this.#nonce()

    if (needsTwoLegs(gateway, owner, charges)) {
      ruling = await this.#decideAcross(call, ruling)
    } else if (charges.length > 0) {
      const order = this.#order(call, ruling, owner.shard, charges)
      let answer = gateway.send(order, now)
      if (answer instanceof Promise) answer = await answer

      if (answer.verdict === 'applied') {
        ruling.readings = answer.readings
        ruling.at = answer.at
      } else ruling = this.#conclude(call, ruling, [{ order, answer }])
    }

    const claims = observer.decided(call, ruling, startedAt)
    if (claims) await claims
    return ruling
  }

  #nonce(): string {
    return `${this.#engine.gateway.id}.${++this.#nonces}`
  }

  #order(
    call: Call,
    ruling: Ruling,
    shard: number,
    entries: Charge[],
    shared?: SharedPart
  ): ChargeOrder {
    const order = new ChargeOrder(call.mode, shard, entries)
    if (call.lease && entries.some((charge) => charge.amount === 0)) {
      order.lease = { key: leaseKey(shard, ruling.nonce!), duration: call.lease }
    }
    if (ruling.key && shard === ruling.owner.shard) {
      order.idempotency = idempotencyFor(call, ruling, this.#engine.settings.idempotencyTtl, shared)
    }
    return order
  }

  /**
   * Two slots of a cluster. The tenant's goes last: it has the idempotency key, which must not
   * promise a replay while the call can still be refused.
   */
  async #decideAcross(call: Call, ruling: Ruling): Promise<Ruling> {
    const { gateway } = this.#engine
    const [home, away] = legsOf(gateway, ruling.owner, ruling.charges, (charge) => charge)
    const order = this.#order(call, ruling, away.shard, away.items)
    const first: Sent = { order, answer: await gateway.send(order, ruling.at) }

    if (home.items.length === 0 && !ruling.key) return this.#conclude(call, ruling, [first])

    const { answer } = first
    const missed = answer.verdict === 'missed'
    const shared = missed
      ? { at: ruling.at, readings: [] }
      : { at: answer.at, readings: answer.readings }
    const second = this.#order(call, ruling, home.shard, home.items, shared)
    const passes = missed
      ? policyOf(call, ruling.charges) === 'fail-open'
      : answer.verdict === 'applied'
    if (!passes) second.mode = 'check'

    let reply: Answer
    try {
      // A second deadline is not waited for: the rest is kept or refused along with the first.
      const waited = missed && answer.waited
      reply = waited ? new Miss(answer.error) : await gateway.send(second, ruling.at)
    } catch (error) {
      undoLater(this.#engine, ruling, [first])
      throw error
    }
    if (reply.verdict !== 'applied' && reply.verdict !== 'missed') await this.#undo(first)
    return this.#conclude(call, ruling, [first, { order: second, answer: reply }])
  }

  #conclude(call: Call, ruling: Ruling, sent: Sent[]): Ruling {
    const answers = sent.map(({ answer }) => answer)
    const find = (verdict: Answer['verdict']): Answer | undefined =>
      answers.find((answer) => answer.verdict === verdict)
    const miss = find('missed') as Miss | undefined
    const replay = find('replayed') as Outcome | undefined

    const [home, shared] = answers
      .toReversed()
      .map((one) => (one instanceof Miss ? undefined : one))
    ruling.readings =
      sent.length === 1
        ? (home?.readings ?? [])
        : mergeReadings(ruling.charges, home?.readings ?? [], shared?.readings ?? [])
    if (sent.length > 1) ruling.sharedAt = shared?.at ?? ruling.at
    ruling.at = home?.at ?? ruling.at

    if (replay || find('conflict') || find('refused') || find('overflow')) {
      if (miss)
        undoLater(
          this.#engine,
          ruling,
          sent.filter(({ answer }) => answer !== replay)
        )
      if (replay) return replayOf(replay, ruling, this.#engine.plans)
      if (find('conflict')) throw new IdempotencyConflictException()
      if (!find('refused')) throw overflowError(ruling.charges)
      ruling.allowed = ruling.wrote = false
    } else if (miss) this.#degrade(call, ruling, sent, miss)
    return ruling
  }

  #degrade(call: Call, ruling: Ruling, sent: Sent[], miss: Miss): void {
    const { gateway, observer } = this.#engine
    if (policyOf(call, ruling.charges) === 'fail-closed') {
      undoLater(this.#engine, ruling, sent)
      throw observer.unavailable(call.operation, ruling.owner, miss)
    }

    observer.degraded(call.operation, ruling.owner, 'fail-open', miss)
    ruling.degraded = true
    ruling.nonce ??= this.#nonce()
    let kept = false
    for (const { order, answer } of sent) {
      if (answer.verdict !== 'missed' || order.mode === 'check') continue
      const at = order === sent.at(-1)!.order ? ruling.at : ruling.sharedAt!
      if (order.lease) undoLater(this.#engine, ruling, [{ order, answer }])
      if (order.lease && ruling.charges.every(({ amount }) => amount === 0)) continue

      let debt: Debt = order.lease ? withoutHolds(order, at) : order
      if (order.idempotency && sent.length > 1) {
        // The shared leg knows nothing of the key, so it has charged a retry as well.
        const [{ order: shared, answer: outcome }] = sent
        const charged = {
          at: ruling.sharedAt!,
          readings: outcome instanceof Miss ? [] : outcome.readings,
        }
        debt = followedBy(debt, 'replayed', reversalOf(withoutHolds(shared, charged.at), charged))
      }
      gateway.keep(debt, order.lease ? new Miss(answer.error) : answer, at)
      kept = true
    }
    if (kept) gateway.countKept()
  }

  /** Takes back the shared leg, before the caller hears that the tenant's did not go through. */
  async #undo({ order, answer }: Sent): Promise<void> {
    if (answer.verdict !== 'applied' || order.mode === 'check') return
    const { gateway } = this.#engine
    const reversal = reversalOf(order, answer)
    const reply = await gateway.send(reversal, answer.at)
    if (reply.verdict === 'missed') gateway.keep(reversal, reply, answer.at)
  }
}
