import { randomUUID } from 'node:crypto'
import { SETTLING_TIME } from '../../core/counters/credits.js'
import { DAY } from '../../core/windows/duration.js'
import type { AcknowledgedBatch, AcknowledgedLog } from './acknowledged.js'
import { previousOf, withPrevious } from './request.js'

/** By then a stamp may have expired, and would no longer show that its batch ran. */
const TOO_OLD = SETTLING_TIME - DAY
const SENT_AT_ONCE = 100

/** How long a batch or a refund waits for another process to send what came before it. */
const LONGEST_WAIT = 15_000

/** The last sequence that ran, if the batch did not. Otherwise which of its operations have to wait. */
export type RedoReply = 'early' | number | Buffer

/** `after` is a batch that has to have run first. */
type Send = (batch: AcknowledgedBatch, after?: AcknowledgedBatch) => Promise<RedoReply>

const sum = (bytes: Uint8Array): number => bytes.reduce((total, byte) => total + Math.sign(byte), 0)

/** Sends the batches that Redis has lost again, in the order in which they first ran. */
export class Redo {
  #log: AcknowledgedLog
  #send: Send
  /** Since when something has been waiting for another process. */
  #waitingSince: number | undefined

  constructor(log: AcknowledgedLog, send: Send) {
    this.#log = log
    this.#send = send
  }

  /** Whether the log has batches that Redis lacks, which the next run may be able to send. */
  get isWaiting(): boolean {
    return this.#waitingSince !== undefined
  }

  /**
   * `lost` has the last sequence that ran, for each producer that is behind. Returns how many
   * operations were applied.
   */
  async run(lost: Map<string, number>): Promise<number> {
    const waits = performance.now() - (this.#waitingSince ?? Infinity) < LONGEST_WAIT
    const refunds: AcknowledgedBatch[] = []
    // Each batch names what its stamp is known to say, so that another loss stops this run.
    const ran = new Map(lost)
    let calls = 0
    // Adopted batches may be out of order, so one that had to wait is tried again.
    for (let goesOn = lost.size > 0; goesOn;) {
      goesOn = false
      for (const group of this.#groups(lost, waits)) {
        goesOn = true
        const sends = group.map((batch, index) => {
          const applied = waits ? batch.applied : batch.applied.map((byte) => 2 * byte)
          const request = withPrevious(batch.request, ran.get(batch.producer)!)
          return this.#send({ ...batch, request, applied }, group[index - 1])
        })
        // No send may outlast this run, even if one fails.
        await Promise.allSettled(sends)
        const replies = await Promise.all(sends)
        const early = replies.indexOf('early')
        replies.forEach((reply, index) => {
          const { producer, sequence } = group[index]
          if (reply !== 'early') ran.set(producer, typeof reply === 'number' ? reply : sequence)
          if (reply !== 'early' && (early < 0 || index < early || typeof reply !== 'number'))
            calls += this.#note(group[index], reply, lost, refunds)
        })
        if (early >= 0) break
      }
    }

    // A refund leaves a marker, so it can be sent again as another producer's batch.
    for (const refund of refunds) {
      const producer = randomUUID()
      const keys = refund.keys.with(0, refund.keys[0].replace(refund.producer, producer))
      const request = withPrevious(refund.request, 0)
      this.#log.add({ ...refund, producer, keys, request }, false)
    }
    const isWaiting = lost.size + refunds.length > 0
    this.#waitingSince = isWaiting ? (this.#waitingSince ?? performance.now()) : undefined
    return calls
  }

  *#groups(lost: Map<string, number>, waits: boolean): Generator<AcknowledgedBatch[]> {
    const sent = new Map(lost)
    let group: AcknowledgedBatch[] = []
    for (const batch of this.#log.batches()) {
      const { producer, sequence } = batch
      const last = sent.get(producer)
      if (last === undefined || sequence <= last) continue
      // The stamp would say that the batches before it had run, though another process has those.
      if (waits && !this.#log.producers.get(producer)?.isOwn && previousOf(batch.request) > last)
        continue
      sent.set(producer, sequence)
      if (Date.now() - batch.at >= TOO_OLD) this.#note(batch, 0, lost, [])
      else if (group.push(batch) === SENT_AT_ONCE) {
        yield group
        group = []
      }
    }
    if (group.length > 0) yield group
  }

  /** Returns how many operations the batch has applied now. */
  #note(
    batch: AcknowledgedBatch,
    reply: number | Buffer,
    lost: Map<string, number>,
    refunds: AcknowledgedBatch[]
  ): number {
    const { producer, sequence } = batch
    const isLast = sequence >= (this.#log.producers.get(producer)?.sequence ?? 0)
    if (isLast) lost.delete(producer)
    else lost.set(producer, sequence)

    if (typeof reply === 'number') {
      // One that is too old, or has been cancelled since, must not be asked for again.
      if (isLast && reply < sequence) this.#log.producers.delete(producer)
      return 0
    }
    if (sum(reply) > 0) refunds.push({ ...batch, applied: reply })
    return sum(batch.applied) - sum(reply)
  }
}
