import { withTimeout } from '../core/timeout.js'
import type { Bundle } from './bundle.js'

/** With the half second until a bundle is made, this leaves time to try the next place. */
const PATIENCE = 250
/** How long a place that has failed is tried last. */
const SHUNNED_FOR = 5000

/** Somewhere that bundles outlive the process. */
export interface SpoolPlace {
  /** Set if it is on this machine's disk. */
  readonly folder?: string
  save(bundle: Bundle): Promise<void>
  /** Nothing if it does not have the bundle. */
  load(id: string): Promise<Buffer | undefined>
  remove(id: string): Promise<void>
  list(): Promise<string[]>
}

/** Saves each bundle in the first place that takes it. It does no harm if two have it. */
export class Spool {
  #places: SpoolPlace[]
  #failedAt = new Map<SpoolPlace, number>()
  #saving = new Map<string, Promise<unknown>>()
  #removing = new Map<string, Promise<void>>()

  constructor(places: SpoolPlace[]) {
    this.#places = places
  }

  get hasPlaces(): boolean {
    return this.#places.length > 0
  }

  /** Returns the place that took it, and rejects if none did. */
  async save(bundle: Bundle): Promise<SpoolPlace> {
    const attempts: Promise<SpoolPlace>[] = []
    for (const place of this.#inOrder()) {
      attempts.push(place.save(bundle).then(() => place))
      const all = Promise.allSettled(attempts).then(() => {
        if (this.#saving.get(bundle.id) === all) this.#saving.delete(bundle.id)
      })
      this.#saving.set(bundle.id, all)
      try {
        return await withTimeout(attempts.at(-1)!, PATIENCE, 'The spool')
      } catch {
        this.#failedAt.set(place, performance.now())
      }
    }
    return Promise.any(attempts)
  }

  /** Nothing if it has been removed. Rejects if a place that may have it is unreachable. */
  async load(id: string): Promise<Buffer | undefined> {
    let failure: unknown
    for (const place of this.#inOrder()) {
      const bytes = await place.load(id).catch((error) => void (failure = error))
      if (bytes) return bytes
    }
    if (failure) throw failure
  }

  /** A copy that cannot be removed now is found again later, and then has nothing left to charge. */
  remove(id: string): Promise<void> {
    const removing = this.#remove(id).finally(() => this.#removing.delete(id))
    this.#removing.set(id, removing)
    return removing
  }

  /** Saves one whose removal may still be under way. */
  async saveAgain(bundle: Bundle): Promise<void> {
    await this.#removing.get(bundle.id)
    await this.save(bundle)
  }

  /** What the places that answer have, oldest first. */
  async list(): Promise<string[]> {
    const lists = this.#places.map(async (place) => {
      try {
        return await withTimeout(place.list(), 8 * PATIENCE, 'The spool')
      } catch {
        this.#failedAt.set(place, performance.now())
        return []
      }
    })
    return [...new Set((await Promise.all(lists)).flat())].sort()
  }

  async #remove(id: string): Promise<void> {
    await this.#saving.get(id)
    await Promise.allSettled(this.#places.map((place) => place.remove(id)))
  }

  #inOrder(): SpoolPlace[] {
    const isShunned = (place: SpoolPlace): number =>
      Number(performance.now() - (this.#failedAt.get(place) ?? -Infinity) < SHUNNED_FOR)
    return this.#places.toSorted((a, b) => isShunned(a) - isShunned(b))
  }
}
