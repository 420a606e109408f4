import type { Namespace, Records, Stored } from '../../core/counters/state.js'
import type { MemoryJournal } from './journal.js'

const SWEPT_PER_NEW_KEY = 4

/** The values of one namespace. `onNewKey` lets the sweep keep up with a flood of new keys. */
class MemoryNamespace implements Namespace {
  readonly values = new Map<string, Stored>()
  #onNewKey: () => void

  constructor(onNewKey: () => void) {
    this.#onNewKey = onNewKey
  }

  get(name: string): Stored | undefined {
    return this.values.get(name)
  }

  set(name: string, value: Stored): void {
    const { size } = this.values
    if (this.values.set(name, value).size > size) this.#onNewKey()
  }

  delete(name: string): void {
    this.values.delete(name)
  }
}

/** Counters and balances are kept by namespace, and markers by their whole key. */
export class MemoryRecords extends MemoryNamespace implements Records {
  #namespaces = new Map<string, MemoryNamespace>()
  #cursor = this.#walk()
  #now: () => number
  #journal: MemoryJournal

  constructor(journal: MemoryJournal, now: () => number) {
    super(() => this.sweep(SWEPT_PER_NEW_KEY))
    this.#journal = journal
    this.#now = now
  }

  get size(): number {
    return [this, ...this.#namespaces.values()].reduce(
      (total, { values }) => total + values.size,
      0
    )
  }

  within(name: string): Namespace {
    let namespace = this.#namespaces.get(name)
    if (!namespace) {
      namespace = new MemoryNamespace(() => this.sweep(SWEPT_PER_NEW_KEY))
      this.#namespaces.set(name, namespace)
    }
    return namespace
  }

  *keys(): Generator<string> {
    yield* this.values.keys()
    for (const [namespace, { values }] of this.#namespaces)
      for (const name of values.keys()) yield namespace + name
  }

  /** The namespace that has a whole key, and the key's name there. */
  locate(key: string): [Namespace, name: string] {
    const start = key.indexOf(':', key.indexOf(':') + 1) + 1
    const namespace = this.#namespaces.get(key.slice(0, start))
    return namespace ? [namespace, key.slice(start)] : [this, key]
  }

  journal(line: string): void {
    this.#journal.lines.push(line)
  }

  /** Checks the next `count` keys for expiry. A timer for each key would overflow at 24.8 days. */
  sweep(count: number): void {
    const now = this.#now()
    while (count-- > 0) {
      const next = this.#cursor.next()
      if (next.done) {
        this.#cursor = this.#walk()
        return
      }
      const [values, name, { expiresAt }] = next.value
      if (expiresAt <= now) values.delete(name)
    }
  }

  *#walk(): Generator<[Map<string, Stored>, string, Stored]> {
    for (const { values } of [this, ...this.#namespaces.values()]) {
      for (const [name, value] of values) yield [values, name, value]
    }
  }
}
