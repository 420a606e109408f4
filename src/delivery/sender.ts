import { DeliveryFailed } from '../core/events.js'
import type { Reporter } from '../core/reporter.js'
import { withTimeout } from '../core/timeout.js'
import type { FindTenant } from '../usage/present_limits.js'
import { LEASE, type Claim, type Outbox } from './outbox.js'
import { describeError, finish, postpone, retryLater, setAside } from './outcomes.js'
import { CALL_TIMEOUT, Preparer } from './preparer.js'
import { toChange, toFailure, type DeliveryRow } from './rows.js'
import type { DeliverySummary, SendFailure, Target } from './types.js'

export type SenderParts = {
  outbox: Outbox
  reporter: Reporter
  findTenant: FindTenant | undefined
  now(): number
  /** Aborted at shutdown. */
  signal: AbortSignal
}

/** Sends one destination's deliveries. The ledger records each before and after its send. */
export class Sender {
  #target: Target
  #parts: SenderParts
  #preparer: Preparer
  #isFailing = false

  constructor(target: Target, parts: SenderParts) {
    this.#target = target
    this.#parts = parts
    this.#preparer = new Preparer(target, parts.outbox, parts.findTenant)
  }

  /** Sends what was due by `dueBy`, and adds to the summary. */
  async run(dueBy: number, summary: DeliverySummary): Promise<void> {
    const { outbox, now, signal } = this.#parts
    while (!signal.aborted) {
      const claim = await outbox.claim(this.#target.name, dueBy, now)
      if (!claim) return
      const ended = await this.#work(claim)
      this.#report(ended, summary)
      // The destination seems to be away, so the rest can wait for the next run.
      if (ended.every(({ state }) => state === 'pending')) return
    }
  }

  /** Resolves with the rows whose claim it has ended. */
  async #work(claim: Claim): Promise<DeliveryRow[]> {
    const { outbox, now } = this.#parts
    const { rows } = claim
    const unprepared = await this.#each([...rows.keys()], claim.at + LEASE / 3, async (index) => {
      rows[index] = await this.#preparer.prepare(rows[index], claim.at)
    })
    for (const index of unprepared) postpone(rows[index], now())

    const firstSends = new Set(rows.filter((row) => row.claim && row.first_sent_at === null))
    for (const row of rows.filter((one) => one.claim)) {
      row.first_sent_at ??= claim.at
      row.last_sent_at = claim.at
    }
    const held = await outbox.save(claim, rows)
    const ended = held.filter((row) => !row.claim)
    // Announced now, since the next save can fail and these are set aside already.
    this.#announce(ended)

    const ready = held.filter((row) => row.claim)
    const byTenant = new Map<string, DeliveryRow[]>()
    for (const row of ready) byTenant.set(row.tenant, [...(byTenant.get(row.tenant) ?? []), row])
    const until = claim.at + LEASE - 2 * CALL_TIMEOUT
    const unsent = await this.#each([...byTenant.values()], until, (own) =>
      this.#send(own, firstSends)
    )
    for (const row of unsent.flat()) {
      if (firstSends.has(row)) row.first_sent_at = row.last_sent_at = null
      postpone(row, now())
    }
    const settled = await outbox.save(claim, ready)
    this.#announce(settled)
    return [...ended, ...settled]
  }

  /** Works on several items at once. Resolves with those that it could not start by `until`. */
  async #each<T>(items: T[], until: number, work: (item: T) => Promise<void>): Promise<T[]> {
    const { now, signal } = this.#parts
    let next = 0
    const worker = async (): Promise<void> => {
      while (next < items.length && now() < until && !signal.aborted) await work(items[next++])
    }
    await Promise.all(Array.from({ length: this.#target.concurrency }, worker))
    return items.slice(next)
  }

  async #send(rows: DeliveryRow[], firstSends: Set<DeliveryRow>): Promise<void> {
    const failures = await this.#call(rows)
    const now = this.#parts.now()
    for (const row of rows) {
      // `send` may pass on some client's reply, which is no list of failures.
      const failure = failures.find((one) => one?.id === row.id && one.outcome !== undefined)
      const reason = String(failure?.reason ?? 'The destination gave no reason')
      if (!failure) finish(row, 'sent')
      else if (failure.outcome !== 'refused') retryLater(row, reason, now)
      else {
        row.attempts++
        // This refusal says nothing about an earlier send whose reply was lost.
        if (firstSends.has(row)) row.first_sent_at = row.last_sent_at = null
        setAside(row, firstSends.has(row) ? 'refused' : 'unknown', reason, now)
      }
    }
  }

  async #call(rows: DeliveryRow[]): Promise<SendFailure[]> {
    const giveUp = new AbortController()
    try {
      const sending = this.#target.send(rows.map(toChange), { signal: giveUp.signal })
      const reply = await withTimeout(Promise.resolve(sending), CALL_TIMEOUT, 'The destination')
      return Array.isArray(reply) ? reply : []
    } catch (error) {
      giveUp.abort()
      const reason = `"send" threw ${describeError(error)}`
      return rows.map(({ id }) => ({ id, outcome: 'retry', reason }))
    }
  }

  #announce(rows: DeliveryRow[]): void {
    for (const row of rows.filter(({ state }) => state === 'failed'))
      this.#parts.reporter.emit(DeliveryFailed, toFailure(row))
  }

  #report(rows: DeliveryRow[], summary: DeliverySummary): void {
    const { logger } = this.#parts.reporter
    const [sent, retrying, failed] = ['sent', 'pending', 'failed'].map((state) =>
      rows.filter((row) => row.state === state)
    )
    summary.sent += sent.length
    summary.retrying += retrying.length
    summary.setAside += failed.length

    const fields = (some: DeliveryRow[]): object => ({
      destination: this.#target.name,
      changes: some.length,
      reason: some[0].details.reason,
    })
    if (failed.length > 0)
      logger.error(fields(failed), 'Usage was set aside: run "node ace quotas:deliveries"')
    const troubled = retrying.filter(({ details }) => details.reason)
    if (troubled.length > 0 && !this.#isFailing)
      logger.warn(fields(troubled), 'Usage could not be delivered, and will be tried again')
    this.#isFailing = troubled.length > 0
  }
}
