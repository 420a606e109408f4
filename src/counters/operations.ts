import { auditLine, journalLine, STATE_ONLY } from '../ledger/journal_lines.js'
import type {
  ChargeOperation,
  CreditOperation,
  ExtendOperation,
  NoteOperation,
  Operation,
  Outcome,
  SetOperation,
  SettleOperation,
} from '../stores/contract.js'
import { NEVER } from '../stores/contract.js'
import { DAY } from '../windows/duration.js'
import { Counter } from './counter.js'
import { addCredits, creditsOf, MOST_GRANTS, revokeCredits } from './credits.js'
import { addHold, dropHold } from './holds.js'
import type { Receipt, Records } from './state.js'

/** How long after its lease a reservation can still be committed. */
export const LATE_COMMIT = DAY

type Context = { records: Records; now: number; counters: Counter[] }

function receiptAt({ records, now }: Context, key: string): Receipt | undefined {
  const receipt = records.get(key)
  return receipt && receipt.expiresAt > now ? receipt : undefined
}

function bare(verdict: Outcome['verdict'], now: number, text: string = ''): Outcome {
  return { verdict, at: now, readings: [], text }
}

function read(verdict: Outcome['verdict'], { counters, now }: Context): Outcome {
  return { verdict, at: now, readings: counters.map((counter) => counter.reading()), text: '' }
}

function startLease({ records, counters }: Context, key: string, lapsesAt: number): void {
  records.set(key, { time: lapsesAt, expiresAt: lapsesAt + LATE_COMMIT })
  for (const counter of counters) {
    if (counter.entry.held === 0) continue
    addHold(counter.state, [lapsesAt, key, counter.entry.held])
    counter.save()
  }
}

function dropHolds({ counters }: Context, key: string, lease: Receipt): void {
  for (const counter of counters) if (dropHold(counter.state, lease.time!, key) > 0) counter.save()
}

function judge(counters: Counter[], mode: ChargeOperation['mode']): Outcome['verdict'] {
  let verdict: Outcome['verdict'] = 'applied'
  for (const counter of counters) {
    const amount = counter.entry.amount + counter.entry.held
    if (mode !== 'force' && !counter.fits(amount)) {
      counter.refuse(amount, mode === 'enforce')
      verdict = 'refused'
    } else if (verdict === 'applied' && counter.overflows(amount)) verdict = 'overflow'
  }
  return verdict
}

