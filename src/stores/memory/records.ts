import type { Records, Stored } from '../../core/counters/state.js'
import type { MemoryJournal } from './journal.js'

const SWEPT_PER_NEW_KEY = 4

export class MemoryRecords implements Records {
  #values = new Map<string, Stored>()
  #cursor = this.#values.entries()
  #now: () => number
  #journal: MemoryJournal

  constructor(journal: MemoryJournal, now: () => number) {
    this.#journal = journal
    this.#now = now
  }

  get size(): number {
    return this.#values.size
  }

  get(key: string): Stored | undefined {
    return this.#values.get(key)
  }

  set(key: string, value: Stored): void {
    const { size } = this
    if (this.#values.set(key, value).size > size) this.sweep(SWEPT_PER_NEW_KEY)
  }

  delete(key: string): void {
    this.#values.delete(key)
  }

  journal(line: string): void {
    this.#journal.lines.push(line)
  }

  /** Deletes expired keys, going on from where it stopped. A timer would overflow at 24.8 days. */
  sweep(count: number): void {
    const now = this.#now()
    while (count-- > 0) {
      const next = this.#cursor.next()
      if (next.done) {
        this.#cursor = this.#values.entries()
        return
      }
      const [key, { expiresAt }] = next.value
      if (expiresAt <= now) this.#values.delete(key)
    }
  }
}
