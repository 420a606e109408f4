import { emptyCounter, type CounterState, type Stored } from '../../counters/state.js'

// A row's cost, in the server and here, follows its length. So a counter is an array that leaves
// out what is blank, with each bucket's time counted from the one before.

type Refill = [at: number, spare: number, emptyAt: number]
type More = Partial<Omit<CounterState, 'expiresAt' | 'plan'>>
type PackedCounter = [
  expiresAt: number,
  used: number,
  buckets: number[],
  refill?: Refill | 0,
  more?: More,
]

function packCounter(state: CounterState): PackedCounter {
  const { used, buckets, at, spare, emptyAt } = state.plan
  const gaps = buckets.map((value, index) =>
    index > 0 && index % 2 === 0 ? value - buckets[index - 2] : value
  )
  const refill: Refill | 0 = at || spare || emptyAt ? [at, spare, emptyAt] : 0
  const { expiresAt, generation, resetAt, seen, blockedUntil, held, paid, holds, grants } = state
  if (generation || blockedUntil || held || paid || grants) {
    return [
      expiresAt,
      used,
      gaps,
      refill,
      { generation, resetAt, seen, blockedUntil, held, paid, holds, grants },
    ]
  }
  return refill ? [expiresAt, used, gaps, refill] : [expiresAt, used, gaps]
}

function unpackCounter([expiresAt, used, buckets, refill, more]: PackedCounter): CounterState {
  for (let index = 2; index < buckets.length; index += 2) buckets[index] += buckets[index - 2]
  const state = emptyCounter()
  const { plan } = state
  state.expiresAt = expiresAt
  plan.used = used
  plan.buckets = buckets
  if (refill) [plan.at, plan.spare, plan.emptyAt] = refill
  return more ? Object.assign(state, more) : state
}

export function contentOf(value: Stored): string {
  return JSON.stringify('plan' in value ? packCounter(value) : value)
}

export function valueOf(content: string): Stored {
  const parsed = JSON.parse(content)
  return Array.isArray(parsed) ? unpackCounter(parsed as PackedCounter) : parsed
}
