import type { ChargeResult } from '../../client/charge_steps.js'
import type { Charged } from '../../client/compensation.js'
import type { Fallback } from '../../client/fallback.js'
import { Unanswered, type Reply } from '../../client/unanswered.js'
import { LATE_COMMIT } from '../../core/counters/leases.js'
import { withPools } from '../../core/entries.js'
import { leaseKey } from '../../core/keys.js'
import type { ChargeOperation, Entry, Operation, Reading, Timing } from '../../core/operations.js'
import { MINUTE } from '../../core/windows/duration.js'
import type { Plans } from '../../plans/plans.js'
import { takesCredits } from '../../plans/quota.js'
import type { Receipt } from '../receipts.js'
import { AdmittedKeys } from './admitted_keys.js'
import { KnownCounters } from './known_counters.js'
import { LocalCounter } from './local_counter.js'
import { countDraw, judgeDraw } from './local_draws.js'
import { LocalLeases, type LocalHold } from './local_leases.js'
import { Recent } from './recent.js'

/** An old reading may be from before a grant or a reset that another process made. */
const AGES_EVERY = 30 * MINUTE

const TENANT_COUNTERS = 50_000
export const SUBJECT_COUNTERS = 20_000
const SETTLEMENTS_IN_OUTAGE = 25_000

/** A retried job gets the first attempt's lease, so a lease is known by its idempotency key. */
function leaseOf({ key, tenant, nonce }: Receipt): string {
  return key ?? leaseKey(tenant.shard, nonce)
}

/**
 * Goes on counting in this process while the store does not answer. It refuses only what the store
 * would refuse, given its last answer about a counter and what this process has admitted since.
 */
export class LocalCounts implements Fallback {
  #plans: Plans
  #ofTenants = new KnownCounters(TENANT_COUNTERS)
  /** Kept apart, so that a flood of addresses pushes out no tenant's counter. */
  #ofSubjects = new KnownCounters(SUBJECT_COUNTERS)
  #keys = new AdmittedKeys()
  #leases = new LocalLeases()
  #settled = new Recent<true>(SETTLEMENTS_IN_OUTAGE)
  #timer: NodeJS.Timeout

  /** Nothing grows old while `isDown`, since no newer reading can be had. */
  constructor(plans: Plans, isDown: () => boolean) {
    this.#plans = plans
    this.#timer = setInterval(() => isDown() || this.#age(), AGES_EVERY).unref()
  }

