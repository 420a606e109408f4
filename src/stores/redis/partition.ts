import { SETTLING_TIME } from '../../core/counters/credits.js'
import { SHARD_TAGS } from '../../core/keys.js'
import { DAY } from '../../core/windows/duration.js'
import type { Batch, BatchResult, Restoration, Retention } from '../contract.js'
import { AcknowledgedLog, type AcknowledgedBatch } from './acknowledged.js'
import { balanceListKey } from './balance_list.js'
import type { Connection } from './connection.js'
import type { RedisJournal } from './journal.js'
import { readReply } from './reply.js'
import { ScriptRequest, previousOf, redoRequest, type KeyContext } from './request.js'
import { BATCH_SCRIPT } from './scripts.js'

/** By then a stamp may have expired, and would no longer show that its batch ran. */
const TOO_OLD = SETTLING_TIME - DAY
/** How long an adopted batch waits for another process to send the one before it again. */
const LONGEST_GAP = 10_000

const DATA_LOSS = /^(LOST|REBUILD) /

export type PartitionParts = {
  connection: Connection
  journal: RedisJournal
  context: KeyContext
  report(restoration: Restoration): void
}

/**
 * Runs one partition's batches, and keeps those that changed anything. A producer's stamp is written
 * with its batch, so after a restart or a failover the stamps show which to send again.
 */
export class RedisPartition implements Retention {
  #parts: PartitionParts
  #number: number
  #log = new AcknowledgedLog()
  /** That of the data which was last verified against the ledger. Blank with no ledger. */
  #era = ''
  /** `connection.breaks` when the data was last confirmed, and when a batch was last kept. */
  #confirmedAt = -1
  #keptAt = -1
  #confirming: Promise<void> | undefined
  #redone = 0
  /** Since when a lost batch has been waiting for the one before it. */
  #gapSince: number | undefined
  /** The last batch's own time, if batches carry one. */
  #now: number | undefined

  constructor(parts: PartitionParts, number: number) {
    this.#parts = parts
    this.#number = number
  }

  get bytes(): number {
    return this.#log.bytes
  }

  get isInDoubt(): boolean {
    return this.#confirmedAt !== this.#parts.connection.breaks
  }

  /** `null` if the batch did not run, and never will. */
  async run(batch: Batch, purpose: 'apply' | 'cancel'): Promise<BatchResult | null> {
    this.#now = batch.now ?? this.#now
    for (let attempt = 1; ; attempt++) {
      while (this.isInDoubt) await this.#confirm()
      if (purpose === 'apply') batch.previous = this.#log.producers.get(batch.producer)?.sequence
      const request = this.#request(batch, purpose)
      let reply: Buffer | undefined
      try {
        reply = await this.#send(request.keys, [request.bytes, this.#era])
      } catch (error) {
        if (attempt > 3 || !DATA_LOSS.test((error as Error).message)) throw error
      }
      if (!reply) continue
      const result = readReply(batch, reply)
      if (result) this.#keep(batch, purpose === 'apply' ? request : undefined, reply, result)
      return result
    }
  }

