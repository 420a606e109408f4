import { blankRead } from '../core/entries.js'
import { QuotaStoreRestored } from '../core/events.js'
import type { Reporter } from '../core/reporter.js'
import type { Restoration, Retention } from '../stores/contract.js'
import type { SentBundles } from './sent_bundles.js'
import type { StoreClient } from './store_client.js'

/** With no ledger to say when a batch is safe: longer than a master is cut off before its failover. */
const KEPT_FOR = 60_000
const CHECKPOINT_EVERY = 10_000

const MOST_BYTES = { withLedger: 192 * 2 ** 20, without: 32 * 2 ** 20 }

const MESSAGES: Record<Restoration['cause'], string> = {
  empty: 'The quota store had lost its data, and has been rebuilt from the ledger',
  stale: 'The quota store had older data than the ledger, and has been rebuilt from it',
  evicted: 'The quota store had lost keys, which have been restored. Check that it does not evict',
  lost: 'The quota store had lost calls that it acknowledged, which have been charged again',
}

/** Looks after the batches that the store has acknowledged but could still lose. */
export class RetentionWatch {
  /** Set by the ledger. A flush makes them safe. */
  flush: (() => void) | undefined

  #client: StoreClient
  #sent: SentBundles
  #checkpoints: { at: number; releases: (() => Promise<unknown>)[] }[] = []

  constructor(client: StoreClient, sent: SentBundles, reporter: Reporter) {
    const { store } = client
    let evictedAt = -Infinity
    this.#client = client
    this.#sent = sent
    if (!store.retention) return
    store.onRestored = (restoration) => {
      const fields = { dependency: store.dependency, ...restoration }
      reporter.emit(QuotaStoreRestored, fields)
      if (restoration.cause === 'lost') sent.saveAgain()
      if (restoration.cause === 'evicted') {
        // A server that evicts does so all the time.
        if (performance.now() - evictedAt < KEPT_FOR) return
        evictedAt = performance.now()
      }
      reporter.logger.warn(fields, MESSAGES[restoration.cause])
    }
  }

  tick(): void {
    const client = this.#client
    const all: Retention[] = []
    for (const { partition, shard, failure } of client.breakers.values()) {
      const retention = client.store.retention?.(partition)
      if (!retention?.bytes) continue
      all.push(retention)
      if (!retention.isInDoubt || failure) continue
      // An idle process would notice neither a loss nor an outage, in which the batches are saved.
      const read = client.send(blankRead(shard), client.clock.now())
      void Promise.allSettled([read, retention.check()])
    }

    const total = (): number => all.reduce((sum, { bytes }) => sum + bytes, 0)
    const most = this.flush ? MOST_BYTES.withLedger : MOST_BYTES.without
    if (!this.flush) this.#releaseOld(all)
    else if (total() > 0.75 * most) this.flush()
    if (total() > most) this.#sent.rely()
    while (total() > most) all.reduce((a, b) => (a.bytes > b.bytes ? a : b)).shrink()
    // Only after an outage is it known whether the store has lost anything.
    const isDown = [...client.breakers.values()].some(({ failure }) => failure)
    this.#sent.release(isDown ? -Infinity : performance.now() - KEPT_FOR - CHECKPOINT_EVERY)
  }

  #releaseOld(all: Retention[]): void {
    const [checkpoints, now] = [this.#checkpoints, performance.now()]
    if (all.length > 0 && now - (checkpoints.at(-1)?.at ?? -Infinity) >= CHECKPOINT_EVERY)
      checkpoints.push({ at: now, releases: all.map((retention) => retention.checkpoint()) })
    if (now - checkpoints[0]?.at >= KEPT_FOR)
      for (const release of checkpoints.shift()!.releases) release().catch(() => {})
  }
}
