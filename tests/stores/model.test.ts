import { randomUUID } from 'node:crypto'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { createHarness } from '../../src/testing/harness.js'
import { PATIENT, onStores, type Backend } from '../helpers/stores.js'
import { ANCHOR, LIMITS, Meter, QUOTAS, RATES, type Hold, type Name } from './naive_model.js'

const NAMES = Object.keys(QUOTAS) as Name[]
const DAY = 86_400_000

function limitsOf(plan: 'small' | 'large') {
  const bucket = { rate: RATES[plan], burst: LIMITS[plan] }
  return {
    ...Object.fromEntries(NAMES.map((name) => [name, LIMITS[plan]])),
    token: bucket,
    leaky: bucket,
  }
}

/** Each run works on a few quotas, so that they fill up. */
const runs = fc
  .uniqueArray(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 3 })
  .chain((names) => {
    const step = fc.record({
      type: fc.constantFrom(
        ...'attempt attempt attempt attempt check track refund refund reserve commit release'.split(
          ' '
        ),
        ...'extend wait wait wait wait plan reset set free grant revoke'.split(' ')
      ),
      names: fc.uniqueArray(fc.constantFrom(...names), { minLength: 1 }),
      amount: fc.constantFrom(0, 1, 1, 1, 2, 2, 3, 5, 8, 30),
      user: fc.constantFrom('a', 'b'),
      pick: fc.nat(50),
      time: fc.constantFrom(
        1,
        7,
        999,
        1000,
        4321,
        8571,
        15_000,
        30_000,
        59_999,
        60_000,
        3_600_000,
        5 * 3_600_000,
        DAY - 1
      ),
    })
    return fc.array(step, { minLength: 20, maxLength: 60 })
  })

type Step = (typeof runs extends fc.Arbitrary<infer T> ? T : never)[number]

