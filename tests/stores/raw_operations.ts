// Seeded operations of every kind, as a store gets them, on a few counters that they all share.
import { readConfig } from '../../src/config/read_config.js'
import { chargeOrigin, entryWith } from '../../src/core/entries.js'
import { markerKey } from '../../src/core/keys.js'
import { BACKDATED, NEVER, type Outcome } from '../../src/core/operations.js'
import { TenantKey } from '../../src/core/tenant_key.js'
import { distinctKey } from '../../src/usage/pricing.js'
import { QuotaEntry } from '../../src/usage/quota_entry.js'
import { seeded } from '../chaos/workload.js'

const [HOUR, DAY] = [3_600_000, 86_400_000]

const WAYS = {
  rolling: {},
  minute: { mode: 'fixed-window', window: 'minute', blockFor: 5000 },
  day: { mode: 'fixed-window', window: 'day' },
  billing: { mode: 'billing-period' },
  sliding: { mode: 'sliding-window', window: 'minute' },
  log: { mode: 'sliding-log', window: 'minute' },
  bucket: { mode: 'token-bucket', window: 'minute' },
  level: { mode: 'snapshot' },
  userRolling: { per: 'user', blockFor: 90_000 },
  userBilling: { mode: 'billing-period', per: 'user' },
}
/** Added to the quotas that can have them. `p` is the pool. */
const PRICING = [
  { draws: { from: 'p', cost: 1 } },
  { draws: { from: 'p', cost: 1 }, lowBalance: [8, 0], dimensions: ['model'] },
  { draws: { from: 'p', cost: 1 }, rollover: { periods: 2 } },
  { rollover: { periods: 2, max: 20 }, lowBalance: [10, 3] },
  { rollover: { periods: 1 }, dimensions: ['model'] },
  { distinct: 'user' },
  { distinct: 'user', draws: { from: 'p', cost: 1 } },
]
const POOLS = [
  { lowBalance: [5], dimensions: ['model'] },
  { mode: 'billing-period', blockFor: 5000 },
  { mode: 'fixed-window', window: 'day', rollover: { periods: 3, max: 50 }, lowBalance: [9, 0] },
]
const STEPS = [0, 0, 0, 1, 999, 8571, 30_000, 60_000, HOUR, 5 * HOUR, 13 * HOUR, DAY, 9 * DAY]

export const pricedOperationsFor = (seed: number, tenant: string) =>
  operationsFor(seed, tenant, true)

/** Mostly charges, in long windows that change seldom, so that counters are charged from their notes. */
export const steadyOperationsFor = (seed: number, tenant: string) =>
  operationsFor(seed, tenant, true, true)

/** Mostly reservations that end before the next one starts, so that their holds are alone. */
export const holdingOperationsFor = (seed: number, tenant: string) =>
  operationsFor(seed, tenant, false, false, true)

