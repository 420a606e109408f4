import { invalidArgument, show } from '../core/errors.js'
import { digest } from '../core/keys.js'
import type { TenantId } from '../core/types.js'
import type { PackedEntry, PackedItem, PackedReceipt, ReceiptKind } from '../usage/receipts.js'

export const OLD_PREFIXES = { decision: 'qd1_', reservation: 'qr1_' }
const CHECK_LENGTH = 8

type OldItem = [
  PackedEntry,
  at: number,
  generation: number,
  paid: [string, number, number][],
  used: number,
]
export type OldId = [nonce: string, tenant: TenantId | null, key: string | null, OldItem[]]

const isWhole = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0

/** These ids are unsigned, so no field may be able to name another key or make usage negative. */
function isValidItem([entry, at, generation, paid, used]: OldItem): boolean {
  const [, subject, amount, held, limit] = entry
  const payments = paid.flatMap((one) => one.slice(1))
  return (
    typeof subject === 'string' &&
    [amount, held, limit ?? 0, at, generation + 1, used, ...payments].every(isWhole) &&
    paid.every(([grant]) => /^[\w.@%#-]{1,100}$/.test(grant)) &&
    paid.reduce((total, one) => total + one[1], 0) <= amount
  )
}

function isWellFormed([nonce, , key, items]: OldId): boolean {
  const isValidKey = /^\{..\}i:[\w.@%#:-]+$/.test(key ?? '{..}i:-')
  return /^[\w.-]{1,64}$/.test(nonce) && isValidKey && items.every(isValidItem)
}

export function decodeOldId(kind: ReceiptKind, id: string): OldId {
  const text = id.trim()
  const body = text.slice(OLD_PREFIXES[kind].length, -CHECK_LENGTH)
  try {
    const old = JSON.parse(Buffer.from(body, 'base64url').toString()) as OldId
    if (text.endsWith(digest(body).slice(0, CHECK_LENGTH)) && isWellFormed(old)) return old
  } catch {}
  throw invalidArgument(`${show(id)} is not the whole id of a ${kind}`)
}

export function convertOldId([nonce, tenant, key, items]: OldId): PackedReceipt {
  const packed = items.map(([entry, at, generation, paid, used]): PackedItem => {
    const [, , , held, limit, terms] = entry
    // With no grace, a hold was admitted only if the allowance or credits covered all of it.
    const room = terms?.grace ? Math.max(0, (limit ?? Infinity) - used) : held
    const covered = generation < 0 ? 0 : Math.min(held, room)
    return [entry, at, generation, paid.map((one) => [...one, 0]), used, covered]
  })
  return [nonce, tenant, key, packed, true]
}
