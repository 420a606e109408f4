// Prepares records for the other store, and compares and sums them.
import { hash } from 'node:crypto'
import { isOpen } from '../core/counters/credits.js'
import type { Hold } from '../core/counters/state.js'
import { DAY } from '../core/windows/duration.js'
import type { NewRecord } from '../format1/types.js'
import type { QuotaStore } from '../stores/contract.js'
import { decodeRow, encodeRow } from '../stores/database/row_content.js'
import { listPartitions, partitionFor } from '../stores/partitions.js'
import { writeValue } from '../stores/redis/values.js'
import { countingOfKey, isNoticeKey, shardOfKey } from './keys.js'
import type { BuiltInStore, Checksums, StoredRecord } from './types.js'

/** `usage` is what the counters have stored, which includes earlier periods that they still keep. */
export type Totals = { keys: number; usage: number; credits: number; held: number }

export function emptyTotals(): Totals {
  return { keys: 0, usage: 0, credits: 0, held: 0 }
}

export async function* scanAll(
  store: BuiltInStore,
  containing?: string
): AsyncIterable<[partition: number, keys: string[]]> {
  for (const partition of listPartitions(store)) {
    for await (const keys of store.scan.keys(partition, containing)) yield [partition, keys]
  }
}

export function byPartition<T>(
  store: QuotaStore,
  items: T[],
  toKey: (item: T) => string
): [partition: number, items: T[]][] {
  const groups = new Map<number, T[]>()
  for (const item of items) {
    const partition = partitionFor(store, shardOfKey(toKey(item)))
    if (!groups.get(partition)?.push(item)) groups.set(partition, [item])
  }
  return [...groups]
}

/** The SQL store keeps no leases with its holds, so they get the names that `lua/holds.lua` expects. */
export function toNewRecord({ key, value }: StoredRecord): NewRecord {
  if (!('holds' in value)) return { key, value, kind: countingOfKey(key)?.kind }
  const holds = value.holds.map(([at, , amount], index): Hold => [at, `${at}.${index}`, amount])
  return { key, value: { ...value, holds } }
}

/** The same for a record in either store. It takes both encodings, as each omits fields that mean nothing. */
export function fingerprint({ key, value }: StoredRecord): string {
  const holds = 'holds' in value ? value.holds.map(([at, , amount]) => `${at} ${amount}`) : []
  const bytes = writeValue(decodeRow(encodeRow(value)), countingOfKey(key)?.kind)
  return hash('sha1', Buffer.concat([Buffer.from(`${key} ${holds.sort()} `), bytes]))
}

export function addToTotals(totals: Totals, { value }: StoredRecord, now: number): void {
  totals.keys++
  if ('plan' in value) {
    totals.usage += value.plan.used + (value.paid?.used ?? 0)
    for (const period of value.periods ?? []) totals.usage += period.used
  } else if ('holds' in value) {
    for (const [at, , amount] of value.holds) if (at > now) totals.held += amount
    for (const grant of value.grants) if (isOpen(grant, now)) totals.credits += grant[1]
  }
}

/** The order of the records does not matter. */
export function addToChecksums(checksums: Checksums, record: StoredRecord): void {
  if (isNoticeKey(record.key)) return
  const day = Math.floor(record.value.expiresAt / DAY)
  checksums[day] ^= Number.parseInt(fingerprint(record).slice(0, 8), 16)
}

/** Leaves out the days that have begun, some of whose records have expired. */
export function haveSameFuture(a: Checksums, b: Checksums, now: number): boolean {
  const days = Object.keys({ ...a, ...b }).map(Number)
  return days.every((day) => day * DAY <= now || a[day] === b[day])
}
