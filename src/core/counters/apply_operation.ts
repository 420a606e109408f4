import { changeLine } from '../journal_records.js'
import {
  BACKDATED,
  NEVER,
  VERDICTS,
  type ChargeOperation,
  type CreditOperation,
  type Credits,
  type ExtendOperation,
  type Operation,
  type Origin,
  type Outcome,
  type RecordOperation,
  type SettleOperation,
  type Slot,
} from '../operations.js'
import { coverOverage, lower, refund, reset, setUsage, settlePool } from './corrections.js'
import type { Counter } from './counter.js'
import {
  MOST_GRANTS,
  SETTLING_TIME,
  addCredits,
  isOpen,
  openCredits,
  revokeCredits,
} from './credits.js'
import { countCalls } from './distinct.js'
import { dropHolds, startLease, type Context } from './leases.js'
import { rearmLevels } from './low_balance.js'
import { openCounters } from './open_counters.js'
import { planDraw, sparedAt } from './pools.js'
import type { Marker, Records } from './state.js'
import * as charges from './charges.js'

function readMarker({ records, now }: Context, key: string): Marker | undefined {
  const marker = records.get(key)
  return marker && marker.expiresAt > now ? marker : undefined
}

function noReadings(verdict: Outcome['verdict'], now: number, text: string = ''): Outcome {
  return { verdict, at: now, readings: [], text }
}

function withReadings(verdict: Outcome['verdict'], { counters, now }: Context): Outcome {
  return { verdict, at: now, readings: counters.map((counter) => counter.reading()), text: '' }
}

function judge(
  { counters, all }: Context,
  enforcement: ChargeOperation['enforcement']
): Outcome['verdict'] {
  let verdict: Outcome['verdict'] = 'applied'
  for (const counter of counters) if (counter.pool) planDraw(counter, counter.pool)
  for (let index = 0; index < all.length; index++) {
    const counter = all[index]
    const amount = counter.amount + counter.held + counter.priced
    const isSpared = counter.isCounted || (amount === 0 && index >= counters.length)
    if (enforcement !== 'force' && !isSpared && !counter.fits(amount)) {
      counter.refuse(amount, enforcement === 'enforce', sparedAt(counter, counters))
      verdict = 'refused'
    } else if (verdict === 'applied' && counter.overflows(Math.max(amount, counter.amount))) {
      verdict = 'overflow'
    }
  }
  return verdict
}

/** What follows from the changes to the entries' own counters. */
function finish({ counters }: Context, origins?: Origin[]): void {
  for (let index = 0; index < counters.length; index++) {
    const { entry, pool } = counters[index]
    if (entry.distinct) countCalls(counters[index])
    if (pool) settlePool(pool, origins?.[index].pool)
  }
}

function charge(operation: ChargeOperation, context: Context): Outcome {
  const { records, counters, now } = context
  const { enforcement, lease, idempotency } = operation

  const first = idempotency && readMarker(context, idempotency.key)
  if (first && first.tag !== idempotency.fingerprint) {
    // A late charge was admitted already, so it is counted rather than rejected as a conflict.
    const isNew =
      operation.at === undefined || (operation.limitsAt === BACKDATED && !operation.slot)
    if (isNew) return noReadings('conflict', now)
  } else if (first && first.replays! < idempotency.freeReplays) {
    first.replays!++
    records.set(idempotency.key, first)
    return { verdict: 'replayed', at: first.time!, readings: first.readings!, text: first.text! }
  }

  const verdict = judge(context, enforcement)
  if (operation.listsGrants) for (const counter of counters) counter.paid = counter.openGrants
  if (enforcement === 'check') return withReadings(verdict, context)
  if (verdict !== 'applied') {
    for (const counter of context.all) charges.learnTerms(counter)
    return withReadings(verdict, context)
  }

  for (const counter of context.all) {
    const { amount, held } = counter
    if (amount > 0) charges.charge(counter, amount)
    else if (amount < 0) lower(counter, -amount)
    else charges.learnTerms(counter)
    // A rolling day has no period to store its limit in, and the commit may not know the limit.
    if (held > 0 && counter.rule.billed && counter.rule.kind !== 'period') {
      charges.journal(counter, now, charges.NOTHING, true)
    }
  }
  finish(context)
  // A lease that the store lost may have been settled before it is sent again.
  if (lease && !readMarker(context, lease.key)) startLease(context, lease.key, now + lease.duration)

  const outcome = withReadings('applied', context)
  if (idempotency && !first) {
    records.set(idempotency.key, {
      expiresAt: now + idempotency.ttl,
      time: Math.min(now, operation.at ?? now),
      tag: idempotency.fingerprint,
      owner: idempotency.owner,
      text: idempotency.memo,
      replays: 0,
      readings: outcome.readings,
    })
  }
  return outcome
}

