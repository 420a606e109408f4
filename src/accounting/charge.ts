import ipaddr from 'ipaddr.js'
import { invalidArgument } from '../errors.js'
import { InvalidInputException, MissingSubjectException } from '../exceptions.js'
import { Allowance } from '../plans/allowance.js'
import type { Quota } from '../plans/quota.js'
import { LONGEST_ID, idText } from '../plans/values.js'
import type {
  ChargeOperation,
  Entry,
  Idempotency,
  Lease,
  Operation,
  Rule,
} from '../stores/contract.js'
import { SHARED_SHARD, isHashed, keyPart } from '../stores/keys.js'
import type { Owner } from './owner.js'

/** One quota's part in a call: an entry for the store, and what it was made from. */
export class Charge implements Entry {
  readonly allowance: Allowance
  readonly owner: Owner
  readonly subject: string | undefined
  readonly key: string
  readonly stem: string
  readonly name: string
  readonly balanceStem: string
  readonly group: string | undefined
  rule: Rule
  amount: number
  held: number
  declare covered?: number
  declare unchecked?: number

  constructor(
    allowance: Allowance,
    owner: Owner,
    subject: string | undefined,
    amount: number,
    held: number,
    now: number
  ) {
    const { quota } = allowance
    if (!quota.shared && owner.id === null) {
      throw invalidArgument(`Quota "${quota.name}" needs a tenant, and null was given`)
    }
    if (quota.journaled && isHashed(owner.part)) {
      allowance = new Allowance(quota, allowance.terms, String(owner.id))
    }

    this.allowance = allowance
    this.owner = owner
    this.subject = subject
    const tenant = quota.shared ? '' : owner.part
    const { shard } = this
    this.stem = quota.stems[shard]
    this.balanceStem = quota.balanceStems[shard]
    this.name = subject === undefined ? tenant : `${tenant}:${keyPart(subject)}`
    this.key = this.stem + this.name
    this.group = subject === undefined ? undefined : tenant
    this.rule = allowance.ruleAt(now)
    this.amount = amount
    this.held = held
  }

  get quota(): Quota {
    return this.allowance.quota
  }

  get shard(): number {
    return this.quota.shared ? SHARED_SHARD : this.owner.shard
  }

  /** The same counter with other amounts, in the window of `now`. */
  with(amount: number, held: number, now: number): Charge {
    return new Charge(this.allowance, this.owner, this.subject, amount, held, now)
  }

  /** The same, as usage that an enforcing call let through without the store. */
  asUnchecked(now: number): Charge {
    return Object.assign(this.with(this.amount, this.held, now), { unchecked: this.amount })
  }
}

export class ChargeOrder implements ChargeOperation<Charge> {
  readonly type = 'charge'
  mode: ChargeOperation['mode']
  readonly shard: number
  readonly entries: Charge[]
  lease?: Lease
  idempotency?: Idempotency

  constructor(mode: ChargeOperation['mode'], shard: number, entries: Charge[]) {
    this.mode = mode
    this.shard = shard
    this.entries = entries
  }
}

export type Order = Operation<Charge>

/** When the order happened, if it is about the past. */
export function timeOf(order: Order): number | undefined {
  return 'at' in order ? order.at : undefined
}

/** Gives the order the windows of `now`, or of its own time if that is earlier. */
export function moveToTime(order: Order, now: number): void {
  if ('at' in order && order.at !== undefined) now = order.at = Math.min(order.at, now)
  for (const charge of order.entries) {
    if (charge.rule.end > 0) charge.rule = charge.allowance.ruleAt(now)
  }
}

/** One household gets a whole IPv6 /56, so it counts as one address. */
function addressGroup(text: string): string {
  const bare = text.trim().replace(/^\[(.*)\](:\d+)?$|^([\d.]+):\d+$|^(.*)\/56$/, '$1$3$4')
  if (!ipaddr.IPv6.isValid(bare)) return bare
  const address = ipaddr.process(bare)
  if (address.kind() === 'ipv4') return address.toString()
  const bytes = address.toByteArray().fill(0, 7)
  return `${ipaddr.fromByteArray(bytes)}/56`
}

/** The subject that the quota counts per. `null` means that the quota is passed over. */
export function subjectFor(quota: Quota, subjects: object | undefined): string | undefined | null {
  if (!quota.subject) return undefined
  const value = (subjects as Record<string, unknown> | undefined)?.[quota.subject]
  if (value === undefined || value === null || value === '') {
    if (quota.optional) return null
    throw new MissingSubjectException(quota.name, quota.subject)
  }

  const text = idText(value)
  if (text === undefined) {
    throw new InvalidInputException(
      `"${quota.subject}" must be a whole number or a string of up to ${LONGEST_ID} characters`,
      'E_INVALID_SUBJECT'
    )
  }
  return quota.subject === 'ip' && text.includes(':') ? addressGroup(text) : text
}
