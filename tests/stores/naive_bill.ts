// The invoice of the naive model: each unit with its payer. It shares no product code.
export type Grant = { left: number; expiresAt: number; grantedAt: number; revoked?: boolean }
export type Payer = 'included' | 'overage' | Grant
export type Window = { start: number; end: number }

export const isGrant = (payer: Payer): payer is Grant => typeof payer === 'object'

/** One period's units, or one UTC day's. */
export class Bill {
  units: Payer[] = []
  /** Those from before a reset. They are billed, and no longer count. */
  cleared: Payer[] = []
  /** Units of a rolling day that a correction took off, and then a refund as well. */
  takenTwice = 0
  resetAt = -1
  resets = 0
  firstAt = Infinity
  starts = new Set<number>()
  /** Grants by their last payment. */
  #paidBy: Grant[] = []

  constructor(
    public window: Window,
    public limit: number,
    public changedAt: number
  ) {
    this.starts.add(window.start)
  }

  count(payer: Payer) {
    return this.units.filter((one) => one === payer).length
  }

  get figures() {
    const all = [...this.cleared, ...this.units]
    const count = (payer: Payer) => all.filter((one) => one === payer).length
    return {
      included: Math.max(0, count('included') - this.takenTwice),
      credits: all.filter(isGrant).length,
      overage: count('overage'),
    }
  }

  add(payers: Payer[]) {
    this.units.push(...payers)
    for (const grant of payers.filter(isGrant)) {
      this.#paidBy = [...this.#paidBy.filter((other) => other !== grant), grant]
    }
  }

  forgive(most: number) {
    for (; most > 0 && this.units.includes('overage'); most--) {
      this.units[this.units.indexOf('overage')] = 'included'
    }
  }

  reset(now: number) {
    this.forgive(Infinity)
    this.cleared.push(...this.units.splice(0))
    this.resetAt = now
    this.resets++
  }

  /** Overage goes first, then the charge's own credits, the latest other ones, and the rest. */
  takeOff(amount: number, { own = [] as Payer[], list = this.units, mostCredits = Infinity } = {}) {
    const taken: Payer[] = []
    const take = (payer: Payer) => {
      const isBarred = isGrant(payer) && taken.filter(isGrant).length >= mostCredits
      if (taken.length === amount || isBarred || !list.includes(payer)) return false
      taken.push(...list.splice(list.indexOf(payer), 1))
      if (isGrant(payer)) payer.left++
      return true
    }
    while (take('overage'));
    for (const grant of own.filter(isGrant).reverse()) take(grant)
    for (const grant of this.#paidBy.toReversed()) while (take(grant));
    while (take('included'));
    return taken
  }
}
