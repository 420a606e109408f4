import { randomBytes } from 'node:crypto'
import { invalidArgument, show } from '../core/errors.js'
import type { Credits, Origin } from '../core/operations.js'
import { TenantKey } from '../core/tenant_key.js'
import type { TenantId } from '../core/types.js'
import type { Terms } from '../plans/modes.js'
import type { Plans } from '../plans/plans.js'
import { countedAs } from '../plans/quota.js'
import { QuotaEntry } from './quota_entry.js'

/** `guaranteed`: the units of its hold that the limit or credits had room for. */
export type ReceiptItem = Origin & { entry: QuotaEntry; at: number; guaranteed: number }

/** All that is needed to settle a call later. The id of a decision or a reservation encodes it. */
export type Receipt = {
  /** Identifies the call. */
  nonce: string
  tenant: TenantKey
  /** The idempotency key, as the store names it. */
  key: string | undefined
  items: ReceiptItem[]
  /** Its lease may have been settled without leaving a marker, so a missing one counts as settled. */
  isPrivate?: boolean
  /** Quotas that it names and the config no longer has. They have no items. */
  removed?: string[]
}

export type ReceiptKind = 'decision' | 'reservation'

/** Terms are left out where they say no more than the limit. JSON turns Infinity into null. */
export type PackedEntry = [
  quota: string,
  subject: string,
  amount: number,
  held: number,
  limit: number | null,
  terms?: Terms | null,
  counting?: string,
  pricing?: {
    dimensions?: string
    distinct?: string
    draw?: [PackedEntry, cost: number, per: number]
  },
]

export type PackedItem = [
  entry: PackedEntry,
  at: number,
  generation: number,
  paid: Credits[],
  used: number,
  guaranteed: number,
  pool?: Origin,
]

export type PackedReceipt = [
  nonce: string,
  tenant: TenantId | null,
  key: string | null,
  items: PackedItem[],
  isPrivate?: true,
]

/** The framework's message verifier, which has the app's key. */
export type Signer = {
  sign(payload: unknown, expiresIn?: undefined, purpose?: string): string
  unsign<T>(signed: string, purpose?: string): T | null
}

const PREFIXES = { decision: 'qd2_', reservation: 'qr2_' }

export function packEntry(entry: QuotaEntry): PackedEntry {
  const { quota, subject, amount, held, allowance, dimensions, distinct } = entry
  const { terms } = allowance
  const more = terms.grace > 0 || terms.rate !== terms.limit || terms.schedule ? terms : null
  const packed: PackedEntry = [
    quota.name,
    subject ?? '',
    amount,
    held,
    terms.limit,
    more,
    quota.counting,
  ]
  const draw =
    entry.draw && ([packEntry(entry.draw.pool), entry.draw.cost, entry.draw.per] as const)
  if (dimensions || distinct || draw) packed[7] = { dimensions, distinct, draw: draw && [...draw] }
  return packed
}

/** Writes receipts as ids that nobody can forge, and reads them back. */
export class Receipts {
  #signer: Signer
  #plans: Plans
  #process = randomBytes(12).toString('base64url')
  #nonces = 0

  constructor(signer: Signer, plans: Plans) {
    this.#signer = signer
    this.#plans = plans
  }

  nextNonce(): string {
    return `${this.#process}.${++this.#nonces}`
  }

  isFromThisProcess({ nonce }: Receipt): boolean {
    return nonce.startsWith(this.#process)
  }

  encode(kind: ReceiptKind, { nonce, tenant, key, items, isPrivate }: Receipt): string {
    const packed = items.map(({ entry, at, generation, paid, used, guaranteed, pool }) => {
      const item: PackedItem = [packEntry(entry), at, generation, paid, used, guaranteed]
      if (pool) item[6] = pool
      return item
    })
    const id = typeof tenant.id === 'bigint' ? String(tenant.id) : tenant.id
    const receipt: PackedReceipt = [nonce, id, key ?? null, packed]
    if (isPrivate) receipt[4] = true
    return PREFIXES[kind] + this.#signer.sign(receipt, undefined, PREFIXES[kind])
  }

  decode(kind: ReceiptKind, id: unknown): Receipt {
    const prefix = PREFIXES[kind]
    const text = typeof id === 'string' ? id.trim() : ''
    const packed =
      text.startsWith(prefix) &&
      this.#signer.unsign<PackedReceipt>(text.slice(prefix.length), prefix)
    if (packed) return this.unpack(packed)
    throw invalidArgument(
      `${show(id)} is not the whole id of a ${kind}, or was not signed with this app's key`
    )
  }

  unpack([nonce, id, key, packed, isPrivate]: PackedReceipt): Receipt {
    const tenant = new TenantKey(id)
    const exists = ([[quota]]: PackedItem): boolean => this.#plans.quotas.has(quota)
    const items = packed
      .filter(exists)
      .map(([one, at, generation, paid, used, guaranteed, pool]) => {
        const entry = this.unpackEntry(one, tenant, at)
        return { entry, at, generation, paid, used, guaranteed, pool }
      })
    const removed = packed.filter((one) => !exists(one)).map(([[quota]]) => quota)
    return { nonce, tenant, key: key ?? undefined, items, isPrivate, removed }
  }

  unpackEntry(packed: PackedEntry, tenant: TenantKey, at: number): QuotaEntry {
    const [name, subject, amount, held, limit, more, counting, pricing] = packed
    const quota = this.#plans.quota(name)
    const rate = (more ? more.rate : limit) ?? Infinity
    const terms = { grace: 0, ...more, limit: limit ?? Infinity, rate }
    const allowance = this.#plans.allowanceWith(
      counting ? countedAs(quota, counting) : quota,
      terms
    )
    const entry = new QuotaEntry(allowance, tenant, subject || undefined, amount, held, at)
    const { dimensions, distinct, draw } = pricing ?? {}
    if (dimensions) entry.dimensions = dimensions
    if (distinct) entry.distinct = distinct
    if (draw && this.#plans.quotas.has(draw[0][0]))
      entry.draw = { pool: this.unpackEntry(draw[0], tenant, at), cost: draw[1], per: draw[2] }
    return entry
  }
}
