// Seeded weeks of a tenant that buys from a pool, played on the product and on the naive model.
import { randomUUID } from 'node:crypto'
import { expect } from 'vitest'
import { seeded } from '../chaos/workload.js'
import { EVER } from '../ledger/setup.js'
import { periodsOf, tenants, type App } from './invoice_run.js'
import { DAY, IMAGE_PRICE, NAMES, PRICES, Pricing, TERMS } from './naive_pricing.js'
import type { Call, Name } from './naive_pricing.js'

const HOUR = 3_600_000
const WAITS = [1000, HOUR, 13 * HOUR, 2 * DAY, 6 * DAY, 16 * DAY]
const LIMITS = { pool: [12, 30, 60], tokens: [0, 0, 10], images: [0, 2], users: [1, 2, 3] }

const weekly = { mode: 'billing-period', limit: 0, dimensions: ['model'] }
const cost = ({ dimensions }: any) => PRICES[dimensions.model]

export const QUOTAS = {
  pool: { ...weekly, grace: TERMS.pool.grace, rollover: TERMS.pool.rollover },
  tokens: {
    ...weekly,
    rollover: TERMS.tokens.rollover,
    draws: { from: 'pool', per: TERMS.tokens.per, cost },
  },
  images: {
    ...weekly,
    mode: 'fixed-window',
    window: 'day',
    draws: { from: 'pool', per: TERMS.images.per, cost: IMAGE_PRICE },
  },
  users: { ...weekly, distinct: 'user' },
}

const KINDS = [
  ...'attempt attempt attempt attempt retry track late late refund refund'.split(' '),
  ...'reserve reserve commit commit release grant plan refresh wait wait wait export'.split(' '),
  ...['override', 'removeOverride'],
]

const groupBy = ['model']

type Part = [name: string, amount: number]

function summed(parts: Part[]) {
  const sums: Record<string, number> = {}
  for (const [name, amount] of parts) sums[name] = (sums[name] ?? 0) + amount
  return Object.fromEntries(Object.entries(sums).filter(([, amount]) => amount !== 0))
}

