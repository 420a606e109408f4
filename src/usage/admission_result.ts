import { chargeOrigin } from '../core/entries.js'
import { NEVER, type Entry, type Reading } from '../core/operations.js'
import type { TenantKey } from '../core/tenant_key.js'
import type { Decision, QuotaStatus } from '../core/types.js'
import { CREATE_ID, defineLazyId } from './lazy_id.js'
import { hasDraw, withPoolReadings } from './pool_readings.js'
import type { QuotaEntry } from './quota_entry.js'
import type { Receipt, ReceiptItem, Receipts } from './receipts.js'
import { retryTime, toStatus } from './status.js'

/** The units of an entry's hold that the limit or credits had room for. */
function guaranteedUnits({ rule, held, draw }: Entry, reading: Reading | undefined): number {
  if (!reading || held === 0) return 0
  if (draw) return reading.moved
  const room = Math.max(0, rule.limit - reading.used + reading.covered) + reading.credits
  return Math.min(held, Math.max(0, room - (reading.held - held)))
}

class PublicDecision implements Decision {
  declare id: string
  allowed: boolean
  degraded: boolean
  replayed: boolean
  violated: string[] = []
  statuses: QuotaStatus[] = []
  declare retryAfter?: number
  declare delay?: number
  #result: AdmissionResult
  #id: string | undefined

  constructor(result: AdmissionResult) {
    this.#result = result
    this.allowed = result.allowed
    this.degraded = result.degraded
    this.replayed = result.replayed
    defineLazyId(this)

    let retryAt = 0
    result.entries.forEach((entry, index) => {
      const reading = result.readings[index]
      if (!reading) return
      this.statuses.push(toStatus(entry, reading))
      if (reading.retryAt > 0) this.violated.push(entry.quota.name)
      retryAt = Math.max(retryAt, retryTime(entry, reading, result.at))
    })
    if (retryAt > 0 && retryAt < NEVER) {
      this.retryAfter = Math.max(1, Math.ceil((retryAt - result.at) / 1000))
    }
    const { delay } = result
    if (delay !== undefined) this.delay = delay
  }

  [CREATE_ID](): string {
    const { receipt, wrote, receipts } = this.#result
    return (this.#id ??= receipts.encode('decision', wrote ? receipt : { ...receipt, items: [] }))
  }
}

/** How a request was decided, with all that the package needs later. Users see its `decision`. */
export class AdmissionResult {
  readonly receipts: Receipts
  readonly tenant: TenantKey
  /** The first `named` are the call's own. Once it is decided, the pools that they draw on follow. */
  entries: QuotaEntry[]
  readonly named: number
  /**
   * One for each entry, or `undefined` where the store was unreachable. A degraded refusal has this
   * process's own.
   */
  readings: (Reading | undefined)[]
  at: number
  /** On a cluster, when the counters that all tenants share were charged. */
  sharedAt: number | undefined
  /** The time that the app gave for past usage. */
  declare happenedAt?: number
  allowed = true
  degraded = false
  replayed = false
  /** False for a refusal or a check. */
  wrote = true
  nonce: string | undefined
  key: string | undefined
  #decision: Decision | undefined

  constructor(
    receipts: Receipts,
    tenant: TenantKey,
    entries: QuotaEntry[],
    readings: AdmissionResult['readings'],
    at: number
  ) {
    this.receipts = receipts
    this.tenant = tenant
    this.entries = entries
    this.named = entries.length
    this.readings = readings
    this.at = at
  }

  addPools(now: number): this {
    if (!this.entries.some(hasDraw)) return this
    const priced = (pool: QuotaEntry, amount: number, held: number): QuotaEntry =>
      pool.with(this.tenant, amount, held, this.happenedAt ?? (this.replayed ? this.at : now))
    const { entries, readings } = withPoolReadings(this.entries, this.readings, priced)
    this.entries = entries
    this.readings = readings
    return this
  }

  get decision(): Decision {
    return (this.#decision ??= new PublicDecision(this))
  }

  get receipt(): Receipt {
    const items = this.entries.slice(0, this.named).map((entry, index) => {
      const reading = this.readings[index]
      const at = this.happenedAt ?? ((entry.quota.shared && this.sharedAt) || this.at)
      const { used, generation, paid, pool } = chargeOrigin(entry, reading)
      const guaranteed = guaranteedUnits(entry, reading)
      const item: ReceiptItem = { entry, at, guaranteed, used, generation, paid }
      if (pool) item.pool = pool
      return item
    })
    const nonce = (this.nonce ??= this.receipts.nextNonce())
    return { nonce, tenant: this.tenant, key: this.key, items }
  }

  /** In ms: until what is ahead of this request in a leaky bucket has drained. */
  get delay(): number | undefined {
    let delay: number | undefined
    for (let index = 0; index < this.entries.length; index++) {
      const { quota, rule, amount } = this.entries[index]
      const reading = this.readings[index]
      if (!quota.traits.delays || !reading || !this.allowed) continue
      const own = this.wrote ? (amount * rule.step) / rule.rate : 0
      const ahead = this.replayed ? 0 : Math.floor(reading.resetAt - this.at - own)
      delay = Math.max(delay ?? 0, ahead || 0)
    }
    return delay
  }

  /** The index of the violated entry that has room again last. */
  get worst(): number {
    let worst = 0
    let latest = 0
    for (let index = 0; index < this.readings.length; index++) {
      const reading = this.readings[index]
      const retryAt = reading ? retryTime(this.entries[index], reading, this.at) : 0
      if (retryAt > latest) worst = index
      latest = Math.max(latest, retryAt)
    }
    return worst
  }
}
