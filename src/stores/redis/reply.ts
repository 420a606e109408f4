import { NEVER, VERDICTS, type Credits, type Outcome, type Reading } from '../../core/operations.js'
import type { Batch, BatchResult } from '../contract.js'
import { ByteReader } from './byte_reader.js'

const BARE = 128
/** The flags of the readings that `lua/priced_shortcut.lua` describes. */
const BRIEF = 3
const BRIEF_WITH_POOL = 4
const NOTHING_PAID: Credits[] = []

/** Reads what `lua/reply.lua` describes. */
class ReplyReader extends ByteReader {
  outcome(entries: number, now: number): Outcome {
    if (this.peek() >= 0) {
      const readings = new Array<Reading>(entries)
      for (let index = 0; index < entries; index++) readings[index] = this.#reading(false)
      return { verdict: 'applied', at: now, readings, text: '' }
    }

    this.number()
    const verdict = this.integer(1)
    let at = now
    let text = ''
    if (verdict >= BARE) {
      at = this.number()
      text = this.text(4)
      if (this.integer(4) === 0) entries = 0
    }
    const readings = new Array<Reading>(entries)
    for (let index = 0; index < entries; index++) readings[index] = this.flaggedReading()
    return { verdict: VERDICTS[verdict % BARE], at, readings, text }
  }

  flaggedReading(): Reading {
    const flag = this.integer(1)
    if (flag >= BRIEF) return this.#briefReading(flag)
    const reading = this.#reading(flag > 0)
    if (flag === 0) return reading
    const low = this.integer(2)
    if (low > 0) reading.low = low
    reading.paid = this.#payments()
    if (flag === 2) reading.pool = this.flaggedReading()
    return reading
  }

  #briefReading(flag: number): Reading {
    const reading = this.#reading(false)
    reading.covered = this.number()
    reading.credits = this.number()
    const units = this.number()
    const draw = this.text(1)
    if (draw) reading.paid = [[draw, units, NEVER, 0]]
    else reading.moved = units
    if (flag === BRIEF_WITH_POOL) reading.pool = this.flaggedReading()
    return reading
  }

  #reading(full: boolean): Reading {
    const used = this.number()
    const resetAt = this.number()
    return {
      used,
      covered: full ? this.number() : 0,
      held: full ? this.number() : 0,
      credits: full ? this.number() : 0,
      overage: full ? this.number() : 0,
      generation: full ? this.number() : 0,
      resets: full ? this.number() : 0,
      resetAt,
      retryAt: full ? this.number() : 0,
      moved: full ? this.number() : 0,
      paid: NOTHING_PAID,
    }
  }

  #payments(): Credits[] {
    const paid: Credits[] = []
    for (let count = this.integer(2); count > 0; count--) {
      paid.push([this.text(1), this.number(), this.number(), this.number()])
    }
    return paid
  }
}

/** The readings that an idempotency key's marker keeps for its replays. */
export function readReadings(bytes: Buffer): Reading[] {
  const reader = new ReplyReader(bytes)
  const readings: Reading[] = []
  while (reader.left > 0) readings.push(reader.flaggedReading())
  return readings
}

/** Returns `null` if the batch did not run. */
export function readReply(batch: Batch, reply: Buffer): BatchResult | null {
  if (reply.length === 8 || reply.readDoubleLE(8) < 0) return null
  const reader = new ReplyReader(reply)
  reader.number()
  const now = reader.number()
  const outcomes = batch.operations.map(({ entries }) => reader.outcome(entries.length, now))
  return { now, outcomes }
}
