import { invalidArgument, show } from '../errors.js'
import type { Terms } from '../plans/modes.js'
import type { Plans } from '../plans/plans.js'
import { countedAs } from '../plans/quota.js'
import type { Credits, Origin, Reading } from '../stores/contract.js'
import { receiptKey } from '../stores/keys.js'
import type { TenantId } from '../types.js'
import { Charge } from './charge.js'
import { Owner } from './owner.js'

/** The generation of a line that the store has not seen. */
export const UNSEEN = -1

/** `covered`: the units of its hold that the allowance or credits had room for. */
export type Line = Origin & { charge: Charge; at: number; covered: number }

export function coveredOf({ rule, held }: Charge, reading: Reading | undefined): number {
  if (!reading || held === 0) return 0
  const room = Math.max(0, rule.limit - reading.used + reading.covered) + reading.credits
  return Math.min(held, Math.max(0, room - (reading.held - held)))
}

/** There is no reading where the store was away. */
export function originOf(charge: Charge, reading: Origin | undefined): Origin {
  const { used = charge.amount, generation = UNSEEN, paid = [] } = reading ?? {}
  return { used, generation, paid }
}

/** All that is needed to settle a call later. The id of a decision or a reservation spells it out. */
export type Ticket = {
  nonce: string
  owner: Owner
  /** The idempotency key, as the store names it. */
  key: string | undefined
  lines: Line[]
  /** Quotas that it names and the config no longer has. They have no lines. */
  removed?: string[]
}

export type TicketKind = 'decision' | 'reservation'

/** Terms are left out where they say no more than the limit. JSON turns Infinity into null. */
export type PackedCharge = [
  quota: string,
  subject: string,
  amount: number,
  held: number,
  limit: number | null,
  terms?: Terms | null,
  counting?: string,
]

export function leaseKey(shard: number, nonce: string): string {
  return receiptKey(shard, 'lease', nonce)
}

export function packCharge({ quota, subject, amount, held, allowance }: Charge): PackedCharge {
  const { terms } = allowance
  const more = terms.grace > 0 || terms.rate !== terms.limit || terms.schedule ? terms : null
  return [quota.name, subject ?? '', amount, held, terms.limit, more, quota.counting]
}

export function unpackCharge(packed: PackedCharge, plans: Plans, owner: Owner, at: number): Charge {
  const [name, subject, amount, held, limit, more, counting] = packed
  const quota = plans.quota(name)
  const rate = (more ? more.rate : limit) ?? Infinity
  const allowance = plans.variant(counting ? countedAs(quota, counting) : quota, {
    grace: 0,
    ...more,
    limit: limit ?? Infinity,
    rate,
  })
  return new Charge(allowance, owner, subject || undefined, amount, held, at)
}

export type PackedLine = [
  charge: PackedCharge,
  at: number,
  generation: number,
  paid: Credits[],
  used: number,
  covered: number,
]

export type PackedTicket = [
  nonce: string,
  tenant: TenantId | null,
  key: string | null,
  PackedLine[],
]

export function unpackTicket([nonce, id, key, packed]: PackedTicket, plans: Plans): Ticket {
  const owner = new Owner(id)
  const ticket = {
    nonce,
    owner,
    key: key ?? undefined,
    lines: [] as Line[],
    removed: [] as string[],
  }
  for (const [charge, at, generation, paid, used, covered] of packed) {
    if (!plans.quotas.has(charge[0])) ticket.removed.push(charge[0])
    else {
      ticket.lines.push({
        charge: unpackCharge(charge, plans, owner, at),
        at,
        generation,
        paid,
        used,
        covered,
      })
    }
  }
  return ticket
}

/** The framework's message verifier, which has the app's key. */
export type Signer = {
  sign(payload: unknown, expiresIn?: undefined, purpose?: string): string
  unsign<T>(signed: string, purpose?: string): T | null
}

const PREFIXES = { decision: 'qd2_', reservation: 'qr2_' }

/** Writes tickets as ids that nobody can forge, and reads them back. */
export class Tickets {
  #signer: Signer
  #plans: Plans

  constructor(signer: Signer, plans: Plans) {
    this.#signer = signer
    this.#plans = plans
  }

  encode(kind: TicketKind, { nonce, owner, key, lines }: Ticket): string {
    const packed = lines.map(({ charge, at, generation, paid, used, covered }): PackedLine => [
      packCharge(charge),
      at,
      generation,
      paid,
      used,
      covered,
    ])
    const id = typeof owner.id === 'bigint' ? String(owner.id) : owner.id
    const ticket: PackedTicket = [nonce, id, key ?? null, packed]
    return PREFIXES[kind] + this.#signer.sign(ticket, undefined, PREFIXES[kind])
  }

  decode(kind: TicketKind, id: unknown): Ticket {
    const prefix = PREFIXES[kind]
    const text = typeof id === 'string' ? id.trim() : ''
    const packed =
      text.startsWith(prefix) &&
      this.#signer.unsign<PackedTicket>(text.slice(prefix.length), prefix)
    if (packed) return unpackTicket(packed, this.#plans)
    throw invalidArgument(
      `${show(id)} is not the whole id of a ${kind}, or was not signed with this app's key`
    )
  }
}
