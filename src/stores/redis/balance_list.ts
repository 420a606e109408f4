import { SHARD_TAGS, keyPart } from '../../core/keys.js'

type Listing = { isListed: boolean; mayBeLong: boolean }

export function balanceListKey(partition: number): string {
  return `${SHARD_TAGS[partition]}balances`
}

/**
 * The quotas that have ever had holds or credits. Only these send their balance keys, because a
 * second key makes an operation a third slower. Redis keeps the full list, and returns it instead
 * of running a batch whose sender's list is incomplete.
 */
export class BalanceList {
  /**
   * The quotas' key parts, sorted, each preceded by a space. The script lists a quota again, after
   * a plus, once it has met a long balance of it.
   */
  text = ''
  #parts = new Set<string>()
  #byName = new Map<string, Listing>()

  has(quota: string): boolean {
    return this.text !== '' && this.#listing(quota).isListed
  }

  /** The script reads only the front of such balances, which takes a command for each. */
  mayBeLong(quota: string): boolean {
    return this.#listing(quota).mayBeLong
  }

  add(quota: string): void {
    if (!this.has(quota)) this.merge(keyPart(quota))
  }

  /** `text` is a space-separated list of key parts. */
  merge(text: string): void {
    const { size } = this.#parts
    for (const part of text.split(' ')) if (part) this.#parts.add(part)
    if (this.#parts.size === size) return
    this.#byName.clear()
    this.text = Array.from(this.#parts, (part) => ` ${part}`)
      .sort()
      .join('')
  }

  #listing(quota: string): Listing {
    let listing = this.#byName.get(quota)
    if (listing) return listing
    const part = keyPart(quota)
    listing = { isListed: this.#parts.has(part), mayBeLong: this.#parts.has(`+${part}`) }
    this.#byName.set(quota, listing)
    return listing
  }
}
