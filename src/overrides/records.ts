// How overrides are stored: a head and a fixed number of buckets, all text records of one shard.
import { StoreFault } from '../core/errors.js'
import { SHARED_SHARD, fnv1a, keyPart, markerKey } from '../core/keys.js'
import { NEVER, type Outcome, type RecordOperation } from '../core/operations.js'

const BUCKETS = 128

/** A limit as it was given, with `null` for unlimited. With no `grace`, the plan's stays. */
export type StoredLimit = { limit: number | null; grace?: number; rate?: number | null }

/** Whose limit it is. `tenant` is a key part, which is empty for a quota across tenants. */
export type Target = { tenant: string; quota: string; per?: string; subject?: string }

export type StoredOverride = Target &
  StoredLimit & { at: number; until?: number; actor?: string; reason?: string }

/** A bare target removes its override. */
export type OverrideChange = StoredOverride | Target

/**
 * Writing the head commits a change, so a crash cannot leave half of one. The change stays in
 * `pending` until it is in its bucket. `buckets` has the version at which each last changed.
 */
export type Head = { version: number; buckets: Record<number, number>; pending: OverrideChange[] }

export type Bucket = { version: number; overrides: StoredOverride[] }

/** Sends one operation, and rejects if the store does not answer. */
export type Send = (operation: RecordOperation) => Promise<Outcome>

export function isOverride(change: OverrideChange): change is StoredOverride {
  return 'limit' in change
}

export function isInForce({ until = NEVER }: StoredOverride, now: number): boolean {
  return now < until
}

/** Tells a tenant's overrides apart. A subject's name and a key part cannot run together. */
export function targetName(quota: string, per?: string, subject?: string): string {
  return subject === undefined ? keyPart(quota) : `${keyPart(quota)}:${keyPart(per!)}:${subject}`
}

export function targetKey({ tenant, quota, per, subject }: Target): string {
  return `${tenant}:${targetName(quota, per, subject)}`
}

/** By the whole target, so that a tenant with thousands of API keys does not fill one bucket. */
export function bucketFor(target: Target): number {
  return (fnv1a(targetKey(target)) >>> 8) % BUCKETS
}

/** The bucket's overrides as of the head, which may have changes that the bucket lacks. */
export function withPending(bucket: Bucket, number: number, head: Head): StoredOverride[] {
  if (bucket.version >= head.buckets[number]) return bucket.overrides
  const all = new Map<string, OverrideChange>(bucket.overrides.map((one) => [targetKey(one), one]))
  for (const change of head.pending) {
    if (bucketFor(change) === number) all.set(targetKey(change), change)
  }
  return [...all.values()].filter(isOverride)
}

function reading(name: number | 'head'): RecordOperation {
  const key = markerKey(SHARED_SHARD, 'override', String(name))
  return { type: 'record', shard: SHARED_SHARD, entries: [], key }
}

async function read<T>(send: Send, name: number | 'head', blank: T): Promise<T> {
  const operation = reading(name)
  const { text } = await send(operation)
  try {
    return text ? JSON.parse(text) : blank
  } catch (error) {
    throw new StoreFault(`The store's key ${operation.key} has a damaged value: delete it`, error)
  }
}

export function readHead(send: Send): Promise<Head> {
  return read(send, 'head', { version: 0, buckets: {}, pending: [] })
}

export function readBucket(send: Send, number: number): Promise<Bucket> {
  return read(send, number, { version: 0, overrides: [] })
}

/** Replaces a record, unless it has changed since it was read as `before`. */
export function replacing<T extends Head | Bucket>(
  name: number | 'head',
  before: T,
  after: T
): RecordOperation {
  const expect = before.version ? String(before.version) : ''
  const write = { expect, version: String(after.version), text: JSON.stringify(after), ttl: NEVER }
  return { ...reading(name), write }
}

/** A few buckets at a time, so that no batch holds the store up for long. */
export async function forBuckets(
  numbers: number[],
  work: (number: number) => Promise<unknown>
): Promise<void> {
  for (let start = 0; start < numbers.length; start += 16) {
    await Promise.all(numbers.slice(start, start + 16).map(work))
  }
}
