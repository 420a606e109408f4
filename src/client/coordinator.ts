import { SHARED_SHARD } from '../core/keys.js'
import type { ChargeOperation, Entry, Operation, Outcome, Reading } from '../core/operations.js'
import { overflowError } from '../core/overflow.js'
import type { MaybePromise } from '../core/types.js'
import {
  charged,
  decisiveReply,
  mergeReadings,
  partOn,
  resultOf,
  undoSharedStep,
  withoutHolds,
  type ChargeResult,
  type Step,
} from './charge_steps.js'
import { compensation, compensationsFor, type Charged } from './compensation.js'
import type { Fallback } from './fallback.js'
import type { OutageLog } from './outage_log.js'
import { followedBy, toPending, type PendingOperation } from './pending_operation.js'
import type { StoreClient } from './store_client.js'
import { needsSteps, stepsOf } from './straddling.js'
import { Unanswered, type Reply } from './unanswered.js'

/** The items that one operation can reach. */
export type ShardGroup<T> = { shard: number; items: T[] }

/**
 * Makes a call take effect wholly or not at all, across shards and through outages. On a cluster,
 * a tenant's counters and those that all tenants share can be on two nodes, which takes two steps.
 */
export class Coordinator {
  #client: StoreClient
  #log: OutageLog
  #fallback: Fallback | undefined

  constructor(client: StoreClient, log: OutageLog, fallback?: Fallback) {
    this.#client = client
    this.#log = log
    this.#fallback = fallback
  }

  /** One group, or the tenant's and then the shared shard's. The tenant's may be empty. */
  split<T>(shard: number, items: T[], toEntry: (item: T) => Entry): ShardGroup<T>[] {
    if (!this.#takesTwoSteps(shard, items.map(toEntry))) return [{ shard, items }]
    return [shard, SHARED_SHARD].map((one) => ({
      shard: one,
      items: items.filter((item) => toEntry(item).shard === one),
    }))
  }

  async read(shard: number, entries: Entry[], now: number): Promise<Charged | Unanswered> {
    const pending = this.split(shard, entries, (entry) => entry).map(({ shard: one, items }) =>
      items.length > 0
        ? this.#client.send(
            { type: 'charge', enforcement: 'check', shard: one, entries: items },
            now
          )
        : null
    )
    const replies = pending.length > 1 ? await Promise.all(pending) : [await pending[0]]
    const unanswered = replies.find((reply) => reply instanceof Unanswered)
    if (unanswered) return unanswered
    const [own, shared] = replies as (Outcome | null)[]
    if (!own || !shared) return own ?? shared ?? { at: now, readings: [] }
    const readings = mergeReadings(shard, entries, own.readings, shared.readings) as Reading[]
    return { at: own.at, readings }
  }

