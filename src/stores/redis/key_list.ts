/** A script's keys, each once. Indexes start at 1, as in Lua, and 0 is none. */
export class KeyList {
  #keys: string[]
  #indexes = new Map<string, number>()

  constructor(keys: string[]) {
    this.#keys = keys
  }

  indexOf(key: string | undefined): number {
    if (key === undefined) return 0
    let index = this.#indexes.get(key)
    if (!index) this.#indexes.set(key, (index = this.#keys.push(key)))
    return index
  }
}
