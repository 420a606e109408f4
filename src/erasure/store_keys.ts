// Finds what a store has of a tenant or a subject, and takes it out of the store's saved replies.
import { keyPart, leaseKey } from '../core/keys.js'
import type { Memo } from '../core/operations.js'
import type { Send } from '../overrides/records.js'
import type { KeyScan } from '../stores/contract.js'
import type { PackedEntry } from '../usage/receipts.js'
import { isIdempotencyKey, type Owned, type Scope } from './scope.js'
import { hasDimension, type Target } from './target.js'

const READ_AT_ONCE = 100

export type Found = {
  keys: string[]
  /** The ids of the calls whose memos are among the keys. */
  calls: Set<string>
  /** False if it has only expired markers, of which a busy tenant has new ones all the time. */
  isAnyLive: boolean
}

export type Search = { target: Target; scope: Scope; scan: KeyScan; partition: number; send: Send }

function mentions(search: Search, [quota, subject, , , , , , pricing]: PackedEntry): boolean {
  const { target, scope } = search
  return (
    scope.covers(target.tenant.part, keyPart(quota), subject) ||
    hasDimension(target, pricing?.dimensions) ||
    scope.ownsKey(pricing?.distinct ?? '') ||
    (!!pricing?.draw && mentions(search, pricing.draw[0]))
  )
}

/** Nothing if the marker has expired. It is then deleted unread, as its row may name the subject. */
async function readMemo(search: Search, key: string): Promise<Memo<PackedEntry> | undefined> {
  const { shard } = search.target.tenant
  const { text } = await search.send({ type: 'record', shard, entries: [], key })
  return text ? JSON.parse(text) : undefined
}

/** `sources` give pages of keys that may be the target's. */
export async function findKeys(search: Search, sources: AsyncIterable<string[]>[]): Promise<Found> {
  const { target, scope, scan, partition } = search
  const { tenant, subjects } = target
  const [keys, markers, calls] = [new Set<string>(), new Set<string>(), new Set<string>()]
  for (const pages of sources) {
    for await (const page of pages) {
      for (const key of page) {
        if (scope.ownsKey(key)) keys.add(key)
        if (isIdempotencyKey(key, tenant.part)) markers.add(key)
      }
    }
  }

  const isAnyOwned = keys.size > 0
  const unread = [...markers]
  while (unread.length > 0) {
    const reads = unread.splice(-READ_AT_ONCE).map(async (key) => {
      const memo = await readMemo(search, key)
      if (memo && subjects && !memo[1].some((entry) => mentions(search, entry))) return
      keys.add(key)
      if (memo) calls.add(memo[0])
    })
    await Promise.all(reads)
  }

  // A subject's leases stay, since their commits are the tenant's usage too.
  const held = subjects ? [] : ((await scan.leases?.(partition, [...keys])) ?? [])
  const claimed = subjects ? [] : Array.from(calls, (call) => leaseKey(tenant.shard, call))
  // Leases go first, because nothing leads to them once the other keys are gone.
  return { keys: [...held, ...claimed, ...keys], calls, isAnyLive: isAnyOwned || calls.size > 0 }
}

type Listed = Partial<Owned> & { tenantId?: string | null; quota: string }

/**
 * A reply's text without what is erased. It is a replay's memo, or a record whose lists have
 * overrides or the dashboard's entries.
 */
export function redact(text: string, scope: Scope, calls: Set<string>): string {
  let value: Memo<PackedEntry> | Record<string, unknown>
  try {
    value = JSON.parse(text)
  } catch {
    return text
  }
  if (Array.isArray(value)) {
    const namesKey = (entry: PackedEntry): boolean => scope.ownsKey(entry[7]?.distinct ?? '')
    const isErased = calls.has(value[0]) || (Array.isArray(value[1]) && value[1].some(namesKey))
    return isErased ? JSON.stringify([value[0], []]) : text
  }

  const isKept = (one: Listed): boolean =>
    !scope.owns({ tenant: keyPart(one.tenantId ?? ''), ...one }) &&
    !(one.tenantId && scope.owns({ ...one, tenant: '' }))
  let isChanged = false
  for (const [name, list] of Object.entries(value ?? {})) {
    if (!Array.isArray(list) || name === 'erased' || list.every(isKept)) continue
    value[name] = list.filter(isKept)
    isChanged = true
  }
  return isChanged ? JSON.stringify(value) : text
}