export function operationsFor(
  seed: number,
  tenant: string,
  isPriced = false,
  isSteady = false,
  isHolding = false
) {
  const random = seeded(seed)
  const pick = <T>(items: readonly T[]) => items[random(items.length)]
  const owner = new TenantKey(tenant)
  const { shard } = owner
  let now = Date.parse('2031-01-07T22:59:30Z')

  // Each config has two quotas. Those of a run differ in how they count, as in a deploy.
  const ledger = seed % 4 ? {} : undefined
  const other = pick(isPriced ? [WAYS.day, WAYS.billing, WAYS.rolling] : Object.values(WAYS))
  const first = isSteady
    ? pick([WAYS.day, WAYS.billing])
    : Object.values(WAYS)[seed % 3 ? pick(isPriced ? [0, 2, 2, 3] : [0, 3]) : random(10)]
  function priced(way: any, { rollover, distinct, ...rest }: any) {
    if (way === WAYS.rolling) return rest
    return way === WAYS.day || way === WAYS.billing ? { ...way, ...rest, rollover, distinct } : way
  }
  const pricing = isSteady ? PRICING.slice(0, 5) : PRICING
  const [a, b, p] = isPriced ? [pick(pricing), pick(pricing), pick(POOLS)] : [{}, {}, {}]
  const configs = [first, first, first, first, isSteady ? first : pick(Object.values(WAYS))].map(
    (way) =>
      readConfig({
        ledger,
        subjects: { user: () => null },
        plans: { defaultPlan: 'only', definitions: { only: { limits: { a: 1, b: 1, p: 1 } } } },
        quotas: { a: priced(way, a), b: priced(other, b), p },
      }).plans
  )
  // Plain runs stay within what the script's shortcut takes.
  const isPlain = isSteady || isHolding || seed % 5 === 0
  let terms: any[] = []
  function changeTerms() {
    const limit = isPlain ? pick([40, isSteady ? 400 : 100]) : pick([0, 6, 6, 14, 14, 40, Infinity])
    const start = now - pick([0, 1000, HOUR, 3 * DAY, 20 * DAY])
    const schedule = pick([undefined, { start, end: start + pick([DAY, 7 * DAY, 30 * DAY]) }])
    const kept = random(2) ? terms[0]?.schedule : schedule
    terms = [{ limit, grace: pick([0, 0.5]), rate: limit, schedule: kept }, ...terms.slice(0, 2)]
  }
  changeTerms()

  function entry(name: string, amount: number, held: number, at: number): QuotaEntry {
    const plans = pick(configs)
    const quota = plans.quota(name)
    const chosen = random(isSteady ? 40 : 8) ? terms[0] : pick(terms)
    const limit = isSteady && quota.draws ? (seed % 3) * 10 : chosen.limit
    const allowance = plans.allowanceWith(quota, { ...chosen, limit })
    const subject = quota.subject && pick(['x', 'y'])
    const one = new QuotaEntry(allowance, owner, subject, amount, held, at)
    if (quota.distinct) one.distinct = distinctKey(one, pick(['x', 'y', 'z', 'zz']))
    if (quota.dimensions.length > 0) one.dimensions = pick([undefined, '{"model":"é\\t"}'])
    if (quota.draws) {
      const [cost, per] = pick([
        [1, 1],
        [3, 10],
        [7, 10],
        [2, 1],
        [0, 1],
      ])
      one.draw = { pool: entry('p', 0, 0, at), cost, per }
    }
    return one
  }

  // Direct changes have no distinct subject, and only `set` has a pool.
  const whole = (one: QuotaEntry) => Object.assign(one, { distinct: undefined })
  const alone = (one: QuotaEntry) => Object.assign(whole(one), { draw: undefined })

  let serial = 0
  const key = (kind: any, name: unknown = ++serial) => markerKey(shard, kind, `${tenant}.${name}`)
  const withPool = isPriced ? [['p'], ['p', 'b', 'a']] : []
  const names = () => pick([['a'], ['a'], ['a'], ['b'], ['a', 'b'], ...withPool])
  const amount = () => pick([1, 1, 1, 2, 3, 5, 8, 30])
  const charged: { operation: any; outcome: Outcome }[] = []
  const leased: typeof charged = []

  const charge = (enforcement: string) => ({
    type: 'charge',
    enforcement,
    entries: names().map((name) => entry(name, random(12) && amount(), 0, now)),
  })
  const KINDS: Record<string, () => any> = {
    enforce: () => charge('enforce'),
    force: () => charge('force'),
    check: () => ({ ...charge('check'), listsGrants: isPriced && !random(2) }),
    keyed() {
      const operation = charge('enforce')
      const claim = {
        fingerprint: `${operation.entries.length}`,
        owner: `${++serial}`,
        memo: JSON.stringify([`${serial}`, []]),
      }
      const idempotency = {
        key: key('idempotency', random(4)),
        ttl: HOUR,
        freeReplays: 2,
        ...claim,
      }
      return { ...operation, idempotency }
    },
    late() {
      const at = now - pick(STEPS)
      const entries = names().map((name) => entry(name, amount(), 0, at))
      const unchecked = entries.map((one) => ({ ...one, unchecked: one.amount }))
      const timing = { at, limitsAt: isPriced && random(2) ? BACKDATED : undefined }
      return {
        type: 'charge',
        enforcement: 'force',
        ...timing,
        entries: pick([entries, unchecked]),
      }
    },
    reserve: () => ({
      type: 'charge',
      enforcement: 'enforce',
      lease: { key: key('lease'), duration: pick([1000, 60_000, DAY]) },
      entries: names().map((name) => entry(name, 0, amount(), now)),
    }),
    commit() {
      const { operation, outcome } = (isHolding && random(8) ? leased.pop() : pick(leased)) ?? {}
      if (!operation) return
      const entries = operation.entries.map((one: QuotaEntry) => {
        const cost = random(4) && amount()
        return Object.assign(entryWith(one, cost, one.held, now), {
          guaranteed: Math.min(cost, one.held),
        })
      })
      const timing = { reservedAt: outcome.at, limitsAt: pick([undefined, outcome.at]) }
      const sharedUntil = pick([undefined, outcome.at + DAY])
      const lease = random(8) ? operation.lease.key : key('lease')
      const unsettled = isHolding && !random(2)
      return { type: 'settle', lease, sharedUntil, unsettled, entries, ...timing }
    },
    extend() {
      const { operation } = pick(leased) ?? {}
      const entries = operation?.entries.map((one: QuotaEntry) => entryWith(one, 0, one.held, now))
      return operation && { type: 'extend', lease: operation.lease, revive: !random(2), entries }
    },
    refund() {
      const { operation, outcome } = charged.splice(random(charged.length), 1)[0] ?? {}
      if (!operation) return
      const at = operation.at ?? outcome.at
      // A charge that was made in an outage has no reading.
      const unseen = operation.at !== undefined || !random(4)
      const { idempotency } = operation
      return {
        type: 'settle',
        at,
        entries: operation.entries.map((one: QuotaEntry) => entryWith(one, 0 - one.amount, 0, at)),
        origins: outcome.readings.map((reading, index) => ({
          ...chargeOrigin(operation.entries[index], unseen ? undefined : reading),
          used: reading.used,
        })),
        once: { key: key('once'), until: now + DAY },
        frees: idempotency && {
          key: idempotency.key,
          owner: idempotency.owner,
          unlessReplayed: !random(2),
        },
      }
    },
    set: () => ({ type: 'set', entries: [whole(entry(pick(names()), amount() - 1, 0, now))] }),
    reset() {
      let one = alone(entry(pick(names()), 0, 0, now))
      if (one.subject && random(2)) {
        one = new QuotaEntry(one.allowance, owner, undefined, 0, 0, now)
        one.rule = { ...one.rule, kind: 'level', start: 0, end: 0, guessed: false, keep: 800 * DAY }
      }
      return { type: 'reset', entries: [one], audit: ledger && ['{"tenantId":"t","quota":"a"}'] }
    },
    refresh() {
      const entries = names().map((name) => alone(entry(name, 0, 0, now)))
      return entries.every(({ rule }) => rule.billed) ? { type: 'refresh', entries } : undefined
    },
    grant() {
      const [one, id] = [alone(entry(pick(names()), amount(), 0, now)), `g${random(6)}`]
      const expiresAt = pick([NEVER, NEVER, now + 1 + pick(STEPS)])
      const grant = { id, expiresAt, key: key('grant', one.quota.name + id), entries: [one] }
      const more = isPriced && { coversOverage: !random(2), memo: 'memo' }
      const takesCredits = one.quota.traits.family === 'c' && !one.subject
      return takesCredits ? { type: random(5) ? 'grant' : 'revoke', ...grant, ...more } : undefined
    },
  }
  const common = 'enforce enforce force force check keyed'
  const all = `${common} late late reserve commit commit extend refund refund refund set reset refresh grant grant`
  const mostly = isSteady
    ? `${common} `.repeat(seed % 2 ? 10 : 40) + all
    : `${common} ${common} ${common} refund`
  const holding =
    'enforce check reserve reserve commit commit commit commit '.repeat(seed % 2 ? 6 : 40) + all
  const kinds = (isHolding ? holding : isPlain ? mostly : all).split(' ')

  return {
    nextBatch() {
      now +=
        (isSteady || isHolding) && random(4)
          ? pick(STEPS.slice(0, isHolding ? 6 : 8))
          : pick(isPlain ? [...STEPS.slice(0, 8), ...STEPS] : STEPS)
      const operations = Array.from({ length: 1 + random(5) }, () => {
        if (!random(isPlain ? 30 : 8)) changeTerms()
        const operation = KINDS[pick(kinds)]()
        const slot = { key: key('once', `slots${random(3)}`), index: random(6) }
        return operation && !isPlain && !random(8) ? { ...operation, slot } : operation
      })
      return { now, operations: operations.filter(Boolean).map((one) => ({ ...one, shard })) }
    },
    saw(operation: any, outcome: Outcome) {
      if (operation.type !== 'charge' || operation.enforcement === 'check') return
      if (outcome.verdict === 'applied')
        (operation.lease ? leased : charged).push({ operation, outcome })
    },
  }
}
