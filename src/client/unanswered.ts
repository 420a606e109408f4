import type { Outcome } from '../core/operations.js'

/** How far the operation got: turned away at once, queued behind a late batch, or in that batch. */
type Stage = 'unsent' | 'queued' | 'sent'

/** The store did not answer in time. Whether the operation ran may be known only later. */
export class Unanswered {
  readonly verdict = 'unanswered'
  readonly error: Error
  /** The caller has waited for a whole deadline already. */
  readonly waited: boolean
  #outcome: Outcome | null | undefined
  #listener: ((outcome: Outcome | null) => void) | undefined

  constructor(error: Error, stage: Stage = 'unsent') {
    this.error = error
    this.waited = stage !== 'unsent'
    this.#outcome = stage === 'sent' ? undefined : null
  }

  get inDoubt(): boolean {
    return this.#outcome === undefined
  }

  /** Gives the outcome, or `null` if the operation never ran, as soon as that is certain. */
  whenKnown(listener: (outcome: Outcome | null) => void): void {
    if (this.#outcome === undefined) this.#listener = listener
    else listener(this.#outcome)
  }

  resolve(outcome: Outcome | null): void {
    this.#outcome = outcome
    this.#listener?.(outcome)
  }
}

export type Reply = Outcome | Unanswered