async function play(backend: Backend, steps: Step[]) {
  let now = Date.parse('2031-01-07T22:59:30Z')
  const tenant = { id: randomUUID(), plan: 'small' as 'small' | 'large' }
  const { quotas, components } = createHarness(await backend.create(() => now), {
    clock: { now: () => now },
    resilience: PATIENT,
    quotas: QUOTAS,
    subjects: { user: () => null },
    tenants: { find: () => tenant },
    plans: {
      defaultPlan: 'small',
      definitions: { small: { limits: limitsOf('small') }, large: { limits: limitsOf('large') } },
      getPlan: ({ plan }) => plan,
      getBillingPeriod: () => ({ anchor: new Date(ANCHOR), every: 'week' }),
    },
  })

  const meters = new Map<string, Meter>()
  const meter = (name: Name, user: string) => {
    const key = name === 'login' ? user : name
    return meters.get(key) ?? meters.set(key, new Meter(name, () => tenant)).get(key)!
  }
  const decisions: { id: string; at: number; parts: [Meter, ReturnType<Meter['add']>][] }[] = []
  const reservations: {
    id: string
    until: number
    open: boolean
    at: number
    holds: [Meter, Hold, covered: number][]
  }[] = []

  /**
   * Waiting `retryAfter` has to succeed, and a second less must not. Holds may end at any moment, so
   * a quota that only they fill is not waited for.
   */
  function expectRuling(decision: any, all: Meter[], amount: number, writes: boolean) {
    const violated = all.filter((one) => !one.fits(amount, now))
    expect(decision?.violated ?? []).toEqual(violated.map(({ name }) => name))
    const onlyHolds = (one: Meter) => !one.fits(amount, now, 0) && one.fits(amount, now, 0, 0)
    const passes = (seconds: number) =>
      violated.every((one) =>
        one.fits(onlyHolds(one) ? 0 : amount, now + seconds * 1000, one.blockAfterRefusal(now))
      )

    // Credits that expire can make an amount fit, and then not fit again.
    const steady = violated.every((one) =>
      [...one.balance.grants.values()].every(({ expiresAt }) => expiresAt > now + 9 * DAY)
    )
    if (violated.length > 0 && steady) {
      const { retryAfter } = decision
      if (retryAfter === undefined) expect(passes(8 * 86_400)).toBe(false)
      else
        expect([retryAfter > 1 && passes(retryAfter - 1), passes(retryAfter)]).toEqual([
          false,
          true,
        ])
    }
    if (writes) for (const one of violated) one.refuse(now)
    if (writes) for (const one of all) one.learn(now)
    return violated.length === 0
  }

  async function run({ type, names, amount, user, pick, time }: Step) {
    const options = { subjects: { user } }
    if (type !== 'reserve' && type !== 'reset') names = names.filter((name) => name !== 'jobs')
    const all = names.map((name) => meter(name, user))
    const charges = Object.fromEntries(names.map((name) => [name, amount]))
    const [first] = all
    const reservation = reservations[pick % reservations.length]
    const creditable = ['rolling', 'fixed', 'billing'].includes(first?.name)

    if (type === 'wait') now += time
    else if (type === 'plan') tenant.plan = tenant.plan === 'small' ? 'large' : 'small'
    else if (type === 'check')
      expectRuling(await quotas.check(tenant, charges, options), all, amount, false)
    else if (type === 'attempt') {
      const decision = await quotas.attempt(tenant, charges, options)
      if (expectRuling(decision, all, amount, true) && amount > 0 && first) {
        decisions.push({
          id: decision.id,
          at: now,
          parts: all.map((one) => [one, one.add(amount, now)]),
        })
      }
    } else if (type === 'track' && first) {
      first.learn(now)
      first.add(amount, now)
      expect(await quotas.track(tenant, first.name, amount, options)).toBe(first.status(now).used)
    } else if (type === 'refund' && decisions.length > 0) {
      const [decision] = decisions.splice(pick % decisions.length, 1)
      if (now - decision.at >= DAY) return
      expect([await quotas.refund(decision.id), await quotas.refund(decision.id)]).toEqual([
        true,
        false,
      ])
      for (const [one, part] of decision.parts) one.refund(part, now)
    } else if (type === 'reserve') {
      const lease = Math.max(time, 1000)
      const result = await quotas
        .reserve(tenant, charges, { ...options, lease })
        .catch((error) => error)
      if (!expectRuling(result.decision, all, amount, true)) return
      const holds = all.map((one): [Meter, Hold, number] => [
        one,
        { amount, until: now + lease },
        Math.min(amount, one.status(now).remaining),
      ])
      for (const [one, hold] of holds) one.balance.holds.add(hold)
      reservations.push({ id: result.id, until: now + lease, open: true, at: now, holds })
    } else if (type === 'extend' && reservation) {
      const alive = reservation.open && reservation.until > now
      expect(await quotas.extend(reservation.id, time)).toBe(alive)
      if (alive)
        for (const held of [reservation, ...reservation.holds.map(([, hold]) => hold)])
          held.until = now + time
    } else if ((type === 'commit' || type === 'release') && reservation) {
      const settles = reservation.open && now < reservation.until + DAY
      const actual = Object.fromEntries(reservation.holds.map(([{ name }]) => [name, amount]))
      const result =
        type === 'commit' ? quotas.commit(reservation.id, actual) : quotas.release(reservation.id)
      expect(await result).toBe(settles)
      reservation.open = false
      for (const [one, hold, covered] of reservation.holds) {
        one.balance.holds.delete(hold)
        if (!settles || type === 'release' || one.name === 'jobs') continue
        one.add(amount, now, { reservedAt: reservation.at, covered })
      }
    } else if (type === 'reset') {
      const whole = pick % 2 === 0
      await quotas.reset(
        tenant,
        whole ? undefined : first.name,
        !whole && first.name === 'login' ? options : {}
      )
      for (const one of whole ? meters.values() : [first]) one.reset(now)
    } else if (type === 'set' && first) {
      await quotas.setUsage(tenant, first.name, amount, options)
      first.set(amount, now)
    } else if (type === 'free' && first?.name === 'seats') {
      await quotas.free(tenant, 'seats', amount)
      first.add(-amount, now)
    } else if (type === 'grant' && creditable) {
      // No two expire together, so the order in which they are spent is plain.
      const [id, expiresAt] = [
        `g${pick % 4}`,
        now + (pick % 3 ? 1000 * DAY : time * 7) + (pick % 4) + 1,
      ]
      if ([...first.balance.grants.values()].some((grant) => grant.expiresAt === expiresAt)) return
      const fresh = !first.balance.grants.has(id)
      expect(
        await quotas.grant(tenant, first.name, amount, { id, expiresAt: new Date(expiresAt) })
      ).toBe(fresh)
      if (fresh) first.balance.grants.set(id, { left: amount, expiresAt, grantedAt: now })
      if (fresh) first.learn(now)
    } else if (type === 'revoke' && creditable) {
      const grant = first.balance.grants.get(`g${pick % 4}`)
      expect(await quotas.revoke(tenant, first.name, `g${pick % 4}`)).toBe(
        !!grant && !grant.revoked
      )
      if (grant && !grant.revoked) first.learn(now)
      if (grant) grant.revoked = true
    }
  }

  try {
    for (const step of steps) {
      await run(step)
      if (step.pick % 2 === 0 && step !== steps.at(-1)) continue
      const { statuses } = await quotas.snapshot(tenant, { subjects: { user: step.user } })
      expect(statuses).toMatchObject(
        NAMES.map((quota) => ({ quota, ...meter(quota, step.user).status(now) }))
      )
    }
  } finally {
    await components.close()
  }
}

const RUNS: Record<string, number> = { memory: 400, redis: 250, cluster: 30, valkey: 30 }

onStores('all', (backend) => {
  test('agrees with a model that keeps every event', async () => {
    const property = fc.asyncProperty(runs, (steps) => play(backend, steps))
    const numRuns = Number(process.env.MODEL_RUNS ?? RUNS[backend.name] ?? 15)
    await fc.assert(property, { seed: Number(process.env.MODEL_SEED ?? 2031), numRuns })
  })
})
