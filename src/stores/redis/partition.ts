import type { Batch, BatchResult, Restoration, Retention } from '../contract.js'
import { AcknowledgedLog, type AcknowledgedBatch } from './acknowledged.js'
import { balanceListKey } from './balance_list.js'
import type { Connection } from './connection.js'
import type { RedisJournal } from './journal.js'
import { stampKey } from './key_list.js'
import { Redo, type RedoReply } from './redo.js'
import { hasWritten, toRedo } from './redoable.js'
import { readReply } from './reply.js'
import { ScriptRequest, redoRequest, type KeyContext } from './request.js'
import type { Era } from './restorer.js'
import { BATCH_SCRIPT } from './scripts.js'

const DATA_LOSS = /^(LOST|REBUILD) /
const MOST_LOSSES = 3

export type PartitionParts = {
  connection: Connection
  journal: RedisJournal
  context: KeyContext
  report(restoration: Restoration): void
  supersede(memo: string): void
}

/**
 * Runs one partition's batches, and keeps those that changed anything. A producer's stamp is written
 * with its batch, so after a restart or a failover the stamps show which to send again.
 */
export class RedisPartition implements Retention {
  #parts: PartitionParts
  #number: number
  #log = new AcknowledgedLog()
  #redo = new Redo(this.#log, (batch, after) => this.#sendAgain(batch, after))
  #redone = 0
  /** That of the data which was last verified against the ledger, if that is on. */
  #era: Era | undefined
  #eraBytes = Buffer.alloc(0)
  /** `connection.breaks` when the data was last confirmed, and when a batch was last kept. */
  #confirmedAt = -1
  #keptAt = -1
  #confirming: Promise<void> | undefined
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
    return this.#redo.isWaiting || !this.#isConfirmed
  }

  /** `null` if the batch did not run, and never will. */
  async run(batch: Batch, purpose: 'apply' | 'cancel'): Promise<BatchResult | null> {
    this.#now = batch.now ?? this.#now
    for (let losses = 0; ;) {
      while (!this.#isConfirmed) await this.#confirm()
      if (purpose === 'apply') batch.previous = this.#log.producers.get(batch.producer)?.sequence
      const request = this.#request(batch, purpose)
      try {
        const reply = await this.#send(request.keys, [request.bytes, this.#eraBytes])
        if (Array.isArray(reply)) {
          await this.#provide(reply)
          continue
        }
        const result = readReply(batch, reply)
        if (result) this.#keep(batch, purpose === 'apply' ? request : undefined, reply, result)
        return result
      } catch (error) {
        this.#confirmedAt = -1
        if (++losses > MOST_LOSSES || !DATA_LOSS.test((error as Error).message)) throw error
      }
    }
  }

  async check(): Promise<void> {
    // A confirmation that is under way may have started too early.
    await this.#confirming?.catch(() => {})
    await this.#confirm()
  }

  checkpoint(): () => Promise<boolean> {
    const [mark, before] = [this.#log.mark(), this.#history]
    if (this.bytes === 0) return async () => true
    return async () => {
      await this.check()
      const isSafe = this.#history === before
      if (isSafe && !this.#redo.isWaiting) this.#log.release(mark)
      return isSafe
    }
  }

  shrink(): void {
    this.#log.shrink()
  }

  export(): Uint8Array[] {
    return this.#log.parts()
  }

  adopt(part: Uint8Array): Promise<void> {
    this.#log.adopt(part)
    return this.check()
  }

  get #isConfirmed(): boolean {
    return this.#confirmedAt === this.#parts.connection.breaks
  }

  /** Changes with each loss. Another process may then send a batch again, too late for a flush. */
  get #history(): string {
    const era = this.#era
    return `${this.#redone} ${era?.id} ${era && (era.server || this.#confirmedAt)}`
  }

  #request(batch: Batch, purpose: 'apply' | 'cancel'): ScriptRequest {
    const { journal, context } = this.#parts
    const keys = [stampKey(this.#number, batch.producer), balanceListKey(this.#number)]
    if (journal.backupSource) keys.push(...journal.keys(this.#number).slice(0, 5))
    return new ScriptRequest(batch, purpose, keys, context)
  }

  #send(keys: string[], args: (string | Buffer)[]): Promise<Buffer | Buffer[]> {
    return this.#parts.connection.run(BATCH_SCRIPT, keys, args) as Promise<Buffer | Buffer[]>
  }

  /** Gives the script what it has asked for before it can run a batch. */
  async #provide(reply: Buffer[]): Promise<void> {
    const { connection, context, journal } = this.#parts
    const [need, ...texts] = reply.map(String)
    if (need === 'balances') return context.balances.merge(texts[0])
    const evicted = texts.map((key) => key.slice(connection.prefix.length))
    await journal.restorer(this.#number).revive(evicted)
  }

  /** There is no `sent` for a batch in doubt that turned out to have run. */
  #keep(
    batch: Batch,
    sent: ScriptRequest | undefined,
    reply: Buffer,
    { outcomes }: BatchResult
  ): void {
    const { producer, sequence, operations } = batch
    const applied = new Uint8Array(operations.length)
    let isAsSent = !!sent
    for (let index = 0; index < operations.length; index++) {
      if (!hasWritten(operations[index], outcomes[index])) continue
      applied[index] = 1
      isAsSent &&= outcomes[index].verdict !== 'replayed'
    }
    if (!applied.includes(1)) return
    const { keys, bytes: request } = isAsSent
      ? sent!
      : this.#request(
          { ...batch, operations: operations.map((one, index) => toRedo(one, outcomes[index])) },
          'apply'
        )
    this.#log.add({ producer, sequence, at: Date.now(), keys, request, reply, applied }, !!sent)
    this.#keptAt = this.#parts.connection.breaks
  }

  /** Makes sure that Redis has all that the ledger has, and all that it acknowledged. */
  #confirm(): Promise<void> {
    return (this.#confirming ??= (async () => {
      const { connection, journal, report } = this.#parts
      const { breaks } = connection
      try {
        if (journal.backupSource) this.#enter(await journal.restorer(this.#number).verify())
        const calls = await this.#redo.run(await this.#findLost())
        if (calls > 0) report({ cause: 'lost', keys: 0, calls })
        this.#confirmedAt = breaks
      } catch (error) {
        this.#confirmedAt = -1
        throw error
      }
    })().finally(() => (this.#confirming = undefined)))
  }

  #enter(era: Era): void {
    // Redis and the ledger were both emptied, to start afresh.
    if (era.isFirst && this.#era && era.id !== this.#era.id) this.#log.release(this.#log.mark())
    this.#era = era
    this.#eraBytes = Buffer.from(era.id)
  }

  /** The last sequence that ran, for each producer of which Redis has lost a batch. */
  async #findLost(): Promise<Map<string, number>> {
    const lost = new Map<string, number>()
    let wasEmptied = false
    const asks = Array.from(this.#log.producers, async ([producer, { sequence, isOwn }]) => {
      const last = await this.#lastSequence(producer)
      if (last < sequence) lost.set(producer, last)
      wasEmptied ||= isOwn && last === 0
    })
    await Promise.all(asks)
    // With no ledger, keys that vanish from a running server were deleted on purpose, or evicted.
    if (wasEmptied && !this.#era && this.#keptAt === this.#parts.connection.breaks) {
      this.#log.release(this.#log.mark())
      lost.clear()
    }
    // New calls wait, so that they are decided on all that was acknowledged.
    if ([...lost.keys()].some((producer) => this.#log.producers.get(producer)?.isOwn))
      this.#confirmedAt = -1
    return lost
  }

  /** No sequence is as low as 0, so this batch never runs. */
  async #lastSequence(producer: string): Promise<number> {
    const batch = { producer, sequence: 0, partition: this.#number, now: this.#now, operations: [] }
    const { keys, bytes } = this.#request(batch, 'apply')
    const reply = await this.#send(keys, [bytes, this.#eraBytes])
    if (!Array.isArray(reply)) return reply.readDoubleLE()
    await this.#provide(reply)
    return this.#lastSequence(producer)
  }

  async #sendAgain(batch: AcknowledgedBatch, after?: AcknowledgedBatch): Promise<RedoReply> {
    const { keys, request, reply: first, applied } = batch
    const args = [redoRequest(request, this.#now), this.#eraBytes, first, Buffer.from(applied)]
    this.#redone++
    const reply = await (after
      ? this.#send([...keys, after.keys[0]], [...args, `${after.sequence}`])
      : this.#send(keys, args))
    if (!Array.isArray(reply)) return reply.readDoubleLE()
    if (`${reply[0]}` === 'redone') {
      for (const memo of reply.slice(2)) this.#parts.supersede(`${memo}`)
      return reply[1]
    }
    if (`${reply[0]}` !== 'early') await this.#provide(reply)
    return 'early'
  }
}
