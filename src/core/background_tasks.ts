import type { Reporter } from './reporter.js'

/** Work that has no caller to throw to. A failure is logged, and shutdown waits for the rest. */
export class BackgroundTasks {
  #reporter: Reporter
  #running = new Set<Promise<unknown>>()

  constructor(reporter: Reporter) {
    this.#reporter = reporter
  }

  /** `failure` is the message to log if the work throws. */
  run(failure: string, work: () => Promise<unknown>): Promise<unknown> {
    const running = work()
      .catch((error) => this.#reporter.failure(failure, error))
      .finally(() => this.#running.delete(running))
    this.#running.add(running)
    return running
  }

  async settled(): Promise<void> {
    await Promise.all(this.#running)
  }
}
