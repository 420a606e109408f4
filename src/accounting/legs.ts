import type { Gateway } from '../resilience/gateway.js'
import type { Reading } from '../stores/contract.js'
import { SHARED_SHARD } from '../stores/keys.js'
import type { Charge } from './charge.js'
import type { Owner } from './owner.js'

/** The items of a call that one operation can reach. */
export type Leg<T> = { shard: number; items: T[] }

/** True on a cluster, where a tenant's counters and those of no tenant can be on different nodes. */
export function needsTwoLegs(gateway: Gateway, owner: Owner, charges: Charge[]): boolean {
  return (
    charges.some((charge) => charge.quota.shared) &&
    gateway.partitionOf(owner.shard) !== gateway.partitionOf(SHARED_SHARD)
  )
}

/** The tenant's leg comes first, and may be empty. */
export function legsOf<T>(
  gateway: Gateway,
  owner: Owner,
  items: T[],
  chargeOf: (item: T) => Charge
): Leg<T>[] {
  if (!needsTwoLegs(gateway, owner, items.map(chargeOf))) return [{ shard: owner.shard, items }]
  return [
    { shard: owner.shard, items: items.filter((item) => !chargeOf(item).quota.shared) },
    { shard: SHARED_SHARD, items: items.filter((item) => chargeOf(item).quota.shared) },
  ]
}

/** Puts the readings of two legs back in the order of their charges. */
export function mergeReadings(
  charges: Charge[],
  home: Reading[],
  shared: Reading[]
): (Reading | undefined)[] {
  const [own, others] = [home.values(), shared.values()]
  return charges.map(({ quota }) => (quota.shared ? others : own).next().value)
}
