// Pending operations as they are saved. A bundle never changes, and each of its operations has a
// slot in the store, so any number of processes can send it and it still counts once.
import { randomBytes } from 'node:crypto'
import { deserialize, serialize } from 'node:v8'
import { deflateSync, inflateSync } from 'node:zlib'
import { markerKey, onShard } from '../core/keys.js'
import type { Slot } from '../core/operations.js'
import type { PendingOperation } from './pending_operation.js'

const SLOTS_PER_MARKER = 100

/** `deferred` is a refund that waits for its charge, and `retained` has acknowledged batches. */
export type BundleKind = 'pending' | 'deferred' | 'retained'

export type Contents = {
  items: PendingOperation[]
  /** Its times are from its process's own clock, because the store's was not known yet. */
  hasOwnTimes?: boolean
  /** A part of what the store's `Retention` exported. */
  retained?: Uint8Array
}

export type Bundle = { id: string; bytes: Buffer }

const ID = /^(\d{15})-[\da-f]+-\d+-(\d+)-(pending|deferred|retained)$/

/** Nothing if it is not a bundle's id. */
export function parseBundleId(
  id: string
): { time: number; shard: number; kind: BundleKind } | undefined {
  const [isId, time, shard, kind] = ID.exec(id) ?? []
  return isId ? { time: Number(time), shard: Number(shard), kind: kind as BundleKind } : undefined
}

export function readBundle(bytes: Uint8Array): Contents {
  return deserialize(inflateSync(bytes))
}

function withSlot(pending: PendingOperation, slot: Slot): PendingOperation {
  return { ...pending, operation: { ...pending.operation, slot } }
}

/** Gives an operation that follows from another a slot that follows from that one's. */
export function following(
  { operation }: PendingOperation,
  follower: PendingOperation,
  position: number
): PendingOperation {
  const { key, index } = operation.slot!
  return withSlot(follower, { key: `${onShard(follower.operation.shard, key)}.${position}`, index })
}

/** Makes one process's bundles. Their ids sort in the order in which they were made. */
export class Bundler {
  #origin = randomBytes(8).toString('hex')
  #count = 0
  #time = 0

  /** `shard` is any of the partition that they are for. */
  create(shard: number, kind: BundleKind, contents: Contents): Bundle {
    this.#time = Math.max(this.#time, Date.now())
    const name = `${this.#origin}-${String(++this.#count).padStart(9, '0')}`
    const counts: number[] = []
    const items = contents.items.map((pending) => {
      const { slot, shard: own } = pending.operation
      if (slot) return pending
      const position = (counts[own] = (counts[own] ?? -1) + 1)
      const key = markerKey(
        own,
        'once',
        `${name}.${own}.${Math.floor(position / SLOTS_PER_MARKER)}`
      )
      return withSlot(pending, { key, index: position % SLOTS_PER_MARKER })
    })
    return {
      id: `${String(this.#time).padStart(15, '0')}-${name}-${shard}-${kind}`,
      // Retained batches can be many megabytes, and compressing those would hold up the app.
      bytes: deflateSync(serialize({ ...contents, items }), { level: contents.retained ? 0 : 1 }),
    }
  }
}
