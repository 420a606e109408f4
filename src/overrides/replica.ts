import {
  bucketFor,
  forBuckets,
  isInForce,
  isOverride,
  readBucket,
  readHead,
  targetName,
  withPending,
  type Head,
  type OverrideChange,
  type Send,
  type StoredOverride,
  type Target,
} from './records.js'

type LoadedBucket = { version: number; overrides: Set<StoredOverride> }

/** This process's copy of all overrides. Decisions read it, and never the store. */
export class Replica {
  /** By the tenant's key part, and then by `targetName`. Some may have ended. */
  readonly tenants = new Map<string, Map<string, StoredOverride>>()
  isLoaded = false

  #buckets = new Map<number, LoadedBucket>()
  /** Updates are numbered as they start, so that a slow one cannot undo a later one. */
  #started = 0
  #installed = 0

  get size(): number {
    let size = 0
    for (const { overrides } of this.#buckets.values()) size += overrides.size
    return size
  }

  countInForce(now: number): number {
    let count = 0
    for (const { overrides } of this.#buckets.values())
      for (const one of overrides) count += Number(isInForce(one, now))
    return count
  }

  find({ tenant, quota, per, subject }: Target): StoredOverride | undefined {
    return this.tenants.get(tenant)?.get(targetName(quota, per, subject))
  }

  /** Reads the head, and only those buckets that have changed. */
  async update(send: Send): Promise<Head> {
    const turn = ++this.#started
    const head = await readHead(send)
    const changed = Object.keys(head.buckets)
      .map(Number)
      .filter((number) => head.buckets[number] !== this.#buckets.get(number)?.version)
    const loaded = new Map<number, StoredOverride[]>()
    await forBuckets(changed, async (number) =>
      loaded.set(number, withPending(await readBucket(send, number), number, head))
    )
    if (turn < this.#installed) return head

    this.#installed = turn
    this.isLoaded = true
    for (const [number, { overrides }] of this.#buckets) {
      if (number in head.buckets && !loaded.has(number)) continue
      for (const one of overrides) this.#unlist(one)
      this.#buckets.delete(number)
    }
    for (const [number, overrides] of loaded) {
      this.#buckets.set(number, { version: head.buckets[number], overrides: new Set(overrides) })
      for (const one of overrides) this.#list(one)
    }
    return head
  }

  /** Takes in changes that this process has committed. The next update confirms them. */
  apply(changes: OverrideChange[]): void {
    this.#installed = ++this.#started
    for (const change of changes) {
      const number = bucketFor(change)
      const { overrides = new Set<StoredOverride>() } = this.#buckets.get(number) ?? {}
      this.#buckets.set(number, { version: 0, overrides })
      overrides.delete(this.find(change)!)
      if (isOverride(change)) {
        overrides.add(change)
        this.#list(change)
      } else this.#unlist(change)
    }
  }

  #list(override: StoredOverride): void {
    const { tenant, quota, per, subject } = override
    const own = this.tenants.get(tenant) ?? new Map<string, StoredOverride>()
    this.tenants.set(tenant, own.set(targetName(quota, per, subject), override))
  }

  #unlist({ tenant, quota, per, subject }: Target): void {
    const own = this.tenants.get(tenant)
    own?.delete(targetName(quota, per, subject))
    if (own?.size === 0) this.tenants.delete(tenant)
  }
}
