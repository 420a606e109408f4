// Reads Redis's values back into the form that the TypeScript rules keep.
import { decode } from '@msgpack/msgpack'
import { emptyPeriod } from '../../src/core/counters/periods.js'
import { emptyCounter, emptyTally } from '../../src/core/counters/state.js'
import { NEVER } from '../../src/core/operations.js'
import { ByteReader } from '../../src/stores/redis/byte_reader.js'
import { readBuckets } from '../../src/stores/redis/values.js'

const numbers = (reader: ByteReader, ...names: string[]) =>
  Object.fromEntries(names.map((name) => [name, reader.number()]))

function readPeriod(fields: any[]) {
  const [id, length, used, limit, firstAt, changedAt, overage = 0, payments = [], ...rare] = fields
  const [start = 0, aliases = [], lastResetAt = 0, generation = 0, cleared = 0, paid = []] = rare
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
    start: id + start,
    firstAt: firstAt === false ? NEVER : id + firstAt,
  }
}

export function readCounter(bytes: Buffer, kind: string, step: number): any {
  const reader = new ByteReader(bytes)
  const [last, at, expiresAt] = [reader.number(), reader.integer(6), reader.number()]
  const isLong = reader.left > 0
  const [first, sum] = isLong ? [reader.number(), reader.number()] : [0, 0]
  const [extra, packed] = [0, 1].map(
    () => new ByteReader(reader.raw(isLong ? reader.integer(3) : 0))
  )
  if (isLong) reader.integer(3)

  const state: any = { ...emptyCounter(), expiresAt }
  state.plan = {
    period: {},
    level: { used: last },
    bucket: { used: last, at, emptyAt: first, spare: sum },
    fixed: { buckets: [first, sum, at, last] },
    weighted: { at, buckets: [first, sum, at - (at % step), last] },
    trailing: { buckets: readBuckets({ last, at, first, sum }, reader.raw(reader.left)) },
  }[kind]
  state.plan = { ...emptyTally(), ...state.plan }

  if (extra.left > 0) {
    const names = ['generation', 'resets', 'lastResetAt', 'seen', 'blockedUntil', 'blockedCeiling']
    Object.assign(state, numbers(extra, ...names))
    const paid = extra.raw(extra.integer(3))
    if (paid.length > 0) state.paid = readCounter(paid, kind, step).plan
  }
  if (packed.left > 0) {
    packed.raw(9)
    state.periods = (decode(packed.raw(packed.left)) as any[]).map(readPeriod)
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
  const grants = reader.left > 0 ? decode(reader.raw(reader.left)) : []
  return { expiresAt, held, holds: held > 0 ? holds : [], grants }
}

export function readMarker(bytes: Buffer) {
  const reader = new ByteReader(bytes)
  const start = numbers(reader, 'expiresAt', 'time', 'replays')
  return { ...start, tag: reader.text(4), owner: reader.text(4), text: reader.text(4) }
}
