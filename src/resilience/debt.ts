import { moveToTime, timeOf, type Order } from '../accounting/charge.js'
import { UNSEEN } from '../accounting/ticket.js'
import type { Reporter } from '../reporter.js'
import type { Outcome } from '../stores/contract.js'

export const LOGGED_AT_ONCE = 500

// Symbols, so that no store takes them for part of the operation.
export const SEQUEL = Symbol('sequel')
export const UNDOES = Symbol('undoes')

/** An order that has to reach the store, with nobody waiting for its answer. */
export type Debt = Order & {
  /** On a cluster, what the call's other leg is owed if this one gets that verdict. */
  [SEQUEL]?: { verdict: Outcome['verdict']; debt: Debt }
  /** It takes back what a caller was never granted. */
  [UNDOES]?: true
}

export function followedBy(order: Debt, verdict: Outcome['verdict'], debt?: Debt): Debt {
  return { ...order, [SEQUEL]: debt && { verdict, debt } }
}

export function unitsOf(debts: Debt[]): number {
  let units = 0
  for (const { entries } of debts) for (const { amount } of entries) units += amount
  return units
}

/** Corrects a time that this process's own clock gave. One that the store gave is right already. */
export function shiftDebt(debt: Debt, by: number): void {
  if (!('at' in debt) || debt.at === undefined) return
  if (debt.type === 'settle' && debt.origins?.some(({ generation }) => generation !== UNSEEN))
    return
  // A reservation that was made in the outage has its time from the same clock.
  if (debt.reservedAt !== undefined && debt.entries.some(({ unchecked }) => unchecked)) {
    debt.reservedAt += by
    debt.limitsAt &&= debt.reservedAt
  }
  moveToTime(debt, (debt.at += by))
}

/** Logs amounts that the store will not get, in a form that an operator can enter again. */
export function logLost({ logger }: Reporter, debts: Debt[], reason: string, now: number): void {
  const usage = debts
    .flatMap((debt) => (debt[SEQUEL]?.verdict === 'applied' ? [debt, debt[SEQUEL].debt] : debt))
    .flatMap((debt) =>
      debt.entries
        .filter(({ amount }) => amount !== 0)
        .map(({ owner, quota, subject, amount }) => ({
          tenantId: owner.id === null ? null : String(owner.id),
          quota: quota.name,
          subject,
          amount,
          at: new Date(timeOf(debt) ?? now).toISOString(),
        }))
    )
  for (let from = 0; from < usage.length; from += LOGGED_AT_ONCE) {
    const page = usage.slice(from, from + LOGGED_AT_ONCE)
    logger.error({ usage: page }, `Quota usage was not recorded: ${reason}`)
  }
}
