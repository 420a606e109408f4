import { SHARD_TAGS } from '../core/keys.js'
import type { Operation } from '../core/operations.js'
import type { QuotaStore } from './contract.js'

/** A store that does not say otherwise has one partition. */
export function partitionFor(store: QuotaStore, shard: number): number {
  return store.partitionOf?.(shard) ?? 0
}

export function fitsPartition(store: QuotaStore, operation: Operation, partition: number): boolean {
  const isIn = ({ shard }: { shard: number }): boolean => partitionFor(store, shard) === partition
  return isIn(operation) && operation.entries.every(isIn)
}

export function listPartitions(store: QuotaStore): number[] {
  return [...new Set(SHARD_TAGS.map((_, shard) => partitionFor(store, shard)))]
}