function settle(operation: SettleOperation, context: Context): Outcome {
  const { records, counters, now } = context
  const { frees, once, origins, sharedUntil = 0 } = operation

  const marker = frees && readMarker(context, frees.key)
  const owned = frees && marker?.owner?.split(' ').includes(frees.owner) ? marker : undefined
  if (frees?.required && !owned) return noReadings('skipped', now)
  if (frees?.unlessReplayed && owned && owned.replays! > 0) {
    owned.replays!--
    records.set(frees.key, owned)
    return noReadings('skipped', now)
  }
  if (counters.some((counter) => counter.overflows(counter.amount - counter.held))) {
    return noReadings('overflow', now)
  }
  if (operation.lease) {
    const lease = readMarker(context, operation.lease)
    const isUnsettled = lease ? lease.time! > 0 : now < sharedUntil
    if (!isUnsettled && !operation.unsettled) return noReadings('skipped', now)
    if (now < sharedUntil) records.set(operation.lease, { time: 0, expiresAt: sharedUntil })
    else records.delete(operation.lease)
    if (lease?.time) dropHolds(context, operation.lease, lease)
  }
  if (once) {
    if (readMarker(context, once.key)) return noReadings('skipped', now)
    records.set(once.key, { expiresAt: once.until })
  }

  counters.forEach((counter, index) => {
    const { amount } = counter
    if (amount > 0 && origins) lower(counter, -amount)
    else if (amount > 0) charges.charge(counter, amount)
    else if (amount < 0) refund(counter, -amount, origins![index])
  })
  finish(context, origins)
  if (owned) records.delete(frees!.key)
  return withReadings('applied', context)
}

function adjust(context: Context, change: (counter: Counter, amount: number) => void): Outcome {
  for (const counter of context.counters) change(counter, counter.amount)
  finish(context)
  return withReadings('applied', context)
}

function extend({ lease: { key, duration }, revive }: ExtendOperation, context: Context): Outcome {
  const lease = readMarker(context, key)
  const lapsed = !lease || lease.time! <= context.now
  if (!lease?.time || (lapsed && !revive)) return noReadings('skipped', context.now)
  const verdict = lapsed ? judge(context, 'enforce') : 'applied'
  if (verdict !== 'applied') return withReadings(verdict, context)
  if (!lapsed) dropHolds(context, key, lease)
  startLease(context, key, context.now + duration)
  return withReadings('applied', context)
}

function credit(operation: CreditOperation, context: Context): Outcome {
  const { type, key, id, expiresAt, memo, coversOverage } = operation
  const { records, now } = context
  const [counter] = context.counters
  const { balance, entry } = counter
  // A rebuild can restore a grant without its marker.
  const granted = !!readMarker(context, key) || balance.grants.some((grant) => grant[0] === id)

  if (type === 'revoke') {
    const left = granted ? counter.editBalance((own) => revokeCredits(own, id, now)) : -1
    if (left < 0) return noReadings('skipped', now)
    counter.moved = 0 - left
  } else {
    if (granted) return noReadings('skipped', now)
    if (balance.grants.filter((grant) => isOpen(grant, now)).length >= MOST_GRANTS)
      return noReadings('full', now)
    if (entry.amount > Number.MAX_SAFE_INTEGER - openCredits(balance, now))
      return noReadings('overflow', now)
    records.set(key, { expiresAt: NEVER, text: memo })
    const credits: Credits = [id, entry.amount, expiresAt, counter.at]
    if (coversOverage) credits[1] -= coverOverage(counter, credits)
    if (credits[1] > 0) counter.editBalance((own) => addCredits(own, credits))
    counter.moved = entry.amount
  }
  charges.learnTerms(counter)
  rearmLevels(counter)
  return withReadings('applied', context)
}

function record({ key, write }: RecordOperation, context: Context): Outcome {
  const { records, now } = context
  const current = readMarker(context, key)
  if (!write || write.expect !== (current?.tag ?? ''))
    return noReadings('skipped', now, current?.text)
  records.set(key, { expiresAt: now + write.ttl, tag: write.version, text: write.text })
  return noReadings('applied', now)
}

function run(operation: Operation, context: Context): Outcome {
  switch (operation.type) {
    case 'charge':
      return charge(operation, context)
    case 'settle':
      return settle(operation, context)
    case 'set':
      return adjust(context, setUsage)
    case 'reset':
      return adjust(context, reset)
    case 'refresh':
      return adjust(context, charges.refresh)
    case 'extend':
      return extend(operation, context)
    case 'record':
      return record(operation, context)
    default:
      return credit(operation, context)
  }
}

function runOnce(operation: Operation, { key, index }: Slot, context: Context): Outcome {
  const { records, now } = context
  const used = (readMarker(context, key)?.text ?? '').padEnd(index + 1)
  if (used[index] !== ' ') return noReadings('skipped', now, used[index])
  const outcome = run(operation, context)
  const text = used.slice(0, index) + VERDICTS.indexOf(outcome.verdict) + used.slice(index + 1)
  records.set(key, { expiresAt: now + SETTLING_TIME, text })
  return outcome
}

/** Applies one operation to a store's records. `lua/apply_operation.lua` is the twin of this file. */
export function applyOperation(records: Records, operation: Operation, now: number): Outcome {
  const context = openCounters(records, operation, now)
  if (!context) return noReadings('again', now)
  const { counters } = context
  const { slot } = operation
  const outcome = slot ? runOnce(operation, slot, context) : run(operation, context)
  if (operation.audit && outcome.verdict === 'applied') {
    operation.audit.forEach((audit, index) =>
      records.journal(changeLine(audit, now, counters[index]?.moved ?? 0))
    )
  }
  return outcome
}
