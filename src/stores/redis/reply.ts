import {
  VERDICTS,
  type Batch,
  type BatchResult,
  type Outcome,
  type Payment,
  type Reading,
} from '../contract.js'

const BARE = 128
const NOTHING_PAID: Payment[] = []

/** Reads what `lua/reply.lua` describes. */
class ReplyReader {
  #buffer: Buffer
  #view: DataView
  #offset = 8

  constructor(buffer: Buffer) {
    this.#buffer = buffer
    this.#view = new DataView(buffer.buffer, buffer.byteOffset, buffer.length)
  }

  /** Adding 0 turns Lua's -0 into 0. */
  number(): number {
    return this.#view.getFloat64((this.#offset += 8) - 8, true) + 0
  }

  outcome(entries: number, now: number): Outcome {
    if (this.#view.getFloat64(this.#offset, true) >= 0) {
      const readings = new Array<Reading>(entries)
      for (let index = 0; index < entries; index++) readings[index] = this.#reading(false)
      return { verdict: 'applied', at: now, readings, text: '' }
    }

    this.#offset += 8
    const mark = this.#length(1)
    let at = now
    let text = ''
    if (mark >= BARE) {
      at = this.number()
      text = this.#text(this.#length(4))
      if (this.#length(4) === 0) entries = 0
    }
    const readings = new Array<Reading>(entries)
    for (let index = 0; index < entries; index++)
      readings[index] = this.#reading(this.#length(1) === 1)
    return { verdict: VERDICTS[mark % BARE], at, readings, text }
  }

  #length(bytes: number): number {
    return this.#buffer.readUIntLE((this.#offset += bytes) - bytes, bytes)
  }

  #text(length: number): string {
    return this.#buffer.toString('utf8', this.#offset, (this.#offset += length))
  }

  #reading(full: boolean): Reading {
    const used = this.number()
    const resetAt = this.number()
    return {
      used,
      covered: full ? this.number() : 0,
      held: full ? this.number() : 0,
      credits: full ? this.number() : 0,
      generation: full ? this.number() : 0,
      resetAt,
      retryAt: full ? this.number() : 0,
      moved: full ? this.number() : 0,
      paid: full ? this.#payments() : NOTHING_PAID,
    }
  }

  #payments(): Payment[] {
    const paid: Payment[] = []
    for (let count = this.#length(2); count > 0; count--) {
      paid.push([this.#text(this.#length(1)), this.number(), this.number()])
    }
    return paid
  }
}

/** `null` if the batch did not run. */
export function readReply(batch: Batch, reply: Buffer): BatchResult | null {
  if (reply.length === 8) return null
  const reader = new ReplyReader(reply)
  const now = reader.number()
  const outcomes = batch.operations.map(({ entries }) => reader.outcome(entries.length, now))
  return { now, outcomes }
}
