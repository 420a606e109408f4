import { moveToTime, pastTime } from '../core/entries.js'
import {
  BACKDATED,
  UNKNOWN_GENERATION,
  type ChargeOperation,
  type Operation,
  type Outcome,
} from '../core/operations.js'
import type { Reporter } from '../core/reporter.js'
import type { Doubt } from './unanswered.js'

const LOGGED_AT_ONCE = 500

/** An operation that has to reach the store, with nobody waiting for its answer. Plain data. */
export type PendingOperation = {
  operation: Operation
  /** On a cluster, the step to send to the other shard if this one gets that verdict. */
  next?: { verdict: Outcome['verdict']; pending: PendingOperation }
  /** It takes back a charge whose caller was turned away. */
  isCompensation?: true
  /** It was in a batch that may have run, and is sent only if it did not count there. */
  doubt?: Doubt
  /** With `doubt`: its caller was turned away. `operation` is never sent, and is only for the log. */
  cancellation?: Cancellation
}

/**
 * A charge that was not answered, and whose caller was turned away. If it is the keyed second step
 * of two, `shared` is the first step, with what is due to undo that.
 */
export type Cancellation = {
  operation: ChargeOperation
  shared?: { operation: ChargeOperation; due: PendingOperation[] }
}

export function followedBy(
  first: PendingOperation,
  verdict: Outcome['verdict'],
  pending: PendingOperation | undefined
): PendingOperation {
  return { ...first, next: pending && { verdict, pending } }
}

/** With `isChained`, the second of two operations is sent only if the first is applied. */
export function toPending(operations: Operation[], isChained: boolean): PendingOperation[] {
  const list = operations.map((operation) => ({ operation }))
  return isChained ? [followedBy(list[0], 'applied', list[1])] : list
}

export function sumUnits(list: PendingOperation[]): number {
  let units = 0
  for (const { operation } of list) for (const { amount } of operation.entries) units += amount
  return units
}

/** Corrects times that came from this process's clock. Those from the store are right already. */
export function correctSkew({ operation }: PendingOperation, skew: number): void {
  if (!('at' in operation) || operation.at === undefined) return
  if (operation.limitsAt === BACKDATED) return
  const origins = (operation.type === 'settle' && operation.origins) || []
  if (origins.some(({ generation }) => generation !== UNKNOWN_GENERATION)) return
  // A reservation that was made in the outage has its time from the same clock.
  if (operation.reservedAt !== undefined && operation.entries.some(({ unchecked }) => unchecked)) {
    operation.reservedAt += skew
    operation.limitsAt &&= operation.reservedAt
  }
  moveToTime(operation, (operation.at += skew))
}

/** Their amounts, in a form that an operator can enter again, a log line's worth at a time. */
export function* describeUsage(list: PendingOperation[], now: number): Generator<object[]> {
  const usage = list
    .flatMap((one) => (one.next?.verdict === 'applied' ? [one, one.next.pending] : one))
    .flatMap(({ operation }) =>
      operation.entries
        .filter(({ amount }) => amount !== 0)
        .map(({ tenantId, rule, subject, amount }) => ({
          tenantId: tenantId === null ? null : String(tenantId),
          quota: rule.quota,
          subject,
          amount,
          at: new Date(pastTime(operation) ?? now).toISOString(),
        }))
    )
  for (let from = 0; from < usage.length; from += LOGGED_AT_ONCE)
    yield usage.slice(from, from + LOGGED_AT_ONCE)
}

/** Logs amounts that the store will not get. */
export function logLost(
  { logger }: Reporter,
  list: PendingOperation[],
  reason: string,
  now: number
): void {
  for (const isInDoubt of [false, true]) {
    const caveat = isInDoubt ? ', and the store may or may not need this' : ''
    const group = list.filter(({ doubt }) => !!doubt === isInDoubt)
    for (const usage of describeUsage(group, now))
      logger.error({ usage }, `Quota usage was not recorded: ${reason}${caveat}`)
  }
}
