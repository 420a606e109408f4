import type { Bundle } from './bundle.js'
import type { Spool } from './spool.js'

const MOST_BYTES = 64 * 2 ** 20

type Sent = { bundle: Bundle; at: number }

/**
 * The bundles that the store has just been sent. A long backlog makes more batches than the store's
 * retention has room for, and its bundles are a tenth of that size, so they stand in for those.
 */
export class SentBundles {
  #spool: Spool
  #sent: Sent[] = []
  #bytes = 0
  /** Whether the retention may lack some of their batches. */
  #areNeeded = false
  #saving: Promise<unknown> = Promise.resolve()

  constructor(spool: Spool) {
    this.#spool = spool
  }

  add(bundle: Bundle): void {
    this.#sent.push({ bundle, at: performance.now() })
    this.#bytes += bundle.bytes.length
  }

  /** Call it when the retention has let go of batches that are not safe yet. */
  rely(): void {
    this.#areNeeded = this.#sent.length > 0
  }

  /** Lets go of those that were sent before this time, and of the oldest if there are too many. */
  release(before: number): void {
    while (this.#sent[0]?.at < before || this.#bytes > MOST_BYTES)
      this.#bytes -= this.#sent.shift()!.bundle.bytes.length
    this.#areNeeded &&= this.#sent.length > 0
  }

  /** The store may have lost them. Back in the spool they are adopted, and their slots tell. */
  saveAgain(): void {
    if (!this.#areNeeded) return
    const all = this.#sent.splice(0)
    ;[this.#bytes, this.#areNeeded] = [0, false]
    this.#saving = Promise.all([this.#saving, ...all.map(({ bundle }) => this.#save(bundle))])
  }

  async saved(): Promise<void> {
    await this.#saving
  }

  async #save(bundle: Bundle): Promise<void> {
    await this.#spool.saveAgain(bundle).catch(() => {
      this.add(bundle)
      this.rely()
    })
  }
}
