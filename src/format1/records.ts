// Converts a record of format 1 to the equivalent records of format 2.
import { SETTLING_TIME } from '../core/counters/credits.js'
import { RENEWAL_GAP, emptyPeriod, keptUntil } from '../core/counters/periods.js'
import {
  emptyCounter,
  type Balance,
  type CounterState,
  type Marker,
  type Period,
  type Tally,
} from '../core/counters/state.js'
import { SHARD_TAGS, balanceKind, keyNamespace, keyPart } from '../core/keys.js'
import { NEVER, type Credits, type Rule } from '../core/operations.js'
import { DAY, floorTo } from '../core/windows/duration.js'
import type { StoredTotal } from '../ledger/timeline.js'
import type { Allowance } from '../plans/allowance.js'
import type { Plans } from '../plans/plans.js'
import type { PackedEntry } from '../usage/receipts.js'
import { Payers } from './payers.js'
import {
  BLANK_COUNTER,
  type NewRecord,
  type OldCounter,
  type OldRecord,
  type Recent,
} from './types.js'

export type CounterKey = {
  shard: number
  letter: string
  quota: string
  tenant: string
  name: string
}

export function parseCounterKey(key: string): CounterKey | undefined {
  const [, tag, letter, quota, name, tenant] =
    /^(\{..\})([cbl]):([^:]+):(([^:]*).*)$/.exec(key) ?? []
  return tag ? { shard: SHARD_TAGS.indexOf(tag), letter, quota, tenant, name } : undefined
}

function bucketPairs(tally: Tally | undefined): [time: number, amount: number][] {
  const { buckets = [] } = tally ?? {}
  return buckets.flatMap((time, index) => (index % 2 ? [] : [[time, buckets[index + 1]]]))
}

function amountWithin(tally: Tally | undefined, start: number, end: number): number {
  return bucketPairs(tally).reduce(
    (sum, [time, amount]) => (time >= start && time < end ? sum + amount : sum),
    0
  )
}

function convertTally(tally: Tally, { kind, step }: Rule, now: number): Tally {
  if (kind === 'bucket' || kind === 'level') return tally
  const kept = bucketPairs(tally)
    .filter(([, amount]) => amount > 0)
    .slice(kind === 'trailing' ? 0 : -2)
  const used = kept.reduce((sum, [, amount]) => sum + amount, 0)
  // Format 1 lacks the time of a sliding window's last charge, so assume the latest possible.
  const newest = kept.at(-1)?.[0] ?? 0
  const at = kind === 'weighted' && used ? Math.max(newest, Math.min(now, newest + step - 1)) : 0
  return { used, buckets: kept.flat(), at, spare: 0, emptyAt: 0 }
}

/** An idempotency key's readings gain the fields that format 2 has. */
function convertMarker(marker: Marker): Marker {
  if (!marker.readings?.length) return marker
  const memo = JSON.parse(marker.text!) as [
    string,
    PackedEntry[],
    { readings: Marker['readings'] }?,
  ]
  const [, entries, shared] = memo
  const convert = (readings: Marker['readings'], limits: (number | null)[]): Marker['readings'] =>
    readings!.map((reading, index) => ({
      ...reading,
      overage: Math.max(0, reading.used - reading.covered - (limits[index] ?? Infinity)),
      resets: 0,
      paid: reading.paid.map(([id, amount, expiresAt]): Credits => [id, amount, expiresAt, 0]),
    }))
  // On a cluster, the readings cover only some of the entries.
  const limits = shared ? [] : entries.map((entry) => entry[4])
  if (shared) shared.readings = convert(shared.readings, [])
  return { ...marker, text: JSON.stringify(memo), readings: convert(marker.readings, limits) }
}

export class RecordConverter {
  /** Until when an id that these records belong to could still be settled. */
  idsUntil = 0

  #allowances = new Map<string, Allowance>()
  #now: number
  #recent: Recent | undefined

  /** `recent` is left out when the ledger is off. */
  constructor(plans: Plans, now: number, recent?: Recent) {
    for (const [name, one] of plans.defaultPlan.allowances) this.#allowances.set(keyPart(name), one)
    this.#now = now
    this.#recent = recent
  }