function charge(operation: ChargeOperation, context: Context): Outcome {
  const { records, counters, now } = context
  const { mode, lease, idempotency } = operation

  const first = idempotency && receiptAt(context, idempotency.key)
  if (first && first.tag !== idempotency.fingerprint) {
    // A late charge was admitted already, so it is counted rather than turned away.
    if (operation.at === undefined) return bare('conflict', now)
  } else if (first && first.replays! < idempotency.freeReplays) {
    first.replays!++
    records.set(idempotency.key, first)
    return { verdict: 'replayed', at: first.time!, readings: first.readings!, text: first.text! }
  }

  const verdict = judge(counters, mode)
  if (verdict !== 'applied' || mode === 'check') return read(verdict, context)

  const at = Math.min(now, operation.at ?? now)
  for (const counter of counters) {
    if (counter.entry.amount > 0) counter.charge(counter.entry.amount, at)
    else if (counter.entry.amount < 0) counter.lower(-counter.entry.amount)
  }
  if (lease) startLease(context, lease.key, now + lease.duration)

  const outcome = read('applied', context)
  if (idempotency && !first) {
    records.set(idempotency.key, {
      expiresAt: now + idempotency.ttl,
      time: at,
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
  const { frees, once, origins } = operation

  const keyed = frees && receiptAt(context, frees.key)
  const owned = keyed?.owner === frees?.owner ? keyed : undefined
  if (frees?.required && !owned) return bare('skipped', now)
  if (frees?.shared && owned && owned.replays! > 0) {
    owned.replays!--
    records.set(frees.key, owned)
    return bare('skipped', now)
  }
  if (counters.some((counter) => counter.overflows(counter.entry.amount - counter.entry.held))) {
    return bare('overflow', now)
  }
  if (operation.lease) {
    const lease = receiptAt(context, operation.lease)
    if (!lease && !operation.unsettled) return bare('skipped', now)
    records.delete(operation.lease)
    if (lease) dropHolds(context, operation.lease, lease)
  }
  if (once) {
    if (receiptAt(context, once.key)) return bare('skipped', now)
    records.set(once.key, { expiresAt: once.until })
  }

  const at = Math.min(now, operation.at ?? now)
  counters.forEach((counter, index) => {
    const { amount } = counter.entry
    if (amount > 0 && origins) counter.lower(-amount)
    else if (amount > 0) counter.charge(amount, at)
    else if (amount < 0) counter.refund(-amount, at, origins![index])
  })
  if (owned) records.delete(frees!.key)
  return read('applied', context)
}

function set(operation: SetOperation, context: Context): Outcome {
  for (const counter of context.counters) {
    if (operation.unblock) counter.state.blockedUntil = 0
    counter.set(counter.entry.amount)
  }
  return read('applied', context)
}

function extend({ lease: { key, duration }, revive }: ExtendOperation, context: Context): Outcome {
  const lease = receiptAt(context, key)
  const lapsed = !lease || lease.time! <= context.now
  if (!lease || (lapsed && !revive)) return bare('skipped', context.now)
  const verdict = lapsed ? judge(context.counters, 'enforce') : 'applied'
  if (verdict !== 'applied') return read(verdict, context)
  dropHolds(context, key, lease)
  startLease(context, key, context.now + duration)
  return read('applied', context)
}

function credit({ type, key, id, expiresAt }: CreditOperation, context: Context): Outcome {
  const { records, now } = context
  const [counter] = context.counters
  const { state, entry } = counter
  // A rebuild can restore a grant without its receipt.
  const granted = !!receiptAt(context, key) || !!state.grants?.some((grant) => grant[0] === id)

  if (type === 'revoke') {
    const left = granted ? revokeCredits(state, id, now) : -1
    if (left < 0) return bare('skipped', now)
    counter.moved = 0 - left
  } else {
    if (granted) return bare('skipped', now)
    if ((state.grants?.filter((grant) => grant[1] > 0).length ?? 0) >= MOST_GRANTS)
      return bare('full', now)
    if (entry.amount > Number.MAX_SAFE_INTEGER - creditsOf(state)) return bare('overflow', now)
    records.set(key, { expiresAt: NEVER })
    if (entry.rule.ledger) records.journal(journalLine(STATE_ONLY, 0, 0, 0, [key]))
    if (expiresAt > now) addCredits(state, [id, entry.amount, expiresAt])
    counter.moved = entry.amount
  }
  counter.journal(now, 0, 0)
  counter.save()
  return read('applied', context)
}

function note({ key, write }: NoteOperation, context: Context): Outcome {
  const { records, now } = context
  const current = receiptAt(context, key)
  if (!write || write.expect !== (current?.tag ?? '')) return bare('skipped', now, current?.text)
  records.set(key, { expiresAt: now + write.ttl, tag: write.version, text: write.text })
  return bare('applied', now)
}

function run(operation: Operation, context: Context): Outcome {
  switch (operation.type) {
    case 'charge':
      return charge(operation, context)
    case 'settle':
      return settle(operation, context)
    case 'set':
      return set(operation, context)
    case 'extend':
      return extend(operation, context)
    case 'note':
      return note(operation, context)
    default:
      return credit(operation, context)
  }
}

/** Applies one operation to a store's records. `lua/operations.lua` is the twin of this file. */
export function applyOperation(records: Records, operation: Operation, now: number): Outcome {
  const late = (operation as ChargeOperation).at !== undefined
  for (const { rule } of operation.entries) {
    if (rule.kind !== 'period') continue
    if (now < rule.start || (now >= rule.end && !late)) return bare('again', now)
  }

  const counters = operation.entries.map((entry) => new Counter(records, entry, now))
  const outcome = run(operation, { records, now, counters })
  if (operation.audit && outcome.verdict === 'applied') {
    for (const { entry, moved } of counters) {
      records.journal(auditLine(operation.audit, now, moved, entry.key))
    }
  }
  return outcome
}

/** Every key that the operation may read or write. */
export function keysOf(operation: Operation): string[] {
  const keys = receiptKeysOf(operation)
  for (const { key, stem, group } of operation.entries) {
    keys.push(key)
    if (group !== undefined) keys.push(stem + group)
  }
  return keys
}

function receiptKeysOf(operation: Operation): string[] {
  switch (operation.type) {
    case 'charge':
      return [operation.lease?.key, operation.idempotency?.key].filter((key) => key !== undefined)
    case 'settle':
      return [operation.lease, operation.once?.key, operation.frees?.key].filter(
        (key) => key !== undefined
      )
    case 'extend':
      return [operation.lease.key]
    case 'set':
      return []
    default:
      return [operation.key]
  }
}