  /**
   * Sends a charge. The usual one takes a single step, whose reply is returned as it is. If that is
   * `Unanswered`, pass it to `conclude`.
   */
  charge(
    operation: ChargeOperation,
    failsOpen: boolean,
    now: number
  ): MaybePromise<ChargeResult | Unanswered> {
    if (this.#takesTwoSteps(operation.shard, operation.entries))
      return this.#chargeInTwoSteps(operation, failsOpen, now)
    const sending = this.#client.send(operation, now)
    if (!this.#client.store.mayDivide) return sending
    return Promise.resolve(sending).then<ChargeResult | Unanswered>((reply) =>
      needsSteps(reply) ? this.#chargeInTwoSteps(operation, failsOpen, now) : reply
    )
  }

  /**
   * Under fail-open, buffers the steps that were not answered, unless the fallback refuses them.
   * Otherwise undoes what was charged.
   */
  conclude(whole: ChargeOperation, steps: Step[], failsOpen: boolean, now: number): ChargeResult {
    const decisive = decisiveReply(steps)
    const unanswered = steps.filter(({ reply }) => reply instanceof Unanswered)
    if (failsOpen && decisive instanceof Unanswered) {
      for (const step of unanswered) {
        step.refusal ??= this.#fallback?.refusal(whole, step.operation.entries, now)
      }
    }

    const result = resultOf(whole, steps, now)
    if (failsOpen && result.verdict === 'unanswered') {
      const entries = unanswered.flatMap(({ operation }) => operation.entries)
      this.#fallback?.admit(whole, entries, now)
      this.#keep(whole, steps, result)
    } else if (unanswered.length > 0) {
      this.#compensate(steps.filter(({ reply }) => reply.verdict !== 'replayed'))
    }
    return decisive.verdict === 'replayed' ? decisive : result
  }

  /**
   * Sends a settlement's operations in turn. The first decides any race with another caller, and
   * the result is false if it lost. `isChained`: in an outage too, the second waits for the first.
   */
  async settle(
    operations: Operation[],
    isChained: boolean,
    onApplied: (entries: Entry[], outcome: Outcome) => unknown
  ): Promise<boolean | Unanswered> {
    for (let index = 0; index < operations.length; index++) {
      const operation = operations[index]
      const now = this.#client.clock.now()
      const reply = await this.#client.send(operation, now)
      if (needsSteps(reply)) return this.settle(stepsOf(operation), isChained, onApplied)
      if (reply instanceof Unanswered) {
        // The caller must not wait for a second deadline, so the next step is kept unsent.
        const [first, second] = toPending(operations.slice(index), isChained)
        this.#log.keep(first, reply, now)
        if (second) this.#log.keep(second, new Unanswered(reply.error), now)
        return reply
      }
      if (reply.verdict === 'overflow') throw overflowError(operation.entries)
      if (reply.verdict === 'applied') await onApplied(operation.entries, reply)
      else if (index === 0) return false
    }
    return true
  }

  #takesTwoSteps(shard: number, entries: Entry[]): boolean {
    return (
      entries.some((entry) => entry.shard !== shard) &&
      this.#client.partitionOf(shard) !== this.#client.partitionOf(SHARED_SHARD)
    )
  }

  /**
   * The tenant's shard goes last. It has the idempotency key, which must not promise a replay while
   * the charge can still be refused.
   */
  async #chargeInTwoSteps(
    whole: ChargeOperation,
    failsOpen: boolean,
    now: number
  ): Promise<ChargeResult> {
    const groups = this.split(whole.shard, whole.entries, (entry) => entry)
    const [own, shared] = groups.map((group) => partOn(group, whole))
    const first: Step = { operation: shared, reply: await this.#client.send(shared, now) }
    const { idempotency } = whole
    if (own.entries.length === 0 && !idempotency)
      return this.conclude(whole, [first], failsOpen, now)

    if (idempotency) {
      const memo = [
        ...JSON.parse(idempotency.memo),
        { ...charged(first.reply, now), ...(whole.at && { at: whole.at }) },
      ]
      own.idempotency = { ...idempotency, memo: JSON.stringify(memo) }
    }
    let passes = first.reply.verdict === 'applied'
    if (first.reply instanceof Unanswered && failsOpen) {
      // Asking now spares the tenant's node a charge that would have to be taken back.
      first.refusal = this.#fallback?.refusal(whole, shared.entries, now)
      passes = !first.refusal
    }
    if (!passes) own.enforcement = 'check'

    let reply: Reply
    try {
      // The caller must not wait for a second deadline, so this step shares the fate of the first.
      reply =
        first.reply instanceof Unanswered && first.reply.waited
          ? new Unanswered(first.reply.error)
          : await this.#client.send(own, now)
    } catch (error) {
      this.#compensate([first])
      throw error
    }
    if (reply.verdict !== 'applied' && reply.verdict !== 'unanswered')
      await this.#compensateNow(first)
    return this.conclude(whole, [first, { operation: own, reply }], failsOpen, now)
  }

  /** The caller goes ahead, so its usage is charged when the store is back. Its holds are not. */
  #keep(whole: ChargeOperation, steps: Step[], { at: lastAt, sharedAt }: ChargeResult): void {
    const onlyHolds = whole.entries.every(({ amount }) => amount === 0)
    let kept = false
    for (const step of steps) {
      const { operation, reply } = step
      if (!(reply instanceof Unanswered) || operation.enforcement === 'check') continue
      if (operation.lease) this.#compensate([step])
      if (operation.lease && onlyHolds) continue

      const at = step === steps.at(-1) ? lastAt : sharedAt!
      let pending: PendingOperation = {
        operation: operation.lease ? withoutHolds(operation, at) : operation,
      }
      if (operation.idempotency && steps.length > 1) {
        // The shared shard knows nothing of the key, so it has charged a retry as well.
        const shared = charged(steps[0].reply, sharedAt!)
        const undo = undoSharedStep(steps[0].operation, shared, operation.idempotency.owner)
        pending = followedBy(pending, 'replayed', undo)
      }
      this.#log.keep(pending, operation.lease ? new Unanswered(reply.error) : reply, at)
      kept = true
    }
    if (kept) this.#log.countCall()
  }

  /** Leaves nothing of these steps charged, and waits for nothing. */
  #compensate(steps: Step[]): void {
    const [shared, own] = steps
    const keyed = own?.operation.idempotency && own.reply instanceof Unanswered && own.reply
    const due: PendingOperation[] = []
    for (const { operation, reply } of keyed ? [shared] : steps) {
      if (!(reply instanceof Unanswered)) due.push(...compensationsFor(operation, reply))
      else this.#log.cancel({ operation }, reply)
    }
    if (!keyed) return due.forEach((pending) => this.#log.add(pending))
    const first = { operation: shared.operation, due }
    this.#log.cancel({ operation: own.operation, shared: first }, keyed)
  }

  /** Takes back the shared step before the caller hears that the tenant's did not go through. */
  async #compensateNow({ operation, reply }: Step): Promise<void> {
    if (reply.verdict !== 'applied' || operation.enforcement === 'check') return
    const undo = compensation(operation, reply)
    const undone = await this.#client.send(undo.operation, reply.at)
    if (undone instanceof Unanswered) this.#log.keep(undo, undone, reply.at)
  }
}