  convert({ key, value }: OldRecord): NewRecord[] {
    this.#settlesUntil(this.#now + DAY + SETTLING_TIME)
    if (!value) return []
    const counterKey = parseCounterKey(key)
    if (counterKey) {
      const old = value as OldCounter
      return [...this.counter(counterKey, old), this.#balance(counterKey, old)]
    }
    if (key.includes('}r:')) this.#settlesUntil(value.expiresAt)
    return [{ key, value: convertMarker(value) }]
  }

  /** With no `old`, it is made from the ledger alone, so that a refund still finds its period. */
  counter(key: CounterKey, old: OldCounter = BLANK_COUNTER): NewRecord[] {
    const standard = this.#allowances.get(key.quota)
    const allowance = key.letter === 'l' ? standard?.gauge : standard
    // The config no longer has this counter type, so release 0.1 would not have read it either.
    if (allowance?.quota.traits.family !== key.letter) return []

    const { quota } = allowance
    const rule = allowance.ruleAt(this.#now)
    const { generation, resetAt, seen, blockedUntil } = old
    const state: CounterState = {
      ...emptyCounter(),
      generation,
      lastResetAt: resetAt,
      seen,
      blockedUntil,
      blockedCeiling: NEVER,
    }
    const isGroup = !!quota.subject && key.name === key.tenant
    // In format 1, credits extended the life of the counter's key. They now have their own key.
    const lasts = Math.max(rule.end, this.#now + rule.life) + rule.keep
    const hadCredits = old.grants?.length && rule.kind !== 'level'
    state.expiresAt = hadCredits
      ? Math.min(old.expiresAt, Math.max(lasts, blockedUntil))
      : old.expiresAt

    if (rule.kind !== 'period') {
      state.plan = convertTally(old.plan, rule, this.#now)
      state.paid = old.paid && convertTally(old.paid, rule, this.#now)
    }
    if (!isGroup && (rule.kind === 'period' || rule.billed)) {
      const tenantAndQuota = `${key.tenant} ${key.quota}`
      const totals = this.#recent?.totals
        .get(tenantAndQuota)
        ?.filter((total) => rule.billed && total.counter_type === quota.counterType)
      const payers = new Payers(old, this.#recent?.grants.get(tenantAndQuota) ?? [], this.#now)
      state.periods = this.#periods(allowance, old, totals ?? [], payers)
      for (const period of state.periods) {
        state.expiresAt = Math.max(state.expiresAt, keptUntil(period, rule))
        this.#settlesUntil(period.end + SETTLING_TIME)
      }
    }
    return [
      {
        key: quota.namespaces[key.shard] + key.name,
        value: state,
        kind: isGroup ? 'level' : rule.kind,
      },
    ]
  }

  #periods(allowance: Allowance, old: OldCounter, totals: StoredTotal[], payers: Payers): Period[] {
    const rule = allowance.ruleAt(this.#now)
    const isLong = rule.kind === 'period'
    const counted = [...bucketPairs(old.plan), ...bucketPairs(old.paid)].map(([time]) =>
      isLong ? time : floorTo(time, DAY)
    )
    const starts = [...new Set([...counted, ...totals.map(({ period }) => period)])].sort(
      (a, b) => b - a
    )

    const periods = starts.map((start, index) => {
      const total = totals.find(({ period }) => period === start)
      const end =
        total?.ends_at ??
        (isLong ? this.#inferEnd(allowance, old, start, starts[index - 1]) : start + DAY)
      const limit = total ? (total.plan_limit ?? NEVER) : 0
      const period = emptyPeriod(start, end, limit, total?.last_at ?? 0)
      const wasReset = old.resetAt >= start && old.resetAt < end
      const billed = total ? total.included + total.credits + total.overage : 0
      const inTally = (tally?: Tally): number =>
        amountWithin(tally, start, isLong ? start + 1 : end)
      const fromLedger = total && !wasReset && !(isLong && counted.includes(start))
      const paid = fromLedger ? Math.max(total.credits, inTally(old.paid)) : inTally(old.paid)
      const plan = fromLedger ? billed - paid : inTally(old.plan)

      if (isLong) period.used = Math.max(0, plan) + paid
      if (isLong) period.firstAt = start + RENEWAL_GAP
      period.payments = payers.paying(paid, start, end)
      // Without the ledger the limit is unknown, so all is overage until a call forgives what fits.
      const overage = total?.overage ?? (this.#recent || !rule.billed ? 0 : plan)
      period.overage = isLong ? Math.min(overage, period.used - paid) : overage
      if (wasReset) {
        const cleared = isLong ? Math.max(0, billed - period.used) : 0
        Object.assign(period, { lastResetAt: old.resetAt, generation: old.generation, cleared })
        period.clearedPayments = payers.cleared(cleared, start, old.resetAt)
      }
      return period
    })
    const matters = (period: Period): boolean =>
      isLong || period.overage + period.payments.length > 0
    return periods
      .reverse()
      .filter((period) => matters(period) && keptUntil(period, rule) > this.#now)
  }

  /** Format 1 kept only a period's start. The next call corrects an end that is too early. */
  #inferEnd(
    allowance: Allowance,
    old: OldCounter,
    start: number,
    next: number | undefined
  ): number {
    if (!allowance.quota.traits.followsSubscription) return allowance.ruleAt(start).end
    if (next) return next
    // Its key was kept for 35 days after the midnight that followed its end, or as long as its credits.
    if (!old.grants?.length) return Math.max(start + 1, old.expiresAt - 36 * DAY)
    return Math.max(start + 28 * DAY, this.#now + 1)
  }

  #balance({ shard, letter, quota, name }: CounterKey, old: OldCounter): NewRecord {
    const { holds = [], grants = [] } = old
    const last = grants.at(-1)
    const value: Balance = {
      expiresAt: Math.max(
        holds.at(-1)?.[0] ?? 0,
        last ? Math.min(NEVER, last[2] + SETTLING_TIME) : 0
      ),
      held: holds.reduce((sum, hold) => sum + hold[2], 0),
      holds,
      grants: grants.map((grant) => [...grant, 0]),
    }
    return { key: keyNamespace(shard, balanceKind(letter), quota) + name, value }
  }

  #settlesUntil(time: number): void {
    this.idsUntil = Math.max(this.idsUntil, time)
  }
}
