import { SHARD_TAGS, keyPart } from '../../core/keys.js'

export function balanceListKey(partition: number): string {
  return `${SHARD_TAGS[partition]}balances`
}

/**
 * The quotas that have ever had holds or credits. Reading a second key would cost every call a third
 * more, so only these send their balances along. Redis has the list too, and turns back a batch
 * from a process that does not know all of it.
 */
export class BalanceList {
  /** Each quota's key part after a space, sorted. */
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

  /** Takes key parts with spaces between them. */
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
