// Reads Redis values into the state in core/counters: the reverse of `values.ts`. A damaged value throws.
import { deepEqual, ok } from 'node:assert/strict'
import { decode, decodeMulti, encode } from '@msgpack/msgpack'
import { emptyPeriod } from '../../core/counters/periods.js'
import {
  emptyCounter,
  emptyTally,
  type Balance,
  type CounterState,
  type Hold,
  type Marker,
  type Period,
  type Tally,
} from '../../core/counters/state.js'
import { NEVER, type Credits, type Rule } from '../../core/operations.js'
import { floorTo } from '../../core/windows/duration.js'
import { ByteReader } from './byte_reader.js'
import { readReadings } from './reply.js'
import { readBuckets, sumBuckets, type Front } from './values.js'

type Item = [unknown, units: number, ...unknown[]]

/** In `readFields`, the size that stands for a double. */
const DOUBLE = 0

/** What starts a note of `lua/notes.lua`, in place of a generation. */
const NOTE = -1

function readFields(reader: ByteReader, ...sizes: number[]): number[] {
  return sizes.map((size) => (size === DOUBLE ? reader.number() : reader.integer(size)))
}

function readDoubles(reader: ByteReader, count: number): number[] {
  return Array.from({ length: count }, () => reader.number())
}

function sumUnits(items: Item[]): number {
  return items.reduce((sum, item) => sum + Math.max(0, item[1]), 0)
}

/** The items of a paged list. Its head has to agree with them. */
function readList<T extends Item>(
  reader: ByteReader,
  readPage: (page: ByteReader) => T[]
): { items: T[]; at: number } {
  const [size, count, sum, at] = readFields(reader, 3, 3, DOUBLE, DOUBLE)
  const pages = new ByteReader(reader.raw(size))
  const items: T[] = []
  while (pages.left > 0) items.push(...readPage(pages))
  deepEqual([count, sum], [items.length, sumUnits(items)])
  return { items, at }
}

function readCredits(reader: ByteReader): Credits[] {
  return readList(reader, (page) => {
    const [size, ...head] = [...readFields(page, 2, 1, 1), ...readDoubles(page, 4)]
    const items = decode(page.raw(size)) as Credits[]
    const [open, last] = [items.filter((item) => item[1] > 0), items.at(-1)!]
    deepEqual(head, [items.length, open.length, sumUnits(items), items[0][2], last[2], last[3]])
    return items
  }).items
}

function readRun(page: ByteReader): [time: number, amount: number][] {
  const [last, at, first, sum, count, size] = readFields(page, DOUBLE, 6, 6, DOUBLE, 2, 2)
  const buckets = readBuckets({ last, at, first, sum }, page.raw(size))
  deepEqual([count + 1, sum + last], [buckets.length / 2, sumBuckets(buckets)])
  return buckets.flatMap((time, index) => (index % 2 ? [] : [[time, buckets[index + 1]]]))
}

/** `reader` is reading the end of `bytes`. */
function readPeriod(bytes: Buffer, reader: ByteReader): Period {
  const fields = decodeMulti(bytes.subarray(-reader.left)).next().value as any[]
  reader.raw(encode(fields).length)
  const [id, length, used, limit, firstAt, changedAt, overage = 0, hasPaid, ...rare] = fields
  const [start = 0, aliases = [], lastResetAt = 0, generation = 0, cleared = 0, hasCleared] = rare
  const [prepaid = 0, rolled = [], rolledUsed = 0, rolledCleared = 0] = rare.slice(6)
  const [payments, clearedPayments] = [hasPaid, hasCleared].map((isListed) =>
    isListed ? readCredits(reader).reverse() : []
  )
  return {
    ...emptyPeriod(id, id + length, limit, id + changedAt),
    ...{ used, overage, payments, aliases, lastResetAt, generation, cleared, clearedPayments },
    ...{ prepaid, rolled, rolledUsed, rolledCleared },
    start: id + start,
    firstAt: firstAt === false ? NEVER : id + firstAt,
  }
}

