// Seeded operations on one large counter: a long log, or many grants, payments and periods.
import { readConfig } from '../../src/config/read_config.js'
import { entryWith } from '../../src/core/entries.js'
import { markerKey } from '../../src/core/keys.js'
import { NEVER, type Outcome } from '../../src/core/operations.js'
import { TenantKey } from '../../src/core/tenant_key.js'
import { DAY, HOUR, MINUTE } from '../../src/core/windows/duration.js'
import { QuotaEntry } from '../../src/usage/quota_entry.js'
import { seeded } from '../chaos/workload.js'

const WAYS = [{ mode: 'sliding-log', window: 'hour' }, { mode: 'billing-period' }, {}]

export function largeOperationsFor(seed: number, tenant: string) {
  const random = seeded(seed)
  const pick = <T>(items: readonly T[]) => items[random(items.length)]
  const times = (count: number, make: () => any) => Array.from({ length: count }, make)
  const owner = new TenantKey(tenant)
  const isLog = seed % 3 === 0
  const { plans } = readConfig({
    ledger: {},
    plans: { defaultPlan: 'only', definitions: { only: { limits: { a: 1 } } } },
    quotas: { a: WAYS[seed % 3] as never },
  })
  const limit = isLog ? pick([2500, 20_000]) : 20
  let now = Date.parse('2031-01-07T22:59:30Z')
  let schedule = { start: now, end: now + 30 * DAY }
  let [serial, grants, used, credits] = [0, 0, 0, 0]
  const charged: { operation: any; outcome: Outcome }[] = []

  const key = (kind: any, name: unknown = ++serial) =>
    markerKey(owner.shard, kind, `${tenant}.${name}`)
  function entries(amount: number, at = now, held = 0) {
    const terms = { limit, grace: 0, rate: limit, schedule }
    const allowance = plans.allowanceWith(plans.quota('a'), terms)
    return [new QuotaEntry(allowance, owner, undefined, amount, held, at)]
  }
  const charge = (enforcement: string, amount: number, at?: number) => ({
    ...{ type: 'charge', enforcement, at },
    entries: entries(amount, at),
  })
  const credit = (type: string, id: string, expiresAt: number) => ({
    ...{ type, id, expiresAt, key: key('grant', id) },
    entries: entries(1 + random(4)),
  })
  function refund(place = random(charged.length)) {
    const { operation, outcome } = charged.splice(place, 1)[0] ?? {}
    const at = operation?.at ?? outcome?.at
    return (
      operation && {
        ...{ type: 'settle', at, once: { key: key('once'), until: now + DAY } },
        entries: operation.entries.map((one: QuotaEntry) => entryWith(one, -one.amount, 0, at)),
        origins: outcome.readings.map(({ generation, paid }) => ({ used: 0, generation, paid })),
      }
    )
  }
  const some = () => pick([1, 1, 1, 1, 2, 7])
  const hold = () => ({
    ...{ type: 'charge', enforcement: 'force', entries: entries(0, now, 2) },
    lease: { key: key('lease'), duration: (isLog ? 1000 : MINUTE) * ++serial },
  })

  const common = [
    () => times(40, () => refund()),
    () => times(40, () => refund(-1)),
    () => times(70, hold),
    () => [{ type: 'set', entries: entries(Math.max(0, used - pick([1, 3, 300, 700]))) }],
    () => times(20, () => charge('check', 1 + random(limit + credits + 1))),
  ]
  const ofLog = [
    () => times(3, () => charge('enforce', some())),
    () => times(300, () => charge('force', some(), now - random(HOUR))),
    () => times(300, () => charge('force', 1, (now += 1 + random(200)))),
    () => times(300, () => charge('force', some(), (now += 1 + random(200)))),
    (from = now - random(HOUR)) => times(300, () => charge('force', 1, from++)),
  ]
  const grant = (lives: number[]) => () =>
    times(250, () => credit('grant', `${grants++}`, Math.min(NEVER, now + pick(lives) + random(3))))
  const ofCredits = [
    grant([NEVER]),
    grant([MINUTE, HOUR]),
    grant([MINUTE, HOUR]),
    grant([HOUR, DAY, 9 * DAY, NEVER]),
    () => times(60, () => credit('revoke', `${random(grants)}`, NEVER)),
    () => times(30, () => charge('enforce', pick([1, 5, 200]))),
    () => [charge('enforce', 1)],
    () => times(10, () => charge('force', pick([1, 90]), now - pick([MINUTE, HOUR, 2 * DAY]))),
    () => (random(3) ? [] : [{ type: 'reset', entries: entries(0) }]),
    () => ((schedule = { start: now, end: now + 30 * DAY }), [charge('enforce', 30)]),
  ]
  const batches = [...common, ...(isLog ? ofLog : ofCredits)]
  const steps = isLog ? [1, 1, 1000, MINUTE] : [0, 1, MINUTE, HOUR, HOUR]

  return {
    nextBatch() {
      now += random(25) ? pick(steps) : isLog ? 35 * MINUTE : 15 * DAY
      const operations = [...pick(batches)(), ...pick(batches)()].filter(Boolean)
      return { now, operations: operations.map((one) => ({ ...one, shard: owner.shard })) }
    },
    saw(operation: any, outcome: Outcome) {
      ;({ used, credits } = outcome.readings[0] ?? { used, credits })
      const isCharge = operation.type === 'charge' && operation.enforcement !== 'check'
      if (isCharge && !operation.lease && outcome.verdict === 'applied')
        charged.push({ operation, outcome })
    },
  }
}