  stop(): void {
    clearInterval(this.#timer)
  }

  /** Takes in the store's answer to a charge, or to those of its steps that it answered. */
  learnFromCharge(operation: ChargeOperation, result: ChargeResult): void {
    const { entries, idempotency, enforcement, shard } = operation
    const { verdict, readings, at, sharedAt } = result
    if (idempotency && (verdict === 'applied' || verdict === 'replayed')) {
      this.#keys.admittedByStore(idempotency)
    }
    const passed = verdict === 'applied' || verdict === 'unanswered'
    if (!passed && (verdict !== 'refused' || result.error)) return

    const wrote = passed && enforcement !== 'check'
    for (let index = 0; index < entries.length; index++) {
      const entry = entries[index]
      const reading = readings[index]
      const wasFirst = sharedAt !== undefined && entry.shard !== shard
      // A first step that fitted has been taken back since its reading.
      if (!reading || (wasFirst && !passed && reading.retryAt === 0)) continue
      this.#countersFor(entry).learn(entry, reading, wasFirst ? sharedAt : at, operation, wrote)
      if (reading.pool) this.#learnPool(entry, reading.pool, at, operation)
    }
  }

  /** Takes in the readings of a read or a settlement. */
  learn(entries: Entry[], { readings, at }: Charged): void {
    for (let index = 0; index < readings.length; index++) {
      this.#countersFor(entries[index]).learn(entries[index], readings[index], at)
      if (readings[index].pool) this.#learnPool(entries[index], readings[index].pool!, at)
    }
  }

  /** Takes in the reply to a direct change. What it may have changed unseen is forgotten. */
  learnFromChange(entries: Entry[], reply: Reply): void {
    if (!(reply instanceof Unanswered)) this.learn(entries, reply)
    else if (reply.doubt)
      for (const entry of withPools(entries)) this.#countersFor(entry).delete(entry)
    else return

    for (const entry of entries) {
      const { subject } = this.#plans.quota(entry.rule.quota)
      if (subject && entry.subject === undefined) this.#ofSubjects.deleteSubjects(entry)
    }
  }

  /** Drops the readings of a tenant's counters that have been erased. `tenant` is a key part. */
  forget(tenant: string, isErased: (key: string) => boolean): void {
    for (const counters of [this.#ofTenants, this.#ofSubjects])
      counters.deleteWhere(
        (namespace, name) => name.startsWith(tenant) && isErased(namespace + name)
      )
  }

  refusal(
    { enforcement, idempotency }: ChargeOperation,
    entries: Entry[],
    now: number
  ): (Reading | undefined)[] | undefined {
    if (enforcement === 'force' || (idempotency && this.#keys.isReplay(idempotency, now))) return
    const readings = entries.map((entry) => {
      const local = this.#local(entry)
      if (!local || !entry.draw) return local?.judge(entry, enforcement, now)
      return judgeDraw(local, this.#local(entry.draw.pool), entry, enforcement, now)
    })
    return readings.some((reading) => reading?.retryAt || reading?.pool?.retryAt)
      ? readings
      : undefined
  }

  admit(operation: ChargeOperation, entries: Entry[], now: number): void {
    const { enforcement, idempotency, lease, at } = operation
    // Past usage may have left its window.
    if (enforcement === 'check' || at !== undefined) return
    if (idempotency) {
      const isReplay = this.#keys.isReplay(idempotency, now)
      this.#keys.admittedInOutage(idempotency, now)
      if (isReplay) return
    }
    for (const entry of entries) if (entry.amount > 0) this.#count(entry, now, 'count')
    if (!lease) return

    const held = entries.flatMap((entry): LocalHold[] => {
      const local = entry.held > 0 && this.#local(entry)
      return local ? [[local, entry.held]] : []
    })
    this.#leases.take({ ...lease, key: idempotency?.key ?? lease.key }, held, now)
  }

  /** Moves the end of a lease that was taken in an outage. */
  extend(receipt: Receipt, duration: number, now: number): void {
    if (!this.#leases.isEmpty) this.#leases.extend({ key: leaseOf(receipt), duration }, now)
  }

  /** A commit or a release frees the receipt's holds, whether or not the store hears of it. */
  endHolds(receipt: Receipt): void {
    if (!this.#leases.isEmpty && this.#leases.release(leaseOf(receipt))) return
    for (const { entry } of receipt.items) {
      const known = entry.held > 0 && this.#countersFor(entry).peek(entry)
      if (!known || known.held === 0) continue
      known.held = Math.max(0, known.held - entry.held)
      known.local?.syncEarlierHolds()
    }
  }

  /** Counts the usage of a commit or a release that the store did not answer. */
  settle(operations: Operation[], now: number): void {
    for (const operation of operations) {
      const { reservedAt = now } = operation as Timing
      if (!this.#isFirst(operation) || now >= reservedAt + LATE_COMMIT) continue
      for (const entry of operation.entries) {
        if (entry.amount > 0) this.#count(entry, now, 'commit')
      }
    }
  }

  /** Gives back a charge whose refund the store did not answer, or never has to hear of. */
  refund({ items }: Receipt, operations: Operation[], now: number): void {
    if (operations.length > 0 && !this.#isFirst(operations[0])) return
    for (const item of items) {
      const known = item.entry.amount > 0 && this.#countersFor(item.entry).get(item.entry)
      if (known) (known.local ??= new LocalCounter(known)).refund(item.entry, item, item.at, now)
      const { draw, amount } = item.entry
      if (draw) this.#local(draw.pool)?.addCredits(Math.ceil((amount * draw.cost) / draw.per))
    }
  }

  #learnPool({ draw }: Entry, reading: Reading, at: number, charge?: ChargeOperation): void {
    if (!draw) return
    const { namespace, name, rule, held } = draw.pool
    this.#ofTenants.learn(
      { namespace, name, rule, held, amount: reading.moved },
      reading,
      at,
      charge
    )
  }

  #count(entry: Entry, now: number, how: 'count' | 'commit'): void {
    const local = this.#local(entry)
    if (local && entry.draw) countDraw(local, this.#local(entry.draw.pool), entry, now)
    else local?.[how](entry, now)
  }

  /** False for a repeat, which the store would skip. */
  #isFirst(operation: Operation): boolean {
    if (operation.type !== 'settle') return true
    const markers = [operation.lease, operation.once?.key].filter((key) => key !== undefined)
    if (markers.some((key) => this.#settled.get('', key))) return false
    for (const key of markers) this.#settled.add('', key, true)
    if (operation.frees && !operation.frees.unlessReplayed) this.#keys.free(operation.frees.key)
    return true
  }

  #countersFor({ subject }: Entry): KnownCounters {
    return subject === undefined ? this.#ofTenants : this.#ofSubjects
  }

  /**
   * Nothing for a counter that is not known and could have credits: those may pay for any amount.
   * Nor is it known which subjects are counted already, or what has rolled into a new period.
   */
  #local(entry: Entry): LocalCounter | undefined {
    const counters = this.#countersFor(entry)
    let known = counters.get(entry)
    if (entry.distinct || (entry.rule.rollover && known?.rule.start !== entry.rule.start)) return
    if (!known && takesCredits(this.#plans.quota(entry.rule.quota))) return
    known ??= counters.add(entry)
    return (known.local ??= new LocalCounter(known))
  }

  #age(): void {
    this.#ofTenants.age()
    this.#ofSubjects.age()
    this.#keys.age()
    this.#settled.age()
    this.#leases.releaseOldest(Infinity)
  }
}
