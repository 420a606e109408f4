// Converts between Redis values and the state in core/counters, for data moved in or out of Redis.
// `lua/records.lua` and the files that it names use the same bytes. docs/storage.md describes them.
import { decodeMulti, encode } from '@msgpack/msgpack'
import { sumCredits } from '../../core/counters/credits.js'
import type {
  Balance,
  CounterState,
  Marker,
  Period,
  Stored,
  Tally,
} from '../../core/counters/state.js'
import { NEVER, type Credits, type Reading, type Rule } from '../../core/operations.js'
import { HOUR } from '../../core/windows/duration.js'
import { ByteWriter } from './byte_writer.js'

/** The numbers that start a counter. Their meaning depends on its kind. */
export type Front = { last: number; at: number; first: number; sum: number }

// The sizes that `lua/buckets.lua` and `lua/credit_lists.lua` keep to.
const LONGEST_UNPAGED = 1024
const BUCKETS_IN_PAGE = 224
const CREDITS_IN_PAGE = 16

const NO_BYTES = Buffer.alloc(0)

/** A run of a trailing window's buckets, as `Tally` has them. */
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

function inPages<T>(items: T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, page) =>
    items.slice(page * size, (page + 1) * size)
  )
}

function writeList(pages: Buffer[], count: number, sum: number, at: number): Buffer {
  const bytes = Buffer.concat(pages)
  const head = new ByteWriter(64).integer(bytes.length, 3).integer(count, 3)
  return head.number(sum).number(at).raw(bytes).bytes
}

export function sumBuckets(buckets: number[]): number {
  return buckets.reduce((sum, value, index) => (index % 2 ? sum + value : sum), 0)
}

function writeRun(run: number[]): Buffer {
  const [at, last] = run.slice(-2)
  const older = writeOlder(run)
  const out = new ByteWriter(64).number(last).integer(at, 6).integer(run[0], 6)
  out.number(sumBuckets(run) - last).index(run.length / 2 - 1)
  return out.index(older.length).raw(older).bytes
}

/** The end of a counter: its pages, if it is long enough to have any, and then its own run. */
function writeBuckets(buckets: number[]): { count: number; pages: Buffer; older: Buffer } {
  const runs = buckets.length / 2 > LONGEST_UNPAGED ? inPages(buckets, 2 * BUCKETS_IN_PAGE) : []
  const own = runs.pop() ?? buckets
  const count = Math.max(0, own.length / 2 - 1)
  const paged = runs.flat()
  const pages = runs.length
    ? writeList(runs.map(writeRun), paged.length / 2, sumBuckets(paged), count > 0 ? own[0] : 0)
    : NO_BYTES
  return { count, pages, older: writeOlder(own) }
}

function writeCredits(list: Credits[]): Buffer {
  if (list.length === 0) return NO_BYTES
  const open = (items: Credits[]): Credits[] => items.filter((item) => item[1] > 0)
  const pages = inPages(list, CREDITS_IN_PAGE).map((items) => {
    const [body, last] = [encode(items), items.at(-1)!]
    const out = new ByteWriter(64).index(body.length).byte(items.length).byte(open(items).length)
    out.number(sumCredits(open(items))).number(items[0][2])
    return out.number(last[2]).number(last[3]).raw(body).bytes
  })
  return writeList(pages, list.length, sumCredits(open(list)), list.at(-1)![2])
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
  const {
    front = frontOf(tally, kind),
    expiresAt = 0,
    extra = NO_BYTES,
    periods = NO_BYTES,
  } = parts
  const out = new ByteWriter(64).number(front.last).integer(front.at, 6).number(expiresAt)
  if (front.first + front.sum + extra.length + periods.length === 0) return out.bytes
  const { count, pages, older } = writeBuckets(kind === 'trailing' ? tally.buckets : [])
  out.number(front.first).number(front.sum).integer(extra.length, 3).raw(extra)
  out
    .integer(periods.length, 3)
    .index(count)
    .byte(Number(pages.length > 0))
  return out.raw(periods).raw(pages).raw(older).bytes
}

function writePeriod(period: Period): Buffer {
  const { id, end, used, limit, firstAt, changedAt, overage, payments, start, aliases } = period
  const fields = [
    ...[id, end - id, used, limit, firstAt < NEVER && firstAt - id, changedAt - id],
    ...[overage, payments.length > 0, start - id, aliases],
    ...[period.lastResetAt, period.generation, period.cleared, period.clearedPayments.length > 0],
    ...[period.prepaid, period.rolled, period.rolledUsed, period.rolledCleared],
  ]
  const lists = [payments, period.clearedPayments].map((list) => writeCredits(list.toReversed()))
  return Buffer.concat([encode(fields), ...lists])
}

/**
 * Always writes an `extra`, so that the shortcut skips the counter until the full rules rewrite it.
 */
function writeCounter(state: CounterState, kind: Rule['kind']): Buffer {
  const { expiresAt, periods = [], generation, resets, lastResetAt, seen } = state
  const paid = state.paid ? writeTally(state.paid, kind, {}) : NO_BYTES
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
  const parts: Parts = {
    expiresAt,
    extra: extra.byte(state.low).integer(paid.length, 3).raw(paid).bytes,
  }

  const last = periods.at(-1)
  if (last) {
    const head = new ByteWriter(64).number(expiresAt).byte(Number(kind === 'period'))
    parts.periods = head.raw(Buffer.concat(periods.toReversed().map(writePeriod))).bytes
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
  return out.raw(writeCredits(grants.filter((grant) => grant[1] !== 0))).bytes
}

function writeReading(out: ByteWriter, reading: Reading): void {
  const { used, resetAt, covered, held, credits, overage, generation, resets } = reading
  out.byte(reading.pool ? 2 : 1)
  for (const value of [used, resetAt, covered, held, credits, overage, generation, resets]) {
    out.number(value)
  }
  out
    .number(reading.retryAt)
    .number(reading.moved)
    .index(reading.low ?? 0)
    .index(reading.paid.length)
  for (const [id, amount, expiresAt, grantedAt] of reading.paid) {
    out.byte(id.length).raw(Buffer.from(id)).number(amount).number(expiresAt).number(grantedAt)
  }
  if (reading.pool) writeReading(out, reading.pool)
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
