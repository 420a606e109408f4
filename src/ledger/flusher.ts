import type { Journal } from '../stores/contract.js'
import type { Books } from './books.js'
import { Fold } from './fold.js'
import { rowsOf } from './rows.js'

/** Moves one partition's journal into the books. Any number of processes may do so at once. */
export class Flusher {
  #journal: Journal
  #partition: number
  #books: Books
  #running: Promise<void> = Promise.resolve()
  #next: Promise<void> | undefined

  constructor(journal: Journal, partition: number, books: Books) {
    this.#journal = journal
    this.#partition = partition
    this.#books = books
  }

  /** Resolves when everything journaled before the call is in SQL. Callers that wait share a run. */
  flush(): Promise<void> {
    return (this.#next ??= this.#running.then(() => {
      this.#next = undefined
      const run = this.#drain()
      this.#running = run.catch(() => {})
      return run
    }))
  }

  /** While SQL is away, keeps the journal to one line for each counter and hour. */
  async compact(): Promise<void> {
    await this.#journal.compact?.(this.#partition, (text) => new Fold().add(text).toText())
  }

  async #drain(): Promise<void> {
    const journal = this.#journal
    const source = journal.source(this.#partition)
    for (let done = false; !done;) {
      const parcel = await journal.seal(this.#partition, await this.#books.sequence(source))
      if (!parcel) return

      const fold = new Fold()
      for await (const page of parcel.pages) fold.add(page)
      const rows = rowsOf(fold)
      const backups = (await journal.backup?.(this.#partition, rows.backedUp)) ?? []
      if (!(await this.#books.record(source, parcel, rows, backups))) continue
      await journal.drop(this.#partition, parcel)
      done = parcel.isLast
    }
  }
}
