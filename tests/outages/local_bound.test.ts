import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import type { Components } from '../../src/service/compose.js'
import { QuotaFake } from '../../src/service/quota_fake.js'
import { QuotaService } from '../../src/service/quota_service.js'
import { Runtime } from '../../src/service/runtime.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { QuotaRequest, requestedAmounts } from '../../src/usage/quota_request.js'

const HOUR = 3_600_000
const START = Date.parse('2031-01-31T22:59:30Z')
const RUNS = Number(process.env.LOCAL_RUNS ?? 60)

const QUOTAS = {
  rolling: { mode: 'rolling-day', grace: 0.2 },
  minute: { mode: 'fixed-window', window: 'minute' },
  day: { mode: 'fixed-window', window: 'day', grace: 0.2 },
  period: { mode: 'billing-period' },
  window: { mode: 'sliding-window', window: 'minute' },
  log: { mode: 'sliding-log', window: 'minute' },
  token: { mode: 'token-bucket', window: 'minute' },
  leaky: { mode: 'leaky-bucket', window: '7 seconds', grace: 0.2 },
  seats: { mode: 'snapshot', onOutage: 'fail-open' },
  jobs: { mode: 'concurrency' },
  shortBlock: { mode: 'sliding-log', window: 'minute', blockFor: 12_347 },
  longBlock: { mode: 'fixed-window', window: 'minute', blockFor: 123_457 },
}
type Name = keyof typeof QUOTAS
const CREDITED = ['rolling', 'minute', 'day', 'period', 'longBlock']

const limitsOf = (limit: number) => ({
  limits: Object.fromEntries(Object.keys(QUOTAS).map((name) => [name, limit])),
})

const CONFIG: any = {
  clock: { now: () => START },
  quotas: QUOTAS,
  plans: {
    defaultPlan: 'small',
    definitions: { small: limitsOf(10), large: limitsOf(17) },
    getPlan: ({ plan }: any) => plan,
    getBillingPeriod: ({ anchor }: any) => ({ anchor: new Date(anchor), every: 'day' }),
  },
}

const ANYTIME =
  'attempt attempt attempt attempt attempt keyed check track refund reserve commit release extend ' +
  'wait wait wait plan'

const steps = (types: string, maxLength: number) =>
  fc.array(
    fc.record({
      type: fc.constantFrom(...types.split(' ')),
      amount: fc.constantFrom(0, 1, 1, 1, 2, 2, 3, 5, 8, 30),
      pick: fc.nat(50),
      time: fc.constantFrom(1, 7, 999, 4321, 8571, 15_000, 30_000, 59_999, HOUR, 23 * HOUR),
    }),
    { minLength: maxLength / 3, maxLength }
  )
type Step = (ReturnType<typeof steps> extends fc.Arbitrary<infer T> ? T : never)[number]

/**
 * Makes the same calls on a process whose store goes away, and on one whose store does not. The
 * second is made to take whatever the first admits. Returns how many calls the first refused alone.
 */
