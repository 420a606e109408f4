import type { Backup, Journal } from '../stores/contract.js'
import { Aggregator } from './aggregator.js'
import type { LedgerRepository } from './repository.js'

/** Beyond this, as after a long SQL outage, a segment's backups take several transactions. */
const MOST_BACKUP_BYTES = 32 * 2 ** 20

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

  async #drain(): Promise<void> {
    const [journal, repository] = [this.#journal, this.#repository]
    const source = journal.source(this.#partition)
    for (let done = false; !done;) {
      const segment = await journal.seal(this.#partition, await repository.position(source))
      if (!segment) return

      let [backups, bytes]: [Backup[], number] = [[], 0]
      for await (const page of segment.backups ?? []) {
        backups.push(...page)
        for (const { key, value } of page) bytes += key.length + (value?.length ?? 0)
        if (bytes < MOST_BACKUP_BYTES) continue
        await repository.saveAhead(source, segment, backups)
        ;[backups, bytes] = [[], 0]
      }
      const aggregator = new Aggregator()
      await aggregator.addAll(segment.pages)

      if (!(await repository.record(source, segment, aggregator, backups))) continue
      await journal.drop(this.#partition, segment)
      done = segment.isLast
    }
  }
}
