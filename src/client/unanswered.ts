import type { Outcome } from '../core/operations.js'
import type { Batch } from '../stores/contract.js'

/** An operation's place in a batch that may have run. Any process can ask the store about it. */
export type Doubt = { batch: Batch; index: number }

/** How far the operation got: turned away at once, queued behind a late batch, or in that batch. */
type Stage = 'unsent' | 'queued' | Doubt

/** The store did not answer in time. Whether the operation ran may be known only later. */
export class Unanswered {
  readonly verdict = 'unanswered'
  readonly error: Error
  /** The caller has waited for a whole deadline already. */
  readonly waited: boolean
  /** Set until it is known whether the operation ran. */
  doubt: Doubt | undefined
  #outcome: Outcome | null = null
  #listener: ((outcome: Outcome | null) => void) | undefined

  constructor(error: Error, stage: Stage = 'unsent') {
    this.error = error
    this.waited = stage !== 'unsent'
    if (typeof stage === 'object') this.doubt = stage
  }

  /** Gives the outcome, or `null` if the operation never ran, as soon as that is certain. */
  whenKnown(listener: (outcome: Outcome | null) => void): void {
    if (this.doubt) this.#listener = listener
    else listener(this.#outcome)
  }

  resolve(outcome: Outcome | null): void {
    this.doubt = undefined
    this.#outcome = outcome
    this.#listener?.(outcome)
  }
}

export type Reply = Outcome | Unanswered