export async function playWeeks({ quotas, clock, rows }: App, seed: number) {
  const random = seeded(seed)
  const pick = <T>(items: readonly T[]) => items[random(items.length)]
  const limits = Object.fromEntries(NAMES.map((name) => [name, pick(LIMITS[name])]))
  const tenant = { id: randomUUID(), limits, period: { anchor: new Date(0), every: '7 days' } }
  tenants.set(tenant.id, tenant)
  const overrides = new Map<Name, { limit: number; until: number }>()
  const model = new Pricing((name) => {
    const override = overrides.get(name)
    return override && override.until > clock.time ? override.limit : limits[name]
  })
  const { accounts } = model

  const refunds: (() => Promise<unknown>)[] = []
  const retries: typeof refunds = []
  const reservations: ((commits: boolean) => Promise<unknown>)[] = []
  const takeOne = <T>(list: T[]): T | undefined => list.splice(random(list.length), 1)[0]
  const pickModel = () => pick(['small', 'small', 'large', 'large', 'free', null])
  const amountOf = (name: Name) => pick(name === 'tokens' ? [1, 1, 2, 5, 9, 20] : [1, 1, 2, 6])

  function callTo(names: Name[]) {
    const charges = Object.fromEntries(names.map((name) => [name, amountOf(name)]))
    const call: Call = { charges, model: pickModel(), user: pick(['a', 'b', 'c', 'd']) }
    return { call, options: { dimensions: { model: call.model }, subjects: { user: call.user } } }
  }

  async function attempt(names: Name[], now: number) {
    const { call, options } = callTo(names)
    const idempotencyKey = random(2) ? `${now}` : undefined
    const send = () => quotas.attempt(tenant, call.charges, { ...options, idempotencyKey })
    const decision = await send()
    expect(decision.violated.toSorted()).toEqual(model.violated(call, now).sort())
    model.learn(call, now)
    if (!decision.allowed) return
    const charge = model.charge(call, now)
    let stands = true
    retries.push(async () => {
      if (!idempotencyKey || !stands || clock.time - now > 20 * HOUR) return
      expect(await send()).toMatchObject({ replayed: true, statuses: decision.statuses })
    })
    refunds.push(async () => {
      if (clock.time - now > 30 * DAY) return
      expect(await quotas.refund(decision.id)).toBe(true)
      model.refund(charge)
      stands = false
    })
  }

  async function reserve(names: Name[], now: number) {
    const { call, options } = callTo(names)
    const lease = pick([HOUR, 10 * DAY])
    const result = await quotas
      .reserve(tenant, call.charges, { ...options, lease })
      .catch((error) => error)
    expect(result.decision?.violated.toSorted() ?? []).toEqual(
      model.violated(call, now, true).sort()
    )
    model.learn(call, now)
    if (result.decision) return
    const reservation = model.reserve(call, now, now + lease)
    reservations.push(async (commits) => {
      const isInTime = clock.time < now + lease + DAY
      reservation.release()
      if (!commits) return expect(await quotas.release(result.id)).toBe(isInTime)

      const actual = names.map((name) => [name, pick([call.charges[name], amountOf(name), 0])])
      const charges = Object.fromEntries(actual)
      const other = random(3) ? undefined : pick(['small', 'large'])
      const more = other ? { dimensions: { model: other } } : {}
      expect(await quotas.commit(result.id, charges, more)).toBe(isInTime)
      const committed = { ...call, charges, model: other ?? call.model }
      if (isInTime) model.charge(committed, clock.time, clock.time, reservation)
    })
  }

  function refreshed(now: number) {
    for (const account of Object.values(accounts)) (account.open(now), account.learn(now))
  }

  async function step(kind: string) {
    const now = ++clock.time
    const name = pick([...NAMES, 'tokens', 'tokens'] as const)
    const names = [...new Set([name, ...NAMES.filter(() => random(4) === 0)])]

    if (kind === 'attempt') await attempt(names, now)
    else if (kind === 'reserve') await reserve(names, now)
    else if (kind === 'refund') await takeOne(refunds)?.()
    else if (kind === 'retry') await retries.pop()?.()
    else if (kind === 'commit' || kind === 'release')
      await takeOne(reservations)?.(kind === 'commit')
    else if (kind === 'track' || kind === 'late') {
      const { call, options } = callTo([name])
      const at = kind === 'late' ? now - pick([...WAITS, 34 * DAY]) : now
      const when = kind === 'late' ? { at: new Date(at) } : {}
      await quotas.track(tenant, name, call.charges[name], { ...options, ...when })
      model.learn(call, at, now)
      model.charge(call, now, at)
    } else if (kind === 'grant' && name !== 'users') {
      const [amount, coversOverage] = [amountOf(name), random(2) === 0]
      const expiresAt = now + pick([HOUR, 2 * DAY, 900 * DAY])
      const options = { id: now, expiresAt: new Date(expiresAt), coversOverage }
      await quotas.grant(tenant, name, amount, options)
      accounts[name].grant(amount, now, expiresAt, coversOverage)
    } else if (kind === 'refresh') {
      await quotas.refresh(tenant)
      refreshed(now)
    } else if (kind === 'override') {
      const [limit, until] = [pick(LIMITS[name]) + 1, now + pick([HOUR, 6 * DAY, 900 * DAY])]
      await quotas.override(tenant, name, limit, { until: new Date(until) })
      overrides.set(name, { limit, until })
      refreshed(now)
    } else if (kind === 'removeOverride') {
      const wasInForce = overrides.get(name)?.until! > now
      expect(await quotas.removeOverride(tenant, name)).toBe(wasInForce)
      overrides.delete(name)
      refreshed(now)
    } else if (kind === 'plan') limits[name] = pick(LIMITS[name])
    else if (kind === 'wait') clock.time += pick(WAITS)
    else if (kind === 'export') await rows(tenant)
  }

  const played: string[] = []
  for (let turn = 0; turn < 80; turn++) {
    played.push(pick(KINDS))
    await step(played.at(-1)!).catch((error) => {
      error.message = `seed ${seed}: ${played}: ${error.message}`
      throw error
    })
    const { statuses } = await quotas.snapshot(tenant)
    expect(
      NAMES.map((name) => statuses.find(({ quota }) => quota === name)),
      `seed ${seed}: ${played}`
    ).toMatchObject(NAMES.map((quota) => ({ quota, ...accounts[quota].status(clock.time) })))
    if (turn % 8 > 0) continue
    const grants = await quotas.grants(tenant, 'pool')
    expect(grants.map(({ remaining }) => remaining)).toEqual(accounts.pool.credits(clock.time))
  }

  clock.time += 40 * DAY
  const exported = await Array.fromAsync(quotas.exportUsage({ tenantId: tenant.id, groupBy }))
  const isUsed = (figures: object) => Object.values(figures).some(Boolean)
  for (const name of NAMES) {
    const own = exported.filter(({ quota }) => quota === name)
    expect(periodsOf(own).filter(isUsed), `seed ${seed}: ${name}`).toEqual(
      model.invoice(name).map(({ row }) => row)
    )

    const parts = [...accounts[name].periods.values()].flatMap(({ window, parts: all }) =>
      [...all].map(([value, amount]) => ({ start: window.start, value, amount }))
    )
    const billed = own.flatMap(({ periodStart, breakdown }) =>
      breakdown!.map(({ dimensions, usage }): Part => [
        `${+periodStart} ${dimensions.model}`,
        usage,
      ])
    )
    expect(summed(billed), `seed ${seed}: ${name}`).toEqual(
      summed(parts.map(({ start, value, amount }) => [`${start} ${value}`, amount]))
    )
    const points = await quotas.history(tenant, name, { ...EVER, groupBy })
    expect(
      summed(points.map(({ dimensions, amount }) => [`${dimensions!.model}`, amount])),
      `seed ${seed}: ${name}`
    ).toEqual(summed(parts.map(({ value, amount }) => [`${value}`, amount])))
  }
  return model
}
