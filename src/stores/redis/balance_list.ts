import { SHARD_TAGS, keyPart } from '../../core/keys.js'

export function balanceListKey(partition: number): string {
  return `${SHARD_TAGS[partition]}balances`
}

/**
 * The quotas that have ever had holds or credits. Only these send their balance keys, because a
 * second key makes an operation a third slower. Redis keeps the full list, and returns it instead
 * of running a batch whose sender's list is incomplete.
 */
export class BalanceList {
  /** The quotas' key parts, sorted, each preceded by a space. */
  text = ''
  #parts = new Set<string>()
  #byName = new Map<string, boolean>()

  has(quota: string): boolean {
    if (this.text === '') return false
    let listed = this.#byName.get(quota)
    if (listed === undefined) this.#byName.set(quota, (listed = this.#parts.has(keyPart(quota))))
    return listed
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
}
