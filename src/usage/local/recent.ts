type Generation<Value> = Map<string, Map<string, Value>>

/**
 * Keeps the values that were used last: at least `size` of them, and at most twice that. They are
 * found by namespace and then by name, which saves joining and hashing a key for each call.
 */
export class Recent<Value> {
  #size: number
  #young: Generation<Value> = new Map()
  #old: Generation<Value> = new Map()
  #added = 0

  constructor(size: number) {
    this.#size = size
  }

  get(namespace: string, name: string): Value | undefined {
    const young = this.#young.get(namespace)?.get(name)
    if (young !== undefined) return young
    const old = this.#old.get(namespace)?.get(name)
    return old === undefined ? undefined : this.add(namespace, name, old)
  }

  add(namespace: string, name: string, value: Value): Value {
    if (this.#added++ === this.#size) this.age()
    let names = this.#young.get(namespace)
    if (!names) this.#young.set(namespace, (names = new Map()))
    names.set(name, value)
    return value
  }

  delete(namespace: string, name: string): void {
    this.#young.get(namespace)?.delete(name)
    this.#old.get(namespace)?.delete(name)
  }

  deleteStartingWith(namespace: string, prefix: string): void {
    for (const names of [this.#young.get(namespace), this.#old.get(namespace)]) {
      for (const name of names?.keys() ?? []) if (name.startsWith(prefix)) names!.delete(name)
    }
  }

  deleteWhere(test: (namespace: string, name: string) => boolean): void {
    for (const [namespace, names] of [...this.#young, ...this.#old]) {
      for (const name of names.keys()) if (test(namespace, name)) names.delete(name)
    }
  }

  /** Drops what has not been used since the last call. */
  age(): void {
    this.#old = this.#young
    this.#young = new Map()
    this.#added = 0
  }
}
