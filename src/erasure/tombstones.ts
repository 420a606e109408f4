// Redis can go back to a state from before an erasure, so the erasure is remembered for a while.
// Its marks are stored as the overrides of a tenant that cannot exist. Like those, they reach every
// process and survive a rebuild, and they cost an app that erases nothing no extra read.
import { markerKey } from '../core/keys.js'
import type { RecordOperation } from '../core/operations.js'
import { isInForce, type OverrideChange, type StoredOverride } from '../overrides/records.js'
import type { Replica } from '../overrides/replica.js'
import type { KeyScan } from '../stores/contract.js'
import type { Mark, Scope } from './scope.js'

/** No key part has this character. */
const NOBODY = '!'
const SEAL = 'erased.'

export function tombstones({ marks }: Scope, at: number, until: number): StoredOverride[] {
  return marks.map(({ mark, per }) => ({
    ...{ tenant: NOBODY, quota: mark, limit: 0, at, until },
    ...(per && { per, subject: '' }),
  }))
}

export function recentMarks(replica: Replica, now: number): Mark[] {
  return [...(replica.tenants.get(NOBODY)?.values() ?? [])]
    .filter((one) => isInForce(one, now))
    .map(({ quota, per, at }) => ({ mark: quota, per, at }))
}

function sealName({ mark, at }: Mark): string {
  return `${SEAL}${mark}.${at}`
}

/**
 * A seal is written last. It expires, so nothing restores it or sends it again: a partition that
 * has it has not gone back to before the erasure.
 */
export function sealing(shard: number, mark: Mark, ttl: number): RecordOperation {
  const key = markerKey(shard, 'record', sealName(mark))
  const write = { expect: '', version: 'sealed', text: '', ttl }
  return { type: 'record', shard, entries: [], key, write }
}

/** Leaves out those that the partition has a seal of. */
export async function unsealed(marks: Mark[], scan: KeyScan, partition: number): Promise<Mark[]> {
  const seals = new Set<string>()
  for await (const keys of scan.keys(partition, `:${SEAL}`))
    for (const key of keys) seals.add(key.slice(key.indexOf(':') + 1))
  return marks.filter((mark) => !seals.has(sealName(mark)))
}

/** An override that has ended cannot be removed, but writing it again clears it out of its bucket. */
export function overrideRemovals(replica: Replica, scope: Scope, now: number): OverrideChange[] {
  return [...replica.tenants.values()]
    .flatMap((own) => [...own.values()])
    .filter((one) => scope.owns(one))
    .map((one) => {
      const { tenant, quota, per, subject } = one
      return isInForce(one, now) ? { tenant, quota, per, subject } : one
    })
}
