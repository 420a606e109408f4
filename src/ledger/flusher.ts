import type { Journal } from '../stores/contract.js'
import { Aggregator } from './aggregator.js'
import type { LedgerRepository } from './repository.js'
import { toRows } from './rows.js'

/** Moves one partition's journal into the ledger. Any number of processes may do so at once. */
export class Flusher {
  #journal: Journal
  #partition: number
  #repository: LedgerRepository
  #running: Promise<void> = Promise.resolve()
  #next: Promise<void> | undefined

  constructor(journal: Journal, partition: number, repository: LedgerRepository) {
    this.#journal = journal
    this.#partition = partition
    this.#repository = repository
  }

  /**
   * Resolves once all that was journaled before the call is in SQL. Waiting callers share a run.
   */
  flush(): Promise<void> {
    return (this.#next ??= this.#running.then(() => {
      this.#next = undefined
      const run = this.#drain()
      this.#running = run.catch(() => {})
      return run
    }))
  }

  /** While the database is unreachable, keeps the journal to one line for each counter and hour. */
  async compact(): Promise<void> {
    await this.#journal.compact?.(this.#partition, (text) => new Aggregator().add(text).toText())
  }

  async #drain(): Promise<void> {
    const journal = this.#journal
    const source = journal.source(this.#partition)
    for (let done = false; !done;) {
      const segment = await journal.seal(this.#partition, await this.#repository.sequence(source))
      if (!segment) return

      const aggregator = new Aggregator()
      for await (const page of segment.pages) aggregator.add(page)
      const rows = toRows(aggregator)
      const backups = (await journal.backup?.(this.#partition, rows.backedUp)) ?? []
      if (!(await this.#repository.record(source, segment, rows, backups))) continue
      await journal.drop(this.#partition, segment)
      done = segment.isLast
    }
  }
}
