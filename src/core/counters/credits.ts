// Grants, and the payments made from them. `lua/credits.lua` is the twin of this file.
import type { Credits } from '../operations.js'
import { DAY } from '../windows/duration.js'
import type { Balance } from './state.js'

export const MOST_GRANTS = 1000

/** How long after its end a period or a grant can still get a refund or late usage. */
export const SETTLING_TIME = 36 * DAY

/** Longer than any charge can be refunded for. */
const REVOKED_FOR = 800 * DAY

export function sumCredits(payments: Credits[]): number {
  return payments.reduce((total, payment) => total + payment[1], 0)
}

export function isOpen([, left, expiresAt]: Credits, now: number): boolean {
  return left > 0 && expiresAt > now
}

export function openCredits({ grants }: Balance, now: number): number {
  let credits = 0
  for (const grant of grants) if (isOpen(grant, now)) credits += grant[1]
  return credits
}

/** Of the expired grants, which serve only late usage, no more than `MOST_GRANTS` are kept. */
export function dropDeadGrants(balance: Balance, now: number): void {
  const isDead = (grant: Credits): boolean => grant[1] === 0 || grant[2] + SETTLING_TIME <= now
  if (balance.grants.some(isDead)) balance.grants = balance.grants.filter((one) => !isDead(one))
  const { grants } = balance
  if (grants.length <= MOST_GRANTS || grants[MOST_GRANTS][2] > now) return
  grants.splice(0, grants.findLastIndex((grant) => grant[2] <= now) + 1 - MOST_GRANTS)
}

/** Adds to a grant unless it was revoked. Among equal expiries, the older is spent first. */
export function addCredits({ grants }: Balance, credits: Credits): void {
  const [id, amount, expiresAt, grantedAt] = credits
  const known = grants.find((grant) => grant[0] === id)
  if (known) {
    if (known[1] >= 0) known[1] += amount
    return
  }
  const before = grants.findLastIndex(
    (grant) => (grant[2] - expiresAt || grant[3] - grantedAt) <= 0
  )
  grants.splice(before + 1, 0, [...credits])
}

/**
 * Spends the grants that are valid at `at`. Those that have expired since `reservedAt` can still pay
 * for `reserved` units.
 */
export function spendCredits(
  { grants }: Balance,
  amount: number,
  { at, now, reservedAt }: { at: number; now: number; reservedAt: number },
  reserved: number
): Credits[] {
  const paid: Credits[] = []
  for (const grant of grants) {
    const [id, left, expiresAt, grantedAt] = grant
    if (expiresAt <= reservedAt || (at < now && grantedAt > at)) continue
    const part = Math.min(left, amount, expiresAt <= at ? reserved : amount)
    if (part <= 0) continue
    grant[1] -= part
    amount -= part
    reserved -= part
    paid.push([id, part, expiresAt, grantedAt])
    if (amount === 0) break
  }
  return paid
}

/** Returns what was left of the grant, or -1 if it was revoked already. */
export function revokeCredits(balance: Balance, id: string, now: number): number {
  const [, left = 0, expiresAt = Infinity] = balance.grants.find((grant) => grant[0] === id) ?? []
  if (left < 0) return left
  balance.grants = balance.grants.filter((grant) => grant[0] !== id)
  addCredits(balance, [id, -1, Math.min(expiresAt, now + REVOKED_FOR), 0])
  return expiresAt > now ? left : 0
}

/** Keeps one payment for each grant, with the one that paid last at the end. */
export function addPayments(payments: Credits[], more: Credits[]): void {
  for (const [id, amount, expiresAt, grantedAt] of more) {
    const index = payments.findLastIndex((payment) => payment[0] === id)
    const before = index < 0 ? 0 : payments.splice(index, 1)[0][1]
    payments.push([id, before + amount, expiresAt, grantedAt])
  }
}

/** Takes up to `amount` off the payments: first what `own` paid, and then the latest. */
export function takePayments(payments: Credits[], amount: number, own: Credits[]): Credits[] {
  const taken: Credits[] = []
  for (const [id, most] of [...payments, ...own].reverse()) {
    if (amount <= 0) break
    const payment = payments.findLast((one) => one[0] === id)
    const part = Math.min(amount, most, payment?.[1] ?? 0)
    if (part <= 0) continue
    payment![1] -= part
    amount -= part
    taken.push([id, part, payment![2], payment![3]])
  }
  return taken
}
