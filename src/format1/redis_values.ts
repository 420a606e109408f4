// The bytes of format 1 in Redis.
import { decodeMulti } from '@msgpack/msgpack'
import { emptyTally, type Hold, type Marker, type Tally } from '../core/counters/state.js'
import type { Credits, Reading } from '../core/operations.js'
import { ByteReader } from '../stores/redis/byte_reader.js'
import { readBuckets } from '../stores/redis/values.js'
import { parseCounterKey } from './records.js'
import { BLANK_COUNTER, type OldCounter } from './types.js'

function readTally(
  letter: string,
  bytes: Buffer
): { tally: Tally; expiresAt: number; extra: ByteReader } {
  const reader = new ByteReader(bytes)
  const [last, at, expiresAt] = [reader.number(), reader.integer(6), reader.number()]
  const isLong = reader.left > 0
  const [first, sum] = isLong ? [reader.number(), reader.number()] : [0, 0]
  const extra = new ByteReader(reader.raw(isLong ? reader.integer(3) : 0))
  const count = isLong ? reader.integer(3) : 0

  const tally = { ...emptyTally(), used: last }
  if (letter === 'b') Object.assign(tally, { at, emptyAt: first, spare: sum })
  else if (count > 0) tally.buckets = readBuckets({ last, at, first, sum }, reader.raw(reader.left))
  else if (letter === 'c')
    tally.buckets = [...(sum > 0 ? [first, sum] : []), ...(at > 0 ? [at, last] : [])]
  return { tally, expiresAt, extra }
}

/**
 * `members` is its sorted set of holds, as members and scores. Empty bytes give a blank counter.
 */
export function readOldCounter(key: string, bytes: Buffer, members: string[]): OldCounter {
  if (bytes.length === 0) return BLANK_COUNTER
  const { tally, expiresAt, extra } = readTally(parseCounterKey(key)!.letter, bytes)
  const counter: OldCounter = { ...BLANK_COUNTER, plan: tally, expiresAt }
  if (extra.left === 0) return counter

  const [held, generation, resetAt, seen, blockedUntil, lapsesAt] = Array.from({ length: 7 }, () =>
    extra.number()
  )
  const isLone = extra.integer(1) === 1
  const listed = members.flatMap((member, index): Hold[] => {
    const [amount, lease] = member.split(' ')
    return index % 2 ? [] : [[Number(members[index + 1]), lease, Number(amount)]]
  })
  const holds: Hold[] = held === 0 ? [] : isLone ? [[lapsesAt, '', held]] : listed

  const rest = decodeMulti(extra.raw(extra.left), { rawStrings: true })
  const [grants = [], paid] = [...rest] as [[Uint8Array, number, number][]?, (Uint8Array | false)?]
  return {
    ...counter,
    ...{ generation, resetAt, seen, blockedUntil, holds },
    grants: grants.map(([id, left, until]) => [Buffer.from(id).toString(), left, until]),
    paid: paid ? readTally('c', Buffer.from(paid)).tally : undefined,
  }
}

function readReading(reader: ByteReader): Reading {
  const isFull = reader.integer(1) === 1
  const [used, resetAt] = [reader.number(), reader.number()]
  const [covered, held, credits, generation, retryAt, moved] = Array.from({ length: 6 }, () =>
    isFull ? reader.number() : 0
  )
  const paid = Array.from({ length: isFull ? reader.integer(2) : 0 }, (): Credits => [
    reader.text(1),
    reader.number(),
    reader.number(),
    0,
  ])
  return {
    used,
    covered,
    held,
    credits,
    overage: 0,
    generation,
    resets: 0,
    resetAt,
    retryAt,
    moved,
    paid,
  }
}

export function readOldMarker(bytes: Buffer): Marker {
  const reader = new ByteReader(bytes)
  const [expiresAt, time, replays] = [reader.number(), reader.number(), reader.number()]
  const [tag, owner, text] = [reader.text(4), reader.text(4), reader.text(4)]
  const readings: Reading[] = []
  for (reader.integer(4); reader.left > 0;) readings.push(readReading(reader))
  return { expiresAt, time, replays, tag, owner, text, readings }
}
