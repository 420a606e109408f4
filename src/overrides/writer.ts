import { setTimeout as sleep } from 'node:timers/promises'
import type { StoreClient } from '../client/store_client.js'
import { Unanswered } from '../client/unanswered.js'
import { invalidArgument } from '../core/errors.js'
import {
  bucketFor,
  forBuckets,
  isInForce,
  isOverride,
  readBucket,
  replacing,
  targetKey,
  withPending,
  type Head,
  type OverrideChange,
  type Send,
} from './records.js'
import type { Replica } from './replica.js'
import { NoAnswer, foregroundSender } from './senders.js'

/** Every process keeps all of them in memory. */
export const MOST_OVERRIDES = 100_000

const MOST_PER_COMMIT = 500
const MOST_TRIES = 100
const CONTENDED = Object.assign(new Error('Other processes keep changing overrides'), {
  code: 'EAGAIN',
})

export type Write = {
  change: OverrideChange
  /** For the ledger, if that is on. */
  audit: string | undefined
  /** It is written even past `MOST_OVERRIDES`, as an erasure's changes are. */
  isExempt?: boolean
  /** Called late if the store's answer was lost. */
  onApplied(): void
}

type Queued = Write & { resolve(isApplied: boolean): void; reject(error: unknown): void }

/** Commits changes to overrides. Those that are made together share one write of the head. */
export class Writer {
  #replica: Replica
  #clock: StoreClient['clock']
  #send: Send
  #queue: Queued[] = []
  #isWriting = false

  constructor(replica: Replica, client: StoreClient) {
    this.#replica = replica
    this.#clock = client.clock
    this.#send = foregroundSender(client)
  }

  /** False if there was no override to remove. */
  write(write: Write): Promise<boolean> {
    return new Promise((resolve, reject) => {
      this.#queue.push({ ...write, resolve, reject })
      if (!this.#isWriting) void this.#drain()
    })
  }

  async #drain(): Promise<void> {
    this.#isWriting = true
    while (this.#queue.length > 0) {
      const group = this.#queue.splice(0, MOST_PER_COMMIT)
      await this.#commit(group).catch((error) => group.forEach(({ reject }) => reject(error)))
    }
    this.#isWriting = false
  }

  async #commit(group: Queued[]): Promise<void> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      if (tries > 0) await sleep(Math.random() * Math.min(100, 2 ** tries))
      const head = await this.#replica.update(this.#send)
      await this.#fillBuckets(head)
      const { accepted, refused } = this.#judge(group)
      const next = accepted.length > 0 ? await this.#swapHead(head, accepted) : undefined
      if (next === null) continue

      // The change stands even if this fails: readers see it in the head, and the next writer moves it.
      if (next) await this.#tidy(next).catch(() => {})
      const full = `There are ${MOST_OVERRIDES} overrides already, which is the most: remove some`
      for (const { reject } of refused) reject(invalidArgument(full))
      for (const one of group) one.resolve(accepted.includes(one))
      return
    }
    throw new NoAnswer(new Unanswered(CONTENDED))
  }

  /** Leaves out removals of nothing, and refuses new overrides that there is no room for. */
  #judge(group: Queued[]): { accepted: Queued[]; refused: Queued[] } {
    const now = this.#clock.now()
    const mayFill = this.#replica.size + group.length > MOST_OVERRIDES
    let room = mayFill ? MOST_OVERRIDES - this.#replica.countInForce(now) : Infinity
    const exists = new Map<string, boolean>()
    const [accepted, refused]: Queued[][] = [[], []]
    for (const one of group) {
      const [key, stored] = [targetKey(one.change), this.#replica.find(one.change)]
      const existed = exists.get(key) ?? (!!stored && isInForce(stored, now))
      const sets = isOverride(one.change)
      if (sets && !existed && room <= 0 && !one.isExempt) refused.push(one)
      else if (sets || existed) {
        room += Number(existed) - Number(sets)
        exists.set(key, sets)
        accepted.push(one)
      }
    }
    return { accepted, refused }
  }

  /** `null` if another process was first. */
  async #swapHead(head: Head, writes: Write[]): Promise<Head | null> {
    // A time, so that a store that has lost its data does not use a version again.
    const version = Math.max(head.version + 1, Date.now())
    const pending = writes.map(({ change }) => change)
    const next = { version, buckets: { ...head.buckets }, pending }
    for (const change of pending) next.buckets[bucketFor(change)] = version

    const audit = writes.flatMap((one) => one.audit ?? [])
    const operation = replacing('head', head, next)
    if (audit.length > 0) operation.audit = audit
    const announce = (): void => writes.forEach(({ onApplied }) => onApplied())
    try {
      if ((await this.#send(operation)).verdict !== 'applied') return null
    } catch (error) {
      if (error instanceof NoAnswer)
        error.reply.whenKnown((outcome) => outcome?.verdict === 'applied' && announce())
      throw error
    }
    this.#replica.apply(pending)
    announce()
    return next
  }

  /** Keeps the head short, since every process polls it. */
  async #tidy(head: Head): Promise<void> {
    await this.#fillBuckets(head)
    await this.#send(replacing('head', head, { ...head, pending: [] }))
  }

  /** Moves the head's pending changes to their buckets. A swap fails only if another has done so. */
  #fillBuckets(head: Head): Promise<void> {
    const { version, pending } = head
    return forBuckets([...new Set(pending.map(bucketFor))], async (number) => {
      const bucket = await readBucket(this.#send, number)
      if (bucket.version >= version) return
      const now = this.#clock.now()
      const overrides = withPending(bucket, number, head).filter((one) => isInForce(one, now))
      await this.#send(replacing(number, bucket, { version, overrides }))
    })
  }
}