/** Gives the period what the shortcut has charged since the note was written. */
function settleNote(note: ByteReader, period: Period, used: number): void {
  const [, rolledUntil, , prepaid] = readDoubles(note, 4)
  period.rolledUsed += Math.min(used, rolledUntil) - period.used
  const draws: [string, number][] = []
  while (note.left > 0) draws.unshift([note.text(1), note.number()])
  for (const [id, units] of draws) {
    const before = period.payments.find(([other]) => other === id)?.[1] ?? 0
    const others = period.payments.filter(([other]) => other !== id)
    period.payments = [...others, [id, before + units, NEVER, 0]]
    period.prepaid = prepaid
  }
}

/** `log` has a trailing window's buckets. */
function toTally(front: Front, log: number[], { kind, step }: Counting): Tally {
  const { last, at, first, sum } = front
  const tally = emptyTally()
  if (kind === 'period') return tally
  if (kind === 'level') return { ...tally, used: last }
  if (kind === 'bucket') return { ...tally, used: last, at, emptyAt: first, spare: sum }
  if (kind === 'trailing') return { ...tally, used: sumBuckets(log), buckets: log }

  const newest = kind === 'weighted' ? floorTo(at, step) : at
  const buckets = [...(first ? [first, sum] : []), ...(at ? [newest, last] : [])]
  return { ...tally, used: last + sum, buckets, at: kind === 'weighted' ? at : 0 }
}

/** What a counter's bytes do not say about it. */
export type Counting = Pick<Rule, 'kind' | 'step'>

export function readCounter(bytes: Buffer, counting: Counting): CounterState {
  const reader = new ByteReader(bytes)
  const [last, at, expiresAt] = readFields(reader, DOUBLE, 6, DOUBLE)
  const isLong = reader.left > 0
  const [first, sum, extraSize] = isLong ? readFields(reader, DOUBLE, DOUBLE, 3) : [0, 0, 0]
  const extra = new ByteReader(reader.raw(extraSize))
  const [size, , isPaged] = isLong ? readFields(reader, 3, 2, 1) : [0, 0, 0]
  const packed = reader.raw(size)
  const paged = isPaged ? readList(reader, readRun) : { items: [], at: first }
  const own = readBuckets({ last, at, first: paged.at, sum }, reader.raw(reader.left))
  ok(!isPaged || first === paged.items[0][0])

  const plan = toTally({ last, at, first, sum }, [...paged.items.flat(), ...own], counting)
  const state: CounterState = { ...emptyCounter(), expiresAt, plan }
  const isNote = extra.left > 0 && extra.peek() === NOTE
  if (extra.left > 0 && !isNote) {
    ;[state.generation, state.resets, state.lastResetAt, state.seen] = readDoubles(extra, 4)
    ;[state.blockedUntil, state.blockedCeiling, state.low] = readFields(extra, DOUBLE, DOUBLE, 1)
    const paid = extra.raw(extra.integer(3))
    if (paid.length > 0) state.paid = readCounter(paid, counting).plan
  }
  if (packed.length > 0) {
    const periods = new ByteReader(packed.subarray(9))
    for (state.periods = []; periods.left > 0;) state.periods.unshift(readPeriod(packed, periods))
    if (isNote) settleNote(extra, state.periods.at(-1)!, last)
    if (counting.kind === 'period') state.periods.at(-1)!.used = last
  }
  return state
}

/** `members` are those of its set of holds, each followed by its score. The leases are left blank. */
export function readBalance(bytes: Buffer, members: string[]): Balance {
  const reader = new ByteReader(bytes)
  const [held, expiresAt, next] = readDoubles(reader, 4)
  const listed = members.flatMap((member, index): Hold[] =>
    index % 2 ? [] : [[Number(members[index + 1]), '', Number.parseInt(member)]]
  )
  const all: Hold[] = reader.integer(1) === 1 ? [[next, '', held]] : listed
  const holds = held > 0 ? all : []
  const grants = reader.left > 0 ? readCredits(reader) : []
  // The set may have expired or been evicted, and units with no hold could never be released.
  return { expiresAt, held: holds.reduce((sum, hold) => sum + hold[2], 0), holds, grants }
}

export function readMarker(bytes: Buffer): Marker {
  const reader = new ByteReader(bytes)
  const [expiresAt, time, replays] = readDoubles(reader, 3)
  const [tag, owner, text] = [reader.text(4), reader.text(4), reader.text(4)]
  const readings = readReadings(reader.raw(reader.integer(4)))
  return { expiresAt, time, replays, tag, owner, text, readings }
}
