import type { Idempotency } from '../../core/operations.js'
import { Recent } from './recent.js'

const ROWS = 2 ** 16
const PER_ROW = 4
const KEYS_IN_OUTAGE = 25_000

type Use = { fingerprint: string; expiresAt: number; replays: number }

/** FNV-1a, never 0. */
function hashOf({ key, fingerprint }: Idempotency): number {
  let hash = 0x811c9dc5
  for (let index = 0; index < key.length; index++) {
    hash = Math.imul(hash ^ key.charCodeAt(index), 0x01000193)
  }
  for (let index = 0; index < fingerprint.length; index++) {
    hash = Math.imul(hash ^ fingerprint.charCodeAt(index), 0x01000193)
  }
  return hash || 1
}

function rowOf(hash: number): number {
  return ((hash ^ (hash >>> 16)) & (ROWS - 1)) * PER_ROW
}

/** The idempotency keys that this process has seen admitted, whose retries the store would replay. */
export class AdmittedKeys {
  /**
   * Those that the store admitted, as hashes in a table of 1 MB, because keeping the strings would
   * slow every keyed call. A false match only lets a call through.
   */
  #hashes: Int32Array | undefined
  #inOutage = new Recent<Use>(KEYS_IN_OUTAGE)

  admittedByStore(claim: Idempotency): void {
    const hashes = (this.#hashes ??= new Int32Array(ROWS * PER_ROW))
    const hash = hashOf(claim)
    const row = rowOf(hash)
    for (let index = row + PER_ROW - 1; index > row; index--) hashes[index] = hashes[index - 1]
    hashes[row] = hash
  }

  isReplay(claim: Idempotency, now: number): boolean {
    const use = this.#find(claim, now)
    return use?.fingerprint === claim.fingerprint && use.replays < claim.freeReplays
  }

  admittedInOutage(claim: Idempotency, now: number): void {
    const use = this.#find(claim, now)
    if (!use) this.#add(claim, now)
    else if (use.fingerprint === claim.fingerprint) use.replays++
  }

  /** After a refund or a release, a retry is a new call. */
  free(key: string): void {
    this.#inOutage.delete('', key)
  }

  age(): void {
    this.#inOutage.age()
  }

  #find(claim: Idempotency, now: number): Use | undefined {
    const use = this.#inOutage.get('', claim.key)
    if (use) return use.expiresAt > now ? use : undefined
    const hash = hashOf(claim)
    const row = this.#hashes?.subarray(rowOf(hash), rowOf(hash) + PER_ROW)
    return row?.includes(hash) ? this.#add(claim, now) : undefined
  }

  #add({ key, fingerprint, ttl }: Idempotency, now: number): Use {
    return this.#inOutage.add('', key, { fingerprint, expiresAt: now + ttl, replays: 0 })
  }
}
