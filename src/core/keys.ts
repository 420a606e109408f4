import { hash } from 'node:crypto'

/**
 * Redis Cluster hash tags, chosen so that their slots are evenly spaced. There are few, so that
 * calls often share a batch, and 12 divides evenly over 2, 3, 4, 6 or 12 masters.
 */
export const SHARD_TAGS = '8n ps 3c md aq fi 9v 5c b7 6v x8 s5'.split(' ').map((tag) => `{${tag}}`)

/** Where counters that belong to no tenant live, so that they can be charged together. */
export const SHARED_SHARD = 0

const NOT_PLAIN = /[^\w.@-]/
const LONGEST_PART = 100

/** A call names its subject once for each quota, and a long one is slow to hash. */
let lastHashed = { text: '', part: '' }

/** Hashes the JSON form, because UTF-8 would encode all lone surrogates as the same bytes. */
export function digest(text: string): string {
  return hash('sha256', JSON.stringify(text), 'base64url').slice(0, 27)
}

/** `keyPart` for a text of any length, which `decodeKeyPart` can always read back. */
export function escapeKeyPart(text: string): string {
  return text.replace(/[^\w.@-]/g, (char) => `%${char.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/** Encodes any text as ASCII with no separators. Different texts never get the same result. */
export function keyPart(text: string): string {
  if (text.length <= LONGEST_PART && !NOT_PLAIN.test(text)) return text
  if (text.length <= LONGEST_PART) {
    const escaped = escapeKeyPart(text)
    if (escaped.length <= LONGEST_PART) return escaped
  }
  if (text !== lastHashed.text) lastHashed = { text, part: `#${digest(text)}` }
  return lastHashed.part
}

export function isHashed(part: string): boolean {
  return part.startsWith('#')
}

/** The text that `keyPart` was given, unless it was hashed. */
export function decodeKeyPart(part: string): string {
  return part.replace(/%(\w{4})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16)))
}

/** Part of the stored format: changing it would move every tenant's keys. */
export function fnv1a(text: string): number {
  let value = 0x811c9dc5
  for (let index = 0; index < text.length; index++) {
    value = Math.imul(value ^ text.charCodeAt(index), 0x01000193)
  }
  return value
}

export function shardFor(tenantPart: string): number {
  return (fnv1a(tenantPart) >>> 8) % SHARD_TAGS.length
}

/** The start of a quota's keys on a shard. `kind` is a counter type, or what `balanceKind` gives. */
export function keyNamespace(shard: number, kind: string, quotaPart: string): string {
  return [SHARD_TAGS[shard], kind, ':', quotaPart, ':'].join('')
}

/** The modes of one family share their holds and credits. */
export function balanceKind(family: string): string {
  return `a${family}`
}

/** The quota's part of a balance's key, or nothing if it is another kind of key. */
export function quotaOfBalance(key: string): string | undefined {
  return /^\{..\}a.:([^:]+):/.exec(key)?.[1]
}

const MARKER_LETTERS = {
  idempotency: 'i',
  lease: 'r',
  once: 'o',
  grant: 'g',
  distinct: 'd',
  record: 'n',
  override: 'v',
}

/** The key of anything that is not a counter. `name` must be made of key parts. */
export function markerKey(shard: number, kind: keyof typeof MARKER_LETTERS, name: string): string {
  return `${SHARD_TAGS[shard]}${MARKER_LETTERS[kind]}:${name}`
}

/** `nonce` identifies the call that took the lease. */
export function leaseKey(shard: number, nonce: string): string {
  return markerKey(shard, 'lease', nonce)
}

/** The same key with another shard's hash tag. */
export function onShard(shard: number, key: string): string {
  return SHARD_TAGS[shard] + key.slice(SHARD_TAGS[shard].length)
}
