import { emptyPeriod } from '../../core/counters/periods.js'
import {
  emptyCounter,
  type CounterState,
  type Period,
  type Stored,
} from '../../core/counters/state.js'
import { packHolds, unpackHolds } from './packed_holds.js'

// Shorter rows are faster, in the server and here. So a counter is stored as an array without its
// empty fields, and each bucket's time as the difference from the one before.

type Refill = [at: number, spare: number, emptyAt: number]
type More = Partial<Omit<CounterState, 'expiresAt' | 'plan' | 'periods'>>
type PackedPeriod =
  | Period
  | [start: number, length: number, used: number, limit: number, firstAt: number, changedAt: number]
type PackedCounter = [
  expiresAt: number,
  used: number,
  buckets: number[],
  refill?: Refill | 0,
  periods?: PackedPeriod[] | 0,
  more?: More,
]

function packPeriod(period: Period): PackedPeriod {
  const { id, start, end, used, limit, firstAt, changedAt, overage, generation } = period
  const isPlain =
    id === start && period.aliases.length + period.payments.length + period.rolled.length === 0
  if (!isPlain || overage || generation || period.rolledUsed || period.prepaid) return period
  return [start, end - start, used, limit, firstAt - start, changedAt - start]
}

function unpackPeriod(packed: PackedPeriod): Period {
  if (!Array.isArray(packed)) return packed
  const [start, length, used, limit, firstAt, changedAt] = packed
  const period = emptyPeriod(start, start + length, limit, start + changedAt)
  period.used = used
  period.firstAt = start + firstAt
  return period
}

function packCounter(state: CounterState): PackedCounter {
  const { used, buckets, at, spare, emptyAt } = state.plan
  const gaps = buckets.map((value, index) =>
    index > 0 && index % 2 === 0 ? value - buckets[index - 2] : value
  )
  const refill: Refill | 0 = at || spare || emptyAt ? [at, spare, emptyAt] : 0
  const periods = state.periods?.length ? state.periods.map(packPeriod) : 0
  const {
    expiresAt,
    generation,
    resets,
    lastResetAt,
    seen,
    blockedUntil,
    blockedCeiling,
    low,
    paid,
  } = state
  if (generation || blockedUntil || low || paid) {
    const more = { generation, resets, lastResetAt, seen, blockedUntil, blockedCeiling, low, paid }
    return [expiresAt, used, gaps, refill, periods, more]
  }
  return refill || periods ? [expiresAt, used, gaps, refill, periods] : [expiresAt, used, gaps]
}

function unpackCounter(packed: PackedCounter): CounterState {
  const [expiresAt, used, buckets, refill, periods, more] = packed
  for (let index = 2; index < buckets.length; index += 2) buckets[index] += buckets[index - 2]
  const state = emptyCounter()
  const { plan } = state
  state.expiresAt = expiresAt
  plan.used = used
  plan.buckets = buckets
  if (refill) [plan.at, plan.spare, plan.emptyAt] = refill
  if (periods) state.periods = periods.map(unpackPeriod)
  return more ? Object.assign(state, more) : state
}

export function encodeRow(value: Stored): string {
  if ('plan' in value) return JSON.stringify(packCounter(value))
  return JSON.stringify('holds' in value ? { ...value, holds: packHolds(value.holds) } : value)
}

export function decodeRow(content: string): Stored {
  const parsed = JSON.parse(content)
  if (Array.isArray(parsed)) return unpackCounter(parsed as PackedCounter)
  if ('holds' in parsed) parsed.holds = unpackHolds(parsed.holds)
  return parsed
}
