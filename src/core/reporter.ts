import type { Logger } from '@adonisjs/core/logger'
import type { EmitterService } from '@adonisjs/core/types'

/** Emits events and writes log lines. A listener's error never reaches the caller. */
export class Reporter {
  readonly logger: Pick<Logger, 'info' | 'warn' | 'error'>
  #emitter: Pick<EmitterService, 'emit'>
  #logged = new Set<string>()

  constructor(logger: Reporter['logger'], emitter: Pick<EmitterService, 'emit'>) {
    this.logger = logger
    this.#emitter = emitter
  }

  emit<Fields>(Event: new (fields: Fields) => object, fields: Fields): void {
    this.#emitter
      .emit(Event, new Event(fields))
      .catch((error: unknown) => this.failure(`A listener of ${Event.name} failed`, error))
  }

  /** For work that has no caller left to throw to. */
  failure(message: string, error: unknown): void {
    this.logger.error({ err: error }, message)
  }

  /** For a failure that would otherwise be logged with every call. */
  failureOnce(message: string, error: unknown): void {
    if (!this.#logged.has(message)) this.failure(message, error)
    this.#logged.add(message)
  }
}
