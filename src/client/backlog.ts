import { readBundle, type Bundle, type Bundler } from './bundle.js'
import type { CircuitBreaker } from './circuit_breaker.js'
import type { Delivery, Sent } from './delivery.js'
import { OutageBuffer } from './outage_buffer.js'
import type { PendingOperation } from './pending_operation.js'
import type { SentBundles } from './sent_bundles.js'
import type { Spool } from './spool.js'
import type { StoreClock } from './store_clock.js'

const ITEMS_PER_BUNDLE = 1000
/** The most operations that are sent at once, and that a new call waits behind. */
const PAGE = 5000
const BUNDLES_PER_PAGE = 100
/** How long new calls follow the outage policy so that the backlog can go first. */
const LONGEST_HOLD = 2000
/** A saved bundle stays in memory too, up to this size, so that a short outage reads nothing back. */
const MOST_CACHED_BYTES = 4 * 2 ** 20

/** One of this process's bundles. Once it is saved, `bytes` may be gone. `folder`: it is in a file. */
type Entry = {
  id: string
  size: number
  bytes?: Buffer
  state: 'new' | 'saving' | 'saved'
  folder?: string
}

/** A bundle with what is to be sent of it. No `bytes` if that is not this process's job. */
type Prepared = { entry: Entry; list: PendingOperation[]; bytes?: Buffer }

export type BacklogParts = {
  bundler: Bundler
  spool: Spool
  sent: SentBundles
  delivery: Delivery
  clock: StoreClock
  onSaveFailed(error: unknown): void
  /** If they were saved, they stay in the spool to be tried again. */
  onFaults(faults: Sent['faults'], isSaved: boolean): void
}

/** This process's pending operations for one partition, oldest first: bundles, then a buffer. */
export class Backlog {
  readonly buffer = new OutageBuffer()

  #parts: BacklogParts
  #breaker: CircuitBreaker
  #entries = new Map<string, Entry>()
  #unsaved = new Set<Entry>()
  #bundled = 0
  #cachedBytes = 0
  #hasOwnTimes = false
  #draining: Promise<void> | undefined
  #saving = new Set<Promise<unknown>>()

  constructor(parts: BacklogParts, breaker: CircuitBreaker) {
    this.#parts = parts
    this.#breaker = breaker
  }

  get size(): number {
    return this.#bundled + this.buffer.size
  }

  get isEmpty(): boolean {
    return this.#entries.size + this.buffer.size === 0
  }

