import { randomUUID } from 'node:crypto'
import { NEVER, type Reading } from '../stores/contract.js'
import type { Decision, QuotaStatus } from '../types.js'
import type { Charge } from './charge.js'
import type { Owner } from './owner.js'
import { coveredOf, originOf, type Ticket, type Tickets } from './ticket.js'

export function remainingOf({ rule }: Charge, { used, covered, held, credits }: Reading): number {
  const remaining = Math.max(0, rule.limit - (used - covered)) - held + credits
  return rule.limit === Infinity ? Infinity : Math.min(Math.max(0, remaining), NEVER)
}

export function statusOf(charge: Charge, reading: Reading): QuotaStatus {
  const { used, covered, held, credits, resetAt } = reading
  const { limit, quota, billed } = charge.rule
  return {
    quota,
    limit,
    used,
    held,
    remaining: remainingOf(charge, reading),
    resetAt: resetAt ? new Date(resetAt) : null,
    credits,
    overage: billed ? reading.overage : Math.max(0, used - covered - limit),
  }
}

class RuledDecision implements Decision {
  declare id: string
  allowed: boolean
  degraded: boolean
  replayed: boolean
  violated: string[] = []
  statuses: QuotaStatus[] = []
  declare retryAfter?: number
  declare delay?: number
  #ruling: Ruling
  #id: string | undefined

  /** Most ids are never read, and spelling one out costs more than the decision. */
  static #lazyId: PropertyDescriptor = {
    enumerable: true,
    get(this: RuledDecision): string {
      const { ticket, wrote, tickets } = this.#ruling
      return (this.#id ??= tickets.encode('decision', wrote ? ticket : { ...ticket, lines: [] }))
    },
  }

  constructor(ruling: Ruling) {
    this.#ruling = ruling
    this.allowed = ruling.allowed
    this.degraded = ruling.degraded
    this.replayed = ruling.replayed
    Object.defineProperty(this, 'id', RuledDecision.#lazyId)

    let retryAt = 0
    ruling.charges.forEach((charge, index) => {
      const reading = ruling.readings[index]
      if (!reading) return
      this.statuses.push(statusOf(charge, reading))
      if (reading.retryAt > 0) this.violated.push(charge.quota.name)
      retryAt = Math.max(retryAt, reading.retryAt)
    })
    if (retryAt > 0 && retryAt < NEVER) {
      this.retryAfter = Math.max(1, Math.ceil((retryAt - ruling.at) / 1000))
    }
    const { delay } = ruling
    if (delay !== undefined) this.delay = delay
  }
}

/** How a call was decided, in the package's own terms. Users see its `decision`. */
export class Ruling {
  readonly tickets: Tickets
  readonly owner: Owner
  readonly charges: Charge[]
  /** By charge. One is missing where the store was away. */
  readings: (Reading | undefined)[]
  at: number
  /** On a cluster, when the counters that belong to no tenant were charged. */
  sharedAt: number | undefined
  allowed = true
  degraded = false
  replayed = false
  /** False for a refusal or a check. */
  wrote = true
  nonce: string | undefined
  key: string | undefined
  #decision: Decision | undefined

  constructor(
    tickets: Tickets,
    owner: Owner,
    charges: Charge[],
    readings: Ruling['readings'],
    at: number
  ) {
    this.tickets = tickets
    this.owner = owner
    this.charges = charges
    this.readings = readings
    this.at = at
  }

  get decision(): Decision {
    return (this.#decision ??= new RuledDecision(this))
  }

  get ticket(): Ticket {
    const lines = this.charges.map((charge, index) => ({
      charge,
      at: (charge.quota.shared && this.sharedAt) || this.at,
      covered: coveredOf(charge, this.readings[index]),
      ...originOf(charge, this.readings[index]),
    }))
    return { nonce: (this.nonce ??= randomUUID()), owner: this.owner, key: this.key, lines }
  }

  /** In ms: until what is ahead of this call in a leaky bucket has drained. */
  get delay(): number | undefined {
    let delay: number | undefined
    for (let index = 0; index < this.charges.length; index++) {
      const { quota, rule, amount } = this.charges[index]
      const reading = this.readings[index]
      if (quota.mode !== 'leaky-bucket' || !reading || !this.allowed) continue
      const own = this.wrote ? (amount * rule.step) / rule.rate : 0
      const ahead = this.replayed ? 0 : Math.floor(reading.resetAt - this.at - own)
      delay = Math.max(delay ?? 0, ahead || 0)
    }
    return delay
  }

  /** The position of the violated quota that frees last. */
  get worst(): number {
    const { readings } = this
    let worst = 0
    for (let index = 1; index < readings.length; index++) {
      if ((readings[index]?.retryAt ?? 0) > (readings[worst]?.retryAt ?? 0)) worst = index
    }
    return worst
  }
}
