import { Unanswered } from '../client/unanswered.js'
import type { DependencyUnavailableException } from '../core/exceptions.js'
import { SHARD_TAGS, markerKey } from '../core/keys.js'
import type { AdminParts } from './admin.js'

/** How much of the store answers. Only a cluster can answer in part. */
export async function storeReach({
  client,
}: Pick<AdminParts, 'client'>): Promise<'all' | 'some' | 'none'> {
  const shards = new Map(SHARD_TAGS.map((_, shard) => [client.partitionOf(shard), shard]))
  const asked = [...shards.values()].map(async (shard) => {
    const key = markerKey(shard, 'record', 'probe')
    const reply = await client.send({ type: 'record', shard, entries: [], key }, client.clock.now())
    return !(reply instanceof Unanswered)
  })
  const answers = await Promise.all(asked.map((one) => one.catch(() => false)))
  return answers.every(Boolean) ? 'all' : answers.some(Boolean) ? 'some' : 'none'
}

/** The ledger's work reads the store too, yet reports any failure as its database's. */
export async function describeOutage(
  parts: Pick<AdminParts, 'client'>,
  { dependency }: DependencyUnavailableException
): Promise<string> {
  const store = parts.client.store.dependency
  const isStore = dependency !== store && (await storeReach(parts)) !== 'all'
  return `The ${isStore ? store : dependency} server is not answering`
}
