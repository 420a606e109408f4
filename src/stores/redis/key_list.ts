type Known = { namespace: string; index: number; next: Known | undefined }

/** A script's keys, without duplicates. Indexes start at 1, as in Lua, and 0 means none. */
export class KeyList {
  readonly keys: string[]
  #byName = new Map<string, Known>()
  #holds: number[] = []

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

  /** The index of the set of holds that belongs to the balance at `index`. */
  holdsOf(index: number): number {
    return (this.#holds[index] ??= this.keys.push(`${this.keys[index - 1]}/holds`))
  }
}
