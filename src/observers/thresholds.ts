import type { Charge } from '../accounting/charge.js'
import { QuotaThresholdReached } from '../events.js'
import type { Reporter } from '../reporter.js'
import type { Gateway } from '../resilience/gateway.js'
import type { Outcome, Reading } from '../stores/contract.js'
import { digest, receiptKey } from '../stores/keys.js'
import { DAY } from '../windows/duration.js'

const MOST_REMEMBERED = 100_000

/**
 * Emits each threshold once for a period, a limit and a reset: whichever process first writes its
 * note in the store.
 */
export class Thresholds {
  #gateway: Gateway
  #reporter: Reporter
  /** Until when each threshold is known to be taken, which spares the store the question. */
  #taken = new Map<string, number>()

  constructor(gateway: Gateway, reporter: Reporter) {
    this.#gateway = gateway
    this.#reporter = reporter
  }

  /** A promise only if there is a threshold to claim. */
  check(charge: Charge, reading: Reading, now: number): Promise<unknown> | undefined {
    const { rule, key, quota } = charge
    if (quota.thresholds.length === 0 || charge.amount + charge.held <= 0) return
    if (rule.end > 0 && now >= rule.end) return
    const { marks } = charge.allowance
    const usage = quota.mode === 'concurrency' ? reading.held : reading.used - reading.covered

    let claims: Promise<void>[] | undefined
    for (let index = 0; usage >= marks[index]; index++) {
      const name = `${key} ${rule.start} ${rule.limit} ${reading.resets} ${quota.thresholds[index]}`
      if (this.#taken.get(name)! > now) continue
      ;(claims ??= []).push(this.#claim(name, charge, quota.thresholds[index], reading, now))
    }
    return claims && Promise.all(claims)
  }

  async #claim(
    name: string,
    charge: Charge,
    threshold: number,
    reading: Reading,
    now: number
  ): Promise<void> {
    const { rule, shard, owner, quota, subject } = charge
    const until = rule.end > 0 ? rule.end + rule.keep : now + DAY
    if (this.#taken.size >= MOST_REMEMBERED) this.#taken.clear()
    this.#taken.set(name, until)

    const settle = (outcome: Outcome | null): void => {
      if (!outcome) this.#taken.delete(name)
      else if (outcome.verdict !== 'applied') this.#taken.set(name, Number(outcome.text))
      else {
        this.#reporter.emit(QuotaThresholdReached, {
          tenantId: quota.shared ? null : owner.id,
          quota: quota.name,
          subject,
          threshold,
          used: quota.mode === 'concurrency' ? reading.held : reading.used,
          limit: rule.limit,
        })
      }
    }

    try {
      const key = receiptKey(shard, 'note', digest(name))
      const write = { expect: '', version: 'taken', text: String(until), ttl: until - now }
      const answer = await this.#gateway.send({ type: 'note', shard, entries: [], key, write }, now)
      if (answer.verdict === 'missed') answer.whenKnown(settle)
      else settle(answer)
    } catch (error) {
      this.#reporter.failure('A quota threshold could not be recorded', error)
    }
  }
}
