// What an operator should know about the server's set-up, though calls work.
import { SHARD_TAGS } from '../../core/keys.js'
import type { Connection } from './connection.js'
import { script } from './scripts.js'

const MAY_SCAN = script("return redis.pcall('SCAN', 0, 'COUNT', 1).err and 0 or 1")

const UNCHECKED_EVICTION =
  'Eviction could not be checked, because Redis denies INFO or leaves the policy out of it. ' +
  'Make sure that maxmemory-policy is noeviction'

const NO_SCAN =
  'Redis denies SCAN in scripts. A key from before the ledger was on is backed up only when it ' +
  'next changes, and a rebuild from an old dump leaves keys that were deleted since. ' +
  'Allow SCAN, and restart the app'

const field = (info: string, name: string): string | undefined =>
  new RegExp(`^${name}:(.*)`, 'm').exec(info)?.[1]

export async function findProblems(connection: Connection): Promise<string[]> {
  const problems = (await connection.info()).flatMap((info) => {
    const policy = field(info, 'maxmemory_policy') ?? 'noeviction'
    if (policy === 'noeviction' || field(info, 'maxmemory') === '0') return []
    return `Redis may evict counters: set maxmemory-policy to noeviction, not ${policy}`
  })
  return [...new Set(problems)]
}

export async function findCaveats(connection: Connection, isJournaled: boolean): Promise<string[]> {
  const caveats: string[] = []
  if ((await connection.info()).some((info) => !field(info, 'maxmemory_policy')))
    caveats.push(UNCHECKED_EVICTION)
  // Each node of a cluster has its own ACL.
  const scans = (isJournaled ? SHARD_TAGS : []).map((tag) => connection.run(MAY_SCAN, [tag], []))
  if ((await Promise.all(scans)).includes(0)) caveats.push(NO_SCAN)
  return caveats
}
