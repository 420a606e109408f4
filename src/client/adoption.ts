import { SETTLING_TIME } from '../core/counters/credits.js'
import { QuotaError, StoreFault } from '../core/errors.js'
import type { Reporter } from '../core/reporter.js'
import { DAY } from '../core/windows/duration.js'
import { parseBundleId, readBundle, type Contents } from './bundle.js'
import { LONGEST_DEFERRAL } from './deferred_refunds.js'
import type { Delivery } from './delivery.js'
import type { SentBundles } from './sent_bundles.js'
import type { Spool } from './spool.js'
import type { StoreClient } from './store_client.js'

/** The slots that keep a bundle from counting twice expire a day later. */
const TOO_OLD = SETTLING_TIME - DAY

type Parts = {
  client: StoreClient
  spool: Spool
  sent: SentBundles
  delivery: Delivery
  reporter: Reporter
  /** Whether this process is still going to send the bundle by itself. */
  isOwn(id: string): boolean
}

/** Charges the bundles that other processes have saved, whether or not those are still running. */
export class Adoption {
  #parts: Parts
  #running: Promise<void> | undefined
  /** When each deferred refund was first seen while its store was reachable. */
  #seenAt = new Map<string, number>()

  constructor(parts: Parts) {
    this.#parts = parts
  }

  run(): Promise<void> {
    return (this.#running ??= this.#run().finally(() => (this.#running = undefined)))
  }

  /** Resolves once what is in the spool now has been tried. */
  async runAnew(): Promise<void> {
    await this.#running
    await this.run()
  }

  async #run(): Promise<void> {
    const { client, spool, reporter, isOwn } = this.#parts
    const [stuck, seenAt] = [new Set<number>(), new Map<string, number>()]
    const breakers = [...client.breakers.values()]
    if (breakers.length > 0 && breakers.every(({ failure }) => failure)) return
    let count = 0
    for (const id of await spool.list()) {
      const { time, shard, kind } = parseBundleId(id) ?? {}
      if (shard === undefined || isOwn(id) || client.isStopped) continue
      const { partition, failure } = client.breaker(shard)
      // A later bundle may have the refund of a charge in this one, so it has to wait too.
      if (failure || stuck.has(partition)) continue
      if (kind === 'deferred') {
        seenAt.set(id, this.#seenAt.get(id) ?? performance.now())
        if (performance.now() - seenAt.get(id)! < LONGEST_DEFERRAL) continue
      }
      try {
        if (Date.now() - time! > TOO_OLD)
          throw new StoreFault('It is too old to tell whether it has been charged')
        count += await this.#adopt(id, shard)
      } catch (error) {
        if (error instanceof QuotaError)
          reporter.failureOnce(`The quota usage saved as ${id} cannot be charged`, error)
        else stuck.add(partition)
      }
    }
    this.#seenAt = seenAt
    if (count > 0)
      reporter.logger.info(
        { operations: count },
        'Quota usage that was saved in an outage has been charged'
      )
  }

  /** Returns how many operations the bundle had. */
  async #adopt(id: string, shard: number): Promise<number> {
    const { client, spool, sent, delivery } = this.#parts
    const bytes = await spool.load(id)
    if (!bytes) return 0
    let contents: Contents
    try {
      contents = readBundle(bytes)
    } catch (cause) {
      throw new StoreFault('It is damaged', cause)
    }

    if (contents.retained) await client.adopt(shard, contents.retained)
    const { isAnswered, faults } = await delivery.send(await delivery.prepare(contents))
    if (!isAnswered) throw new Error('The store did not answer')
    if (faults.length > 0) throw faults[0][1]
    if (!contents.retained) sent.add({ id, bytes })
    await spool.remove(id)
    return contents.items.length
  }
}
