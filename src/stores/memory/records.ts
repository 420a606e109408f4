import type { KeyParts, Records, Stored } from '../../counters/state.js'
import type { MemoryJournal } from './journal.js'

const SWEPT_PER_NEW_KEY = 4

/** Values by stem, and then by name. */
export class MemoryRecords implements Records {
  #shelves = new Map<string, Map<string, Stored>>()
  #cursor = this.#walk()
  #now: () => number
  #journal: MemoryJournal

  constructor(journal: MemoryJournal, now: () => number) {
    this.#journal = journal
    this.#now = now
  }

  get size(): number {
    return [...this.#shelves.values()].reduce((total, { size }) => total + size, 0)
  }

  get(key: string, parts?: KeyParts): Stored | undefined {
    return this.#shelf(parts).get(parts?.name ?? key)
  }

  set(key: string, value: Stored, parts?: KeyParts): void {
    const shelf = this.#shelf(parts)
    const { size } = shelf
    if (shelf.set(parts?.name ?? key, value).size > size) this.sweep(SWEPT_PER_NEW_KEY)
  }

  delete(key: string, parts?: KeyParts): void {
    this.#shelf(parts).delete(parts?.name ?? key)
  }

  journal(line: string): void {
    this.#journal.lines.push(line)
  }

  /** Walks on from where it stopped. A timer per key would overflow past 24.8 days. */
  sweep(count: number): void {
    const now = this.#now()
    while (count-- > 0) {
      const next = this.#cursor.next()
      if (next.done) {
        this.#cursor = this.#walk()
        return
      }
      const [shelf, name, { expiresAt }] = next.value
      if (expiresAt <= now) shelf.delete(name)
    }
  }

  #shelf(parts?: KeyParts): Map<string, Stored> {
    const stem = parts?.stem ?? ''
    let shelf = this.#shelves.get(stem)
    if (!shelf) this.#shelves.set(stem, (shelf = new Map()))
    return shelf
  }

  *#walk(): Generator<[Map<string, Stored>, string, Stored]> {
    for (const shelf of this.#shelves.values()) {
      for (const [name, value] of shelf) yield [shelf, name, value]
    }
  }
}