  checkpoint(): () => Promise<boolean> {
    // After a loss, another process may have sent these batches again, too late for the flush.
    const history = (): string => (this.#era && `${this.#era} ${this.#confirmedAt} `) + this.#redone
    const [mark, before] = [this.#log.mark(), history()]
    if (this.bytes === 0) return async () => true
    return async () => {
      await this.#confirmAnew()
      const isSafe = history() === before
      if (isSafe && this.#gapSince === undefined) this.#log.release(mark)
      return isSafe
    }
  }

  shrink(): void {
    this.#log.shrink()
  }

  export(): Uint8Array[] {
    return this.#log.parts()
  }

  async adopt(chunk: Uint8Array): Promise<void> {
    this.#log.adopt(chunk)
    this.#keptAt = -1
    await this.#confirmAnew()
  }

  #request(batch: Batch, purpose: 'apply' | 'cancel'): ScriptRequest {
    const { journal, context } = this.#parts
    const keys = [`${SHARD_TAGS[this.#number]}w:${batch.producer}`, balanceListKey(this.#number)]
    if (journal.backupSource) keys.push(...journal.keys(this.#number).slice(0, 5))
    return new ScriptRequest(batch, purpose, keys, context)
  }

  /** Returns nothing if the script needed something first, and has to be sent again. */
  async #send(keys: string[], args: (string | Buffer)[]): Promise<Buffer | undefined> {
    const { connection, context, journal } = this.#parts
    try {
      const reply = (await connection.run(BATCH_SCRIPT, keys, args)) as Buffer | Buffer[]
      if (!Array.isArray(reply)) return reply
      const [need, ...texts] = reply.map(String)
      if (need === 'balances') context.balances.merge(texts[0])
      else {
        const evicted = texts.map((key) => key.slice(connection.prefix.length))
        await journal.restorer(this.#number).revive(evicted)
      }
    } catch (error) {
      this.#confirmedAt = -1
      throw error
    }
  }

  async #sendUntilRun(keys: string[], args: (string | Buffer)[]): Promise<Buffer> {
    return (await this.#send(keys, args)) ?? this.#sendUntilRun(keys, args)
  }

  /** There is no `sent` for a batch in doubt that turned out to have run. */
  #keep(batch: Batch, sent: ScriptRequest | undefined, reply: Buffer, result: BatchResult): void {
    const { producer, sequence, operations } = batch
    const applied = Buffer.allocUnsafe(operations.length)
    let changes = false
    for (let index = 0; index < operations.length; index++) {
      const operation = operations[index]
      const isRead =
        operation.type === 'charge'
          ? operation.enforcement === 'check'
          : operation.type === 'record'
      applied[index] = Number(!isRead && result.outcomes[index].verdict === 'applied')
      changes ||= applied[index] === 1
    }
    if (!changes) return
    const { keys, bytes: request } = sent ?? this.#request(batch, 'apply')
    this.#log.add({ producer, sequence, at: Date.now(), keys, request, reply, applied }, !!sent)
    this.#keptAt = this.#parts.connection.breaks
  }

  /** A confirmation that is under way may have started too early. */
  async #confirmAnew(): Promise<void> {
    await this.#confirming?.catch(() => {})
    await this.#confirm()
  }

  /** Makes sure that Redis has all that the ledger has, and all that it acknowledged. */
  #confirm(): Promise<void> {
    return (this.#confirming ??= (async () => {
      const { connection, journal } = this.#parts
      const { breaks } = connection
      const era = journal.backupSource && (await journal.restorer(this.#number).verify())
      // Redis and the ledger were both emptied, to start afresh.
      if (era?.isFirst && this.#era && era.id !== this.#era) this.#log.release(this.#log.mark())
      this.#era = era?.id ?? ''
      await this.#redoLost()
      this.#confirmedAt = breaks
    })().finally(() => (this.#confirming = undefined)))
  }

  /** The last sequence that ran, for each producer of which Redis has lost a batch. */
  async #findLost(): Promise<Map<string, number>> {
    const lost = new Map<string, number>()
    const asks = Array.from(this.#log.producers, async ([producer, { sequence }]) => {
      const blank = { producer, sequence: 0, partition: this.#number, now: this.#now }
      const { keys, bytes } = this.#request({ ...blank, operations: [] }, 'apply')
      const last = (await this.#sendUntilRun(keys, [bytes, this.#era])).readDoubleLE()
      if (last < sequence) lost.set(producer, last)
    })
    await Promise.all(asks)
    return lost
  }

  async #redoLost(): Promise<void> {
    const { connection, report } = this.#parts
    const lost = await this.#findLost()
    // With no ledger, keys that vanish from a running server were deleted on purpose, or evicted.
    if (!this.#era && this.#keptAt === connection.breaks && [...lost.values()].includes(0)) {
      return this.#log.release(this.#log.mark())
    }

    const waits = performance.now() - (this.#gapSince ?? Infinity) < LONGEST_GAP
    let calls = 0
    // Adopted batches may be out of order, so one that had to wait is tried again.
    for (let goesOn = lost.size > 0; goesOn;) {
      goesOn = false
      for (const batch of this.#log.batches()) {
        const [last, known] = [lost.get(batch.producer), this.#log.producers.get(batch.producer)]
        if (last === undefined || batch.sequence <= last) continue
        // The stamp would then say that the batches before it had run.
        if (waits && !known?.isOwn && previousOf(batch.request) > last) continue
        ;[goesOn, this.#confirmedAt] = [true, -1]
        const count = Date.now() - batch.at < TOO_OLD ? await this.#redo(batch) : undefined
        calls += count ?? 0
        lost.set(batch.producer, batch.sequence)
        if (batch.sequence < (known?.sequence ?? 0)) continue
        lost.delete(batch.producer)
        // One that is too old, or has been cancelled since, must not be asked for again.
        if (count === undefined) this.#log.producers.delete(batch.producer)
      }
    }
    this.#gapSince = lost.size > 0 ? (this.#gapSince ?? performance.now()) : undefined
    if (calls > 0) report({ cause: 'lost', keys: 0, calls })
  }

  /** Returns how many operations it applied, or nothing if the batch will never run. */
  async #redo(batch: AcknowledgedBatch): Promise<number | undefined> {
    const { sequence, keys, request, reply, applied } = batch
    const args = [redoRequest(request, this.#now), this.#era, reply, Buffer.from(applied)]
    this.#redone++
    const answer = await this.#sendUntilRun(keys, args)
    if (answer.length > 8) return applied.reduce((count, byte) => count + byte, 0)
    if (answer.readDoubleLE() >= sequence) return 0
  }
}