  get hasRetained(): boolean {
    return [...this.#entries.values()].some(({ size }) => size === 0)
  }

  get isDraining(): boolean {
    return this.#draining !== undefined
  }

  has(id: string): boolean {
    return this.#entries.has(id)
  }

  add(pending: PendingOperation): void {
    // A bundle's times are all from one clock.
    const hasOwnTimes = !this.#parts.clock.isKnown
    if (hasOwnTimes !== this.#hasOwnTimes) this.seal()
    this.#hasOwnTimes = hasOwnTimes
    this.buffer.add(pending)
  }

  /** Adds batches that the store has acknowledged, for a later process in case this one ends. */
  addRetained(retained: Uint8Array): void {
    const { bundler } = this.#parts
    this.#append(bundler.create(this.#breaker.shard, 'retained', { items: [], retained }), 0)
  }

  /** Turns the buffer into bundles. */
  seal(): Entry[] {
    const [all, entries] = [this.buffer.take(), [] as Entry[]]
    for (let from = 0; from < all.length; from += ITEMS_PER_BUNDLE) {
      const items = all.slice(from, from + ITEMS_PER_BUNDLE)
      const contents = { items, hasOwnTimes: this.#hasOwnTimes }
      const bundle = this.#parts.bundler.create(this.#breaker.shard, 'pending', contents)
      entries.push(this.#append(bundle, items.length))
    }
    return entries
  }

  /** Seals the buffer, and saves what is not saved yet. */
  async save(): Promise<void> {
    this.seal()
    for (const entry of this.#unsaved) {
      if (entry.state === 'new') this.#track(this.#save(entry))
    }
    await Promise.all(this.#saving)
  }

  /** Removes the oldest bundles that are not saved, beyond this many bytes. Gives their operations. */
  *dropUnsaved(mostBytes: number): Generator<PendingOperation[]> {
    const unsaved = [...this.#unsaved].filter(({ size, state }) => size > 0 && state === 'new')
    let bytes = unsaved.reduce((total, entry) => total + entry.bytes!.length, 0)
    for (const entry of unsaved) {
      if (bytes <= mostBytes) return
      bytes -= entry.bytes!.length
      this.#forget(entry)
      yield readBundle(entry.bytes!).items
    }
  }

  /** The operations that are saved only on this machine, as far as they are in memory too. */
  *inFiles(): Generator<[folder: string, PendingOperation[]]> {
    for (const { folder, bytes } of this.#entries.values())
      if (folder && bytes) yield [folder, readBundle(bytes).items]
  }

  /** Sends it all, or stops if the store does not answer. */
  drain(): Promise<void> {
    return (this.#draining ??= this.#drain().finally(() => {
      this.#draining = undefined
      this.#breaker.catchingUp = false
    }))
  }

  async #drain(): Promise<void> {
    const holdsUntil = performance.now() + LONGEST_HOLD
    for (let goesOn = true; goesOn && !this.isEmpty && !this.#breaker.failure;) {
      // Removals from the spool must keep up.
      if (this.#saving.size > 2 * BUNDLES_PER_PAGE) await Promise.all(this.#saving)
      if (this.#entries.size === 0) this.seal()
      const page: Prepared[] = []
      let size = 0
      for (const entry of this.#entries.values()) {
        if (page.length === BUNDLES_PER_PAGE || (size > 0 && size + entry.size > PAGE)) break
        const prepared = await this.#prepare(entry).catch(() => undefined)
        if (!prepared) return
        page.push(prepared)
        size += entry.size
      }

      // The calls that were turned away meanwhile go too, so that no new call overtakes them.
      const isLast = page.length === this.#entries.size && !this.buffer.hasDoubts && !this.#hasSkew
      for (const entry of isLast ? this.seal() : [])
        page.push({ entry, list: readBundle(entry.bytes!).items, bytes: entry.bytes })
      if (isLast || performance.now() > holdsUntil) this.#breaker.catchingUp = false
      goesOn = (await Promise.all(page.map((one) => this.#send(one)))).every(Boolean)
    }
  }

  get #hasSkew(): boolean {
    return this.#hasOwnTimes && this.buffer.size > 0
  }

  async #prepare(entry: Entry): Promise<Prepared> {
    const { spool, delivery, clock } = this.#parts
    // This process still has its retained batches. A bundle that is gone was sent by another.
    const bytes = entry.size > 0 && (entry.bytes ?? (await spool.load(entry.id)))
    if (!bytes) return { entry, list: [] }
    const contents = readBundle(bytes)
    const list = await delivery.prepare(contents, contents.hasOwnTimes ? clock.skew : 0)
    return { entry, list, bytes }
  }

  async #send({ entry, list, bytes }: Prepared): Promise<boolean> {
    const { delivery, spool, sent, onFaults } = this.#parts
    const { isAnswered, faults } = await delivery.send(list)
    if (!isAnswered) return false
    if (faults.length > 0) {
      if (entry.state !== 'saved') await this.save()
      onFaults(faults, entry.state === 'saved')
    } else {
      const { id, state } = entry
      if (bytes) sent.add({ id, bytes })
      if (state !== 'new') this.#track(spool.remove(id))
    }
    this.#forget(entry)
    return true
  }

  async #save(entry: Entry): Promise<void> {
    const { id, bytes } = entry
    entry.state = 'saving'
    try {
      entry.folder = (await this.#parts.spool.save({ id, bytes: bytes! })).folder
    } catch (error) {
      entry.state = 'new'
      return this.#parts.onSaveFailed(error)
    }
    entry.state = 'saved'
    if (!this.#unsaved.delete(entry)) return
    if (entry.size === 0 || this.#cachedBytes > MOST_CACHED_BYTES) entry.bytes = undefined
    else this.#cachedBytes += bytes!.length
  }

  #track(work: Promise<void>): void {
    const tracked = work.finally(() => this.#saving.delete(tracked))
    this.#saving.add(tracked)
  }

  #append({ id, bytes }: Bundle, size: number): Entry {
    const entry: Entry = { id, size, bytes, state: 'new' }
    this.#entries.set(id, entry)
    this.#unsaved.add(entry)
    this.#bundled += size
    return entry
  }

  #forget(entry: Entry): void {
    if (!this.#entries.delete(entry.id)) return
    this.#bundled -= entry.size
    if (!this.#unsaved.delete(entry)) this.#cachedBytes -= entry.bytes?.length ?? 0
  }
}
