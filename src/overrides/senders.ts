// The ways in which the records of overrides are read and written.
import { newProducerId } from '../client/queues.js'
import type { StoreClient } from '../client/store_client.js'
import { Unanswered } from '../client/unanswered.js'
import { StoreFault } from '../core/errors.js'
import { SHARED_SHARD } from '../core/keys.js'
import type { Outcome, RecordOperation } from '../core/operations.js'
import { withTimeout } from '../core/timeout.js'
import { recordText } from '../stores/redis/backups.js'
import type { Send } from './records.js'

/** The store did not answer. `reply` tells later whether the operation ran. */
export class NoAnswer extends Error {
  readonly reply: Unanswered

  constructor(reply: Unanswered) {
    super(reply.error.message)
    this.reply = reply
  }
}

/** For work that a caller waits for. It has the deadline and the circuit breaker of any call. */
export function foregroundSender(client: StoreClient): Send {
  return async (operation) => {
    const reply = await client.send(operation, client.clock.now())
    if (reply instanceof Unanswered) throw new NoAnswer(reply)
    return reply
  }
}

/**
 * For polls. They bypass the circuit breaker, because a slow one is no reason to turn calls away.
 * Reads that are made together share a batch.
 */
export function backgroundSender(client: StoreClient, timeout: number): Send {
  const { store, clock } = client
  const producer = newProducerId()
  let sequence = 0
  let last: Promise<unknown> = Promise.resolve()
  let open: { operations: RecordOperation[]; outcomes: Promise<Outcome[]> } | undefined

  async function apply(operations: RecordOperation[]): Promise<Outcome[]> {
    if (open?.operations === operations) open = undefined
    const partition = client.partitionOf(SHARED_SHARD)
    const batch = { producer, sequence: ++sequence, partition, now: clock.override, operations }
    return (await withTimeout(store.apply(batch), timeout, 'The store')).outcomes
  }

  return async (operation) => {
    if (store.applyNow) return store.applyNow(operation, clock.now())
    if (!open || open.operations.length >= store.batchSize) {
      const operations: RecordOperation[] = []
      open = { operations, outcomes: last.then(() => apply(operations)) }
      last = open.outcomes.catch(() => {})
    }
    const index = open.operations.push(operation) - 1
    const outcome = (await open.outcomes)[index]
    if (outcome.verdict !== 'damaged') return outcome
    throw new StoreFault(`The store's key ${outcome.text} has a damaged value: delete it`)
  }
}

/** Reads what the ledger has of Redis's records. Nothing with no ledger, or on another store. */
export function backupSender({ store, clock }: StoreClient, timeout: number): Send | undefined {
  const source = Reflect.get(store, 'builtIn') === 'redis' && store.journal?.backupSource
  if (!source) return
  return async ({ key }) => {
    const [backup] = await withTimeout(source.find([key]), timeout, 'The ledger')
    return { verdict: 'skipped', at: clock.now(), readings: [], text: recordText(backup) }
  }
}