async function play(name: Name, before: Step[], during: Step[]) {
  const runtime = new Runtime(createHarness(new MemoryStore(), CONFIG).components)
  const fake = new QuotaFake(runtime)
  const config = { ...CONFIG, clock: { now: () => +fake.now } }
  const own = { components: runtime.current, quotas: new QuotaService(runtime) }
  const other = createHarness(own.components.client.store, config)
  const oracle = createHarness(new MemoryStore(config.clock.now), config)
  const both = [own, oracle]

  const tenant = { id: 'acme', plan: 'small', anchor: START - 5 * HOUR }
  const charged: string[][] = []
  const held: any[][] = []
  let refusals = 0
  let grants = 0

  function decide({ admission, plans }: Components, step: Step, isForced = false) {
    const { type, amount, pick, time } = step
    const enforcement = type === 'check' ? type : isForced || type === 'track' ? 'force' : 'enforce'
    const amounts = requestedAmounts(plans, { [name]: amount })
    const request = new QuotaRequest(type, enforcement, tenant, amounts)
    if (type === 'reserve' || name === 'jobs') request.lease = time
    request.reserves = type === 'reserve'
    // No key is used for longer than the store remembers it.
    const halfDay = Math.floor(+fake.now / (12 * HOUR))
    if (type === 'keyed') request.options = { idempotencyKey: `${amount} ${pick % 3} ${halfDay}` }
    return admission.decide(request)
  }

  const keys = new Set<string>()
  async function call(step: Step, caller = own) {
    const result = await decide(caller.components, step)
    const isForced = result.degraded && result.allowed
    // A forced call has other keys than an enforced one, so the oracle's are kept here.
    const isRepeat = !!result.key && keys.has(result.key)
    if (isRepeat) return expect(result.allowed, 'a retry').toBe(true)
    if (result.key && result.allowed) keys.add(result.key)

    const type = step.type === 'keyed' ? 'attempt' : step.type
    const twin = await decide(oracle.components, { ...step, type }, isForced)
    if (!isForced) expect(result.allowed, JSON.stringify(twin.readings)).toBe(twin.allowed)
    if (result.degraded && !result.allowed) refusals++
    if (!result.wrote || result.key || caller !== own) return
    if (step.type === 'reserve' || name === 'jobs') held.push([result.receipt, twin.receipt])
    else charged.push([result.decision.id, twin.decision.id])
  }

  async function take(step: Step) {
    const { type, amount, pick, time } = step
    const each = async (act: (app: any, index: number) => unknown) => {
      for (const [index, app] of both.entries()) await act(app, index)
    }
    if (type === 'wait') fake.advance(time)
    else if (type === 'plan') tenant.plan = tenant.plan === 'small' ? 'large' : 'small'
    else if (type === 'anchor') tenant.anchor = +fake.now - time
    else if (type === 'read') await each(({ quotas }) => quotas.snapshot(tenant))
    else if (type === 'reset') await each(({ quotas }) => quotas.reset(tenant, name))
    else if (type === 'set') {
      if (name !== 'jobs') await each(({ quotas }) => quotas.setUsage(tenant, name, amount))
    } else if (type === 'grant') {
      const options = { id: ++grants, expiresAt: pick % 2 ? new Date(+fake.now + time) : null }
      if (!CREDITED.includes(name) || amount === 0) return
      await each(({ quotas }) => quotas.grant(tenant, name, amount, options))
    } else if (type === 'other') {
      await call({ ...step, type: 'attempt' }, other)
      fake.advance(pick * 100)
      await call({ ...step, type: 'attempt' })
    } else if (type === 'refund') {
      const ids = charged.at(-1 - (pick % 4))
      if (ids) await each(({ quotas }, index) => quotas.refund(ids[index]))
    } else if (type === 'commit' || type === 'release' || type === 'extend') {
      const index = held.length - 1 - (pick % 3)
      const receipts = held[index]
      if (!receipts) return
      if (type !== 'extend') held.splice(index, 1)
      await each(({ components: { leases, plans } }, side) => {
        if (type === 'extend') return leases.extend(receipts[side], 24 * HOUR)
        if (type === 'release') return leases.release(receipts[side], 'anyone')
        return leases.commit(receipts[side], 'anyone', requestedAmounts(plans, { [name]: amount }))
      })
    } else await call(step)
  }

  try {
    for (const step of before) await take(step)
    fake.startOutage()
    for (const step of during) await take(step)
  } finally {
    for (const { components } of [own, other, oracle]) components.discard()
    runtime.real.discard()
  }
  return refusals
}

test.each(Object.keys(QUOTAS) as Name[])(
  'in an outage, a process refuses nothing that the store would admit: %s',
  async (name) => {
    let refusals = 0
    const before = steps(`${ANYTIME} anchor read reset set grant grant other other`, 30)
    const during = steps(`${ANYTIME}${name === 'period' ? ' anchor' : ''}`, 60)
    await fc.assert(
      fc.asyncProperty(before, during, async (...both) => {
        refusals += await play(name, ...both)
      }),
      { numRuns: RUNS, seed: Number(process.env.LOCAL_SEED ?? 2031) }
    )
    expect(refusals).toBeGreaterThan(RUNS)
  }
)
