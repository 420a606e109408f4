type Known = { namespace: string; index: number; next: Known | undefined }

/** A script's keys, without duplicates. Indexes start at 1, as in Lua, and 0 means none. */
export class KeyList {
  readonly keys: string[]
  /** Listed apart, so that the script's `MGET` can skip them. */
  readonly holds: string[] = []
  #byName = new Map<string, Known>()
  #holdIndexes: number[] = []

  constructor(keys: string[]) {
    this.keys = keys
  }

  /** The key is `namespace` + `name`. A given key must always be split in the same place. */
  indexOf(name: string | undefined, namespace: string = ''): number {
    if (name === undefined) return 0
    const next = this.#byName.get(name)
    for (let known = next; known; known = known.next)
      if (known.namespace === namespace) return known.index
    const index = this.keys.push(namespace + name)
    this.#byName.set(name, { namespace, index, next })
    return index
  }

  /** The index in `holds` of the set that belongs to the balance at `index`. */
  holdsOf(index: number): number {
    return (this.#holdIndexes[index] ??= this.holds.push(`${this.keys[index - 1]}/holds`))
  }
}
