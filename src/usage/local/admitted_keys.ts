import type { Idempotency } from '../../core/operations.js'
import { Recent } from './recent.js'

const KEYS_FROM_STORE = 65_536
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

/** The idempotency keys that this process has seen admitted, whose retries the store would replay. */
export class AdmittedKeys {
  /**
   * The last that the store admitted, as a ring of hashes, because a map of the strings would slow
   * every keyed call. A false match only lets a call through.
   */
  #hashes = new Int32Array(KEYS_FROM_STORE)
  #next = 0
  /** Built when an outage needs it. */
  #index: Set<number> | undefined
  #inOutage = new Recent<Use>(KEYS_IN_OUTAGE)

  admittedByStore(claim: Idempotency): void {
    const hash = hashOf(claim)
    this.#index?.add(hash)
    if (this.#next === 0) this.#index = undefined
    this.#hashes[this.#next] = hash
    this.#next = (this.#next + 1) % KEYS_FROM_STORE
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
    this.#index ??= new Set(this.#hashes)
    return this.#index.has(hashOf(claim)) ? this.#add(claim, now) : undefined
  }

  #add({ key, fingerprint, ttl }: Idempotency, now: number): Use {
    return this.#inOutage.add('', key, { fingerprint, expiresAt: now + ttl, replays: 0 })
  }
}
