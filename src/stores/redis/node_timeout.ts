import dns from 'node:dns'
import { isIP } from 'node:net'

/**
 * How long to wait for one of several nodes. It is short, so that a dead one is soon passed over.
 * But ioredis counts the name lookup too, so the slowest lookup so far is added.
 */
export class NodeTimeout {
  #shortest: number
  #longest: number
  #onLonger: (timeout: number) => void
  #slowestLookup = 0
  #lookingUp = new Set<string>()

  constructor(shortest: number, longest: number, onLonger: (timeout: number) => void) {
    this.#shortest = shortest
    this.#longest = longest
    this.#onLonger = onLonger
  }

  /** Call it when a node has failed, to learn whether its name is slow to look up. */
  timeLookup(host: string | undefined): void {
    if (!host || isIP(host) || this.#lookingUp.has(host)) return
    const startedAt = performance.now()
    this.#lookingUp.add(host)
    dns.lookup(host, {}, (error) => {
      const took = Math.ceil(performance.now() - startedAt)
      this.#lookingUp.delete(host)
      if (error || took <= this.#slowestLookup) return
      this.#slowestLookup = took
      this.#onLonger(Math.min(this.#shortest + took, this.#longest))
    })
  }
}
