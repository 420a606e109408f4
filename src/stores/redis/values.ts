// Converts between Redis values and the state in core/counters, for data moved in or out of Redis.
// `lua/records.lua` uses the same bytes, and docs/storage.md describes them.
import { decodeMulti, encode } from '@msgpack/msgpack'
import type {
  Balance,
  CounterState,
  Marker,
  Period,
  Stored,
  Tally,
} from '../../core/counters/state.js'
import { NEVER, type Reading, type Rule } from '../../core/operations.js'
import { HOUR } from '../../core/windows/duration.js'
import { ByteWriter } from './byte_writer.js'

/** The numbers that start a counter. Their meaning depends on its kind. */
export type Front = { last: number; at: number; first: number; sum: number }

/** A trailing window's buckets, as `Tally` has them. */
export function readBuckets({ last, at, first }: Front, older: Uint8Array): number[] {
  const numbers = [...decodeMulti(older)] as number[]
  const buckets: number[] = []
  for (let index = 0, time = first; index < numbers.length;) {
    const number = numbers[index++]
    const [amount, gap] =
      number < 0 ? [-number, HOUR] : number > 0 ? [1, number] : [numbers[index++], numbers[index++]]
    buckets.push(time, amount)
    time += gap < 0 ? -gap * HOUR : gap
  }
  return last > 0 ? [...buckets, at, last] : buckets
}

function writeOlder(buckets: number[]): Buffer {
  const numbers: number[] = []
  for (let index = 0; index < buckets.length - 2; index += 2) {
    const [amount, gap] = [buckets[index + 1], buckets[index + 2] - buckets[index]]
    if (gap === HOUR) numbers.push(-amount)
    else if (amount === 1) numbers.push(gap)
    else numbers.push(0, amount, gap % HOUR === 0 ? -gap / HOUR : gap)
  }
  return Buffer.concat(numbers.map((number) => encode(number)))
}

function frontOf(tally: Tally, kind: Rule['kind']): Front {
  const { used, buckets, at, spare, emptyAt } = tally
  if (kind === 'bucket') return { last: used, at, first: emptyAt, sum: spare }
  if (kind === 'level') return { last: used, at: 0, first: 0, sum: 0 }
  const [newest = 0, last = 0] = buckets.slice(-2)
  const first = buckets.length > 2 ? buckets[0] : 0
  return { last, at: kind === 'weighted' ? at : newest, first, sum: used - last }
}

type Parts = { front?: Front; expiresAt?: number; extra?: Buffer; periods?: Buffer }

function writeTally(tally: Tally, kind: Rule['kind'], parts: Parts): Buffer {
  const none = Buffer.alloc(0)
  const { front = frontOf(tally, kind), expiresAt = 0, extra = none, periods = none } = parts
  const out = new ByteWriter(64).number(front.last).integer(front.at, 6).number(expiresAt)
  if (front.first + front.sum + extra.length + periods.length === 0) return out.bytes
  const buckets = kind === 'trailing' ? tally.buckets : []
  out.number(front.first).number(front.sum)
  out.integer(extra.length, 3).raw(extra).integer(periods.length, 3).raw(periods)
  return out.integer(Math.max(0, buckets.length / 2 - 1), 3).raw(writeOlder(buckets)).bytes
}

function periodFields(period: Period): unknown[] {
  const { id, end, used, limit, firstAt, changedAt, overage, payments, start, aliases } = period
  return [
    ...[id, end - id, used, limit, firstAt < NEVER && firstAt - id, changedAt - id],
    ...[overage, payments, start - id, aliases],
    ...[period.lastResetAt, period.generation, period.cleared, period.clearedPayments],
  ]
}

/**
 * Always writes an `extra`, so that the shortcut skips the counter until the full rules rewrite it.
 */
function writeCounter(state: CounterState, kind: Rule['kind']): Buffer {
  const { expiresAt, periods = [], generation, resets, lastResetAt, seen } = state
  const paid = state.paid ? writeTally(state.paid, kind, {}) : Buffer.alloc(0)
  const extra = new ByteWriter(64)
  for (const value of [
    generation,
    resets,
    lastResetAt,
    seen,
    state.blockedUntil,
    state.blockedCeiling,
  ]) {
    extra.number(value)
  }
  const parts: Parts = { expiresAt, extra: extra.integer(paid.length, 3).raw(paid).bytes }

  const last = periods.at(-1)
  if (last) {
    const head = new ByteWriter(64).number(expiresAt).byte(Number(kind === 'period'))
    parts.periods = head.raw(encode(periods.map(periodFields))).bytes
  }
  if (last && kind === 'period') {
    parts.front = { last: last.used, at: last.start, first: last.end, sum: last.limit }
  }
  return writeTally(state.plan, kind, parts)
}

/** A single hold is stored in the balance. Two or more also need the set of holds. */
function writeBalance({ held, expiresAt, holds, grants }: Balance): Buffer {
  const out = new ByteWriter(64).number(held).number(expiresAt)
  out.number(holds[0]?.[0] ?? 0).number(holds.at(-1)?.[0] ?? 0)
  out.byte(Number(holds.length === 1))
  return (grants.length > 0 ? out.raw(encode(grants)) : out).bytes
}

function writeReading(out: ByteWriter, reading: Reading): void {
  const { used, resetAt, covered, held, credits, overage, generation, resets } = reading
  out.byte(1)
  for (const value of [used, resetAt, covered, held, credits, overage, generation, resets]) {
    out.number(value)
  }
  out.number(reading.retryAt).number(reading.moved).index(reading.paid.length)
  for (const [id, amount, expiresAt, grantedAt] of reading.paid) {
    out.byte(id.length).raw(Buffer.from(id)).number(amount).number(expiresAt).number(grantedAt)
  }
}

function writeMarker(marker: Marker): Buffer {
  const { expiresAt, time = 0, replays = 0, tag, owner, text } = marker
  const readings = new ByteWriter(64)
  for (const reading of marker.readings ?? []) writeReading(readings, reading)
  const out = new ByteWriter(64).number(expiresAt).number(time).number(replays)
  return out.text(tag).text(owner).text(text).integer(readings.length, 4).raw(readings.bytes).bytes
}

/** `kind` is needed for a counter. */
export function writeValue(value: Stored, kind?: Rule['kind']): Buffer {
  if ('plan' in value) return writeCounter(value, kind!)
  return 'grants' in value ? writeBalance(value) : writeMarker(value)
}
