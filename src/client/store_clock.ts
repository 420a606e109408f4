import { invalidConfig, show } from '../core/errors.js'

/** The time that windows follow: the config's clock, or else an estimate of the store's. */
export class StoreClock {
  /** How far this process's clock was off, once that is known. Earlier timestamps lack it. */
  skew = 0

  #configured: { now(): number } | undefined
  #offset = 0
  #heard = false

  constructor(configured?: { now(): number }) {
    this.#configured = configured
  }

  /** False while this process has only its own clock to go by. */
  get isKnown(): boolean {
    return this.#heard || this.#configured !== undefined
  }

  /** What a batch carries in place of the store's own time. */
  get override(): number | undefined {
    return this.#configured && this.now()
  }

  now(): number {
    if (!this.#configured) return Date.now() + this.#offset
    const now = this.#configured.now()
    if (typeof now === 'number' && now >= 0) return Math.floor(now)
    throw invalidConfig('clock', `now() must return epoch ms, not ${show(now)}`)
  }

  /** The store read its clock between `sentAt` and now. The offset moves only if it must. */
  learn(storeNow: number, sentAt: number): void {
    this.#offset = Math.min(Math.max(this.#offset, storeNow - Date.now()), storeNow - sentAt)
    if (this.isKnown) return
    this.#heard = true
    this.skew = this.#offset
  }
}
