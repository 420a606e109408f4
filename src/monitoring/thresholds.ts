import type { StoreClient } from '../client/store_client.js'
import { Unanswered } from '../client/unanswered.js'
import { counterKey } from '../core/entries.js'
import { QuotaThresholdReached } from '../core/events.js'
import { fractionOf } from '../core/fractions.js'
import { digest, markerKey } from '../core/keys.js'
import type { Entry, Outcome, Reading } from '../core/operations.js'
import type { Reporter } from '../core/reporter.js'
import { DAY } from '../core/windows/duration.js'
import type { Quota } from '../plans/quota.js'

const MOST_REMEMBERED = 100_000

/** The exact product is slow, so it is left for usage that is close to the threshold. */
function reaches(usage: number, limit: number, threshold: number): boolean {
  return (
    usage >= limit * (threshold - 0.001) && usage >= Math.max(1, fractionOf(limit, threshold, 'up'))
  )
}

/**
 * Emits each threshold once for a period, a limit and a reset. The first process to write the
 * threshold's record in the store claims it.
 */
export class Thresholds {
  #client: StoreClient
  #reporter: Reporter
  /** Until when each threshold is known to be taken, which spares the store the question. */
  #taken = new Map<string, number>()

  constructor(client: StoreClient, reporter: Reporter) {
    this.#client = client
    this.#reporter = reporter
  }

  /** A promise only if there is a threshold to claim. */
  check(quota: Quota, entry: Entry, reading: Reading, now: number): Promise<unknown> | undefined {
    const { rule } = entry
    if (quota.thresholds.length === 0 || entry.amount + entry.held <= 0) return
    if (rule.end > 0 && now >= rule.end) return
    const usage = quota.traits.countsLeases ? reading.held : reading.used - reading.covered

    let claims: Promise<void>[] | undefined
    for (const threshold of quota.thresholds) {
      if (!reaches(usage, rule.limit, threshold)) break
      const name = `${counterKey(entry)} ${rule.start} ${rule.limit} ${reading.resets} ${threshold}`
      if (this.#taken.get(name)! > now) continue
      ;(claims ??= []).push(this.#claim(name, quota, entry, threshold, reading, now))
    }
    return claims && Promise.all(claims)
  }

  /** For when the store's claims have been rolled back or erased. */
  forget(): void {
    this.#taken.clear()
  }

  async #claim(
    name: string,
    quota: Quota,
    { rule, shard, tenantId, subject, name: owner }: Entry,
    threshold: number,
    reading: Reading,
    now: number
  ): Promise<void> {
    const until = rule.end > 0 ? rule.end + rule.keep : now + DAY
    if (this.#taken.size >= MOST_REMEMBERED) this.#taken.clear()
    this.#taken.set(name, until)

    const settle = (outcome: Outcome | null): void => {
      if (!outcome) this.#taken.delete(name)
      else if (outcome.verdict !== 'applied') this.#taken.set(name, Number(outcome.text))
      else {
        this.#reporter.emit(QuotaThresholdReached, {
          tenantId: quota.shared ? null : tenantId,
          quota: quota.name,
          subject,
          threshold,
          used: quota.traits.countsLeases ? reading.held : reading.used,
          limit: rule.limit,
        })
      }
    }

    try {
      // It ends like the counter's key, so that an erasure finds it.
      const key = markerKey(shard, 'record', `${digest(name)}:${owner}`)
      const write = { expect: '', version: 'taken', text: String(until), ttl: until - now }
      const reply = await this.#client.send({ type: 'record', shard, entries: [], key, write }, now)
      if (reply instanceof Unanswered) reply.whenKnown(settle)
      else settle(reply)
    } catch (error) {
      this.#reporter.failure('A quota threshold could not be recorded', error)
    }
  }
}
