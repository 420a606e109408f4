// What a key says about its value. The config cannot tell, since it may no longer have the quota.
import { StoreFault } from '../core/errors.js'
import { SHARD_TAGS } from '../core/keys.js'
import { SECOND } from '../core/windows/duration.js'
import { MODES } from '../plans/modes.js'
import type { Counting } from '../stores/redis/read_values.js'

const TAG_LENGTH = SHARD_TAGS[0].length
const COUNTER = /^\{..\}(c[a-z]|b|lv)([\dA-Z]*)(?:\.([\dA-Z]+))?s?:/

/** False for what belongs to one store alone: its journal, stamps, locks and sets of holds. */
export function isRecordKey(key: string): boolean {
  return /^\{..\}(?![jw]:)[^:]+:/.test(key) && !key.endsWith('/holds')
}

export function isStampKey(key: string): boolean {
  return key.startsWith('w:', TAG_LENGTH)
}

/** Emitted thresholds and the dashboard's lists, which an idle app rewrites too. */
export function isNoticeKey(key: string): boolean {
  return key.startsWith('n:', TAG_LENGTH)
}

export function shardOfKey(key: string): number {
  return SHARD_TAGS.indexOf(key.slice(0, TAG_LENGTH))
}

/** Nothing unless it is a counter's key. */
export function countingOfKey(key: string): Counting | undefined {
  const [, code, whole, fraction = ''] = COUNTER.exec(key) ?? []
  const traits = Object.values(MODES).find((mode) => mode.code === code)
  if (!traits) return
  const seconds = Number.parseInt((whole || '0') + fraction, 36) / 36 ** fraction.length
  const span = { count: Math.round(seconds * SECOND) / SECOND, unit: 'second' } as const
  const terms = { limit: 1, grace: 0, rate: 1 }
  const { kind, step = 0 } = traits.rule({ span, billed: false, journaled: false }, terms)
  return { kind, step }
}

export function orDamaged<T>(key: string, read: () => T): T {
  try {
    return read()
  } catch (error) {
    throw new StoreFault(`The value of ${key} is damaged. Delete it, and run the move again`, error)
  }
}
