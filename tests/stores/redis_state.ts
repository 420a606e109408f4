// Reads Redis's values back into the form that the TypeScript rules keep.
import { deepEqual } from 'node:assert/strict'
import { decode, decodeMulti, encode } from '@msgpack/msgpack'
import { emptyPeriod } from '../../src/core/counters/periods.js'
import { emptyCounter, emptyTally } from '../../src/core/counters/state.js'
import { NEVER } from '../../src/core/operations.js'
import { ByteReader } from '../../src/stores/redis/byte_reader.js'
import { readBuckets } from '../../src/stores/redis/values.js'

const numbers = (reader: ByteReader, ...names: string[]) =>
  Object.fromEntries(names.map((name) => [name, reader.number()]))

const sumOf = (items: any[][]) => items.reduce((sum, item) => sum + Math.max(0, item[1]), 0)

/** The items of a paged list. Its head has to agree with them. */
function readList(reader: ByteReader, readPage: (page: ByteReader) => any[][]) {
  const [size, count, sum, at] = [3, 3, 0, 0].map((n) => (n ? reader.integer(n) : reader.number()))
  const pages = new ByteReader(reader.raw(size))
  const items: any[][] = []
  while (pages.left > 0) items.push(...readPage(pages))
  deepEqual([count, sum], [items.length, sumOf(items)])
  return { items, at }
}

function readCredits(reader: ByteReader) {
  return readList(reader, (page) => {
    const [size, ...head] = [2, 1, 1, 0, 0, 0, 0].map((n) => (n ? page.integer(n) : page.number()))
    const items = decode(page.raw(size)) as any[][]
    const [open, last] = [items.filter((item) => item[1] > 0), items.at(-1)!]
    deepEqual(head, [items.length, open.length, sumOf(items), items[0][2], last[2], last[3]])
    return items
  }).items
}

function readRun(page: ByteReader) {
  const [last, at, first, sum, count, size] = [0, 6, 6, 0, 2, 2].map((n) =>
    n ? page.integer(n) : page.number()
  )
  const buckets = readBuckets({ last, at, first, sum }, page.raw(size))
  const pairs = buckets.flatMap((time, index) => (index % 2 ? [] : [[time, buckets[index + 1]]]))
  deepEqual([count + 1, sum + last], [pairs.length, sumOf(pairs)])
  return pairs
}

function readPeriod(bytes: Buffer, reader: ByteReader) {
  const fields = decodeMulti(bytes.subarray(-reader.left)).next().value as any[]
  reader.raw(encode(fields).length)
  const [id, length, used, limit, firstAt, changedAt, overage = 0, hasPaid, ...rare] = fields
  const [start = 0, aliases = [], lastResetAt = 0, generation = 0, cleared = 0, hasCleared] = rare
  const [prepaid = 0, rolled = [], rolledUsed = 0, rolledCleared = 0] = rare.slice(6)
  const [payments, paid] = [hasPaid, hasCleared].map((is) =>
    is ? readCredits(reader).reverse() : []
  )
  return {
    ...emptyPeriod(id, id + length, limit, id + changedAt),
    ...{
      used,
      overage,
      payments,
      aliases,
      lastResetAt,
      generation,
      cleared,
      clearedPayments: paid,
    },
    ...{ prepaid, rolled, rolledUsed, rolledCleared },
    start: id + start,
    firstAt: firstAt === false ? NEVER : id + firstAt,
  }
}

/** Gives the period what the shortcut has charged since the note was written. */
function settleNote(note: ByteReader, period: any, used: number) {
  const { rolledUntil, prepaid } = numbers(note, 'tag', 'rolledUntil', 'planned', 'prepaid')
  period.rolledUsed += Math.min(used, rolledUntil) - period.used
  const draws: [string, number][] = []
  while (note.left > 0) draws.unshift([note.text(1), note.number()])
  for (const [id, units] of draws) {
    const before = period.payments.find(([other]: any) => other === id)?.[1] ?? 0
    const others = period.payments.filter(([other]: any) => other !== id)
    Object.assign(period, { prepaid, payments: [...others, [id, before + units, NEVER, 0]] })
  }
}

export function readCounter(bytes: Buffer, kind: string, step: number): any {
  const reader = new ByteReader(bytes)
  const [last, at, expiresAt] = [reader.number(), reader.integer(6), reader.number()]
  const isLong = reader.left > 0
  const [first, sum] = isLong ? [reader.number(), reader.number()] : [0, 0]
  const extra = new ByteReader(reader.raw(isLong ? reader.integer(3) : 0))
  const isNote = extra.left > 0 && extra.peek() === -1
  const [size, , isPaged] = [3, 2, 1].map((length) => (isLong ? reader.integer(length) : 0))
  const packed = reader.raw(size)
  const paged = isPaged ? readList(reader, readRun) : { items: [], at: first }
  const own = readBuckets({ last, at, first: paged.at, sum }, reader.raw(reader.left))
  if (isPaged) deepEqual(first, paged.items[0][0])

  const state: any = { ...emptyCounter(), expiresAt }
  state.plan = {
    period: {},
    level: { used: last },
    bucket: { used: last, at, emptyAt: first, spare: sum },
    fixed: { buckets: [first, sum, at, last] },
    weighted: { at, buckets: [first, sum, at - (at % step), last] },
    trailing: { buckets: [...paged.items.flat(), ...own] },
  }[kind]
  state.plan = { ...emptyTally(), ...state.plan }

  if (extra.left > 0 && !isNote) {
    const names = ['generation', 'resets', 'lastResetAt', 'seen', 'blockedUntil', 'blockedCeiling']
    Object.assign(state, numbers(extra, ...names), { low: extra.integer(1) })
    const paid = extra.raw(extra.integer(3))
    if (paid.length > 0) state.paid = readCounter(paid, kind, step).plan
  }
  if (packed.length > 0) {
    const periods = new ByteReader(packed.subarray(9))
    for (state.periods = []; periods.left > 0;) state.periods.unshift(readPeriod(packed, periods))
    if (isNote) settleNote(extra, state.periods.at(-1), last)
    if (kind === 'period') state.periods.at(-1).used = last
  }
  return state
}

/** `members` are those of its set of holds, each followed by its score. */
export function readBalance(bytes: Buffer, members: string[]) {
  const reader = new ByteReader(bytes)
  const { held, expiresAt, next } = numbers(reader, 'held', 'expiresAt', 'next', 'last')
  const listed = members.flatMap((member, index) =>
    index % 2 ? [] : [[Number(members[index + 1]), '', Number.parseInt(member)]]
  )
  const holds = reader.integer(1) === 1 ? [[next, '', held]] : listed
  const grants = reader.left > 0 ? readCredits(reader) : []
  return { expiresAt, held, holds: held > 0 ? holds : [], grants }
}

export function readMarker(bytes: Buffer) {
  const reader = new ByteReader(bytes)
  const start = numbers(reader, 'expiresAt', 'time', 'replays')
  return { ...start, tag: reader.text(4), owner: reader.text(4), text: reader.text(4) }
}
