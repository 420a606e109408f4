import { NEVER, type ChargeOperation, type Entry } from '../../core/operations.js'
import type { Reading, Rule } from '../../core/operations.js'
import { floorTo } from '../../core/windows/duration.js'

/** In `blockedUntil`: a block may be running, and the store's answer does not tell until when. */
export const UNKNOWN_BLOCK = -1

export type Asked = Pick<ChargeOperation, 'enforcement' | 'lease'>

type Amounts = Pick<Entry, 'rule' | 'amount' | 'held'>

/** Units that are taken to have been charged at a time. */
export type PastCharge = [at: number, amount: number]

/** What the store last said of a counter. It is changed in place, to leave no old garbage. */
export class LastReading {
  rule: Rule
  at = 0
  /** The usage that counts against the limit, and the usage that credits paid for. */
  used = 0
  covered = 0
  credits = 0
  /** In any reading so far. Credits that are spent or have expired can still pay, or come back. */
  hadCredits = false
  overage = 0
  resetAt = 0
  resets = 0
  /** At least `newest` units of `used` were charged at `chargedAt` or later. */
  newest = 0
  chargedAt = 0
  blockedUntil = 0
  blockedCeiling = 0
  /** Only this process's holds, since it would not learn that another process has ended one. */
  held = 0
  /** None of those holds lapses before this. */
  heldUntil = 0

  constructor(rule: Rule) {
    this.rule = rule
  }

  /** `charge` is the operation that got the reading, if it was one. `wrote`: it was applied. */
  update(
    entry: Amounts,
    reading: Reading,
    at: number,
    charge: Asked | undefined,
    wrote: boolean
  ): void {
    if (reading.resets !== this.resets) this.blockedUntil = 0
    this.rule = entry.rule
    this.at = at
    this.used = reading.used - reading.covered
    this.covered = reading.covered
    this.credits = reading.credits
    this.hadCredits ||= reading.credits + reading.covered > 0
    this.overage = reading.overage
    this.resetAt = reading.resetAt
    this.resets = reading.resets
    this.newest = 0

    if (reading.retryAt > 0) this.#refused(entry, reading, charge?.enforcement === 'enforce')
    else if (charge && charge.enforcement !== 'force') this.blockedUntil = 0
    if (wrote && entry.amount > 0 && reading.paid.length === 0) {
      this.newest = Math.min(entry.amount, this.used)
      this.chargedAt = at
    }
    if (wrote && entry.held > 0) this.#hold(entry.held, at + charge!.lease!.duration)
    if (this.held > reading.held) this.held = reading.held
  }

  /**
   * Charges, oldest first, that add up to `used` and leave the counter no later than the real ones.
   * The reading does not say when those were made, so these are as old as it allows.
   */
  pastCharges(): PastCharge[] {
    const { rule, at, used, resetAt, newest, chargedAt } = this
    const { step, life, rate } = rule
    switch (rule.kind) {
      case 'trailing':
        return [
          [resetAt - life, used - newest],
          [chargedAt, newest],
        ]
      case 'weighted': {
        // The rest is put in the previous window, as the fewest units that still weigh that much.
        const start = floorTo(at, step)
        const rest = used - newest
        const previous = rest && Math.floor(((rest - 1) * step) / (start + step - at)) + 1
        const since = Math.min(start - 1, Math.max(chargedAt, at - step + 1))
        return [
          [since, Math.min(previous, NEVER - newest)],
          [chargedAt, newest],
        ]
      }
      case 'bucket':
        // `resetAt` was rounded up.
        return [[resetAt ? resetAt - 1 - Math.ceil((used * step) / rate) : at, used]]
      case 'level':
        return [[at, used]]
      default:
        // A refund can read a window that is over, and a guessed one can match a shorter period.
        return at < rule.end && resetAt === rule.end ? [[at, used]] : []
    }
  }

  #hold(amount: number, lapsesAt: number): void {
    if (this.heldUntil <= this.at) this.held = 0
    this.heldUntil = this.held > 0 ? Math.min(this.heldUntil, lapsesAt) : lapsesAt
    this.held += amount
  }

  /** `retryAt` is the later of two times: when a block ends, and when the amount fits. */
  #refused(entry: Amounts, { retryAt, held, credits }: Reading, startsBlock: boolean): void {
    const { rule, at, used } = this
    const amount = entry.amount + entry.held
    if (rule.blockFor > 0 && this.blockedUntil <= at) {
      const fits = amount === 0 || amount <= Math.max(0, rule.ceiling - used) - held + credits
      const isBlock = fits || (startsBlock && retryAt === at + rule.blockFor)
      this.blockedUntil = isBlock ? retryAt : UNKNOWN_BLOCK
      this.blockedCeiling = rule.ceiling
    }
    this.blockedUntil = Math.min(this.blockedUntil, retryAt)

    // Where usage alone explains the wait, enough of it to refuse the amount stays until then.
    if (retryAt <= at + rule.blockFor || retryAt === NEVER || held + credits > 0) return
    const isTrailing = rule.kind === 'trailing'
    if (!isTrailing && rule.kind !== 'weighted') return
    this.chargedAt = retryAt - (isTrailing ? rule.life : rule.step)
    if (isTrailing || retryAt > this.resetAt) {
      this.newest = Math.min(used, rule.ceiling - amount + 1)
    }
  }
}
