// The load on one app process.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '../helpers/servers.js'
import type { TallyWriter } from './tally.js'
import { GRANT, MODELS, OWN_TENANTS, POLICIES, TENANTS } from './workload.js'
import { dimensionsOf, seeded, unitsOf, type Job } from './workload.js'

const CALLERS = 96
const GRANTERS = 8

/** A grant flushes the journal, so grants pause for this long to let unflushed usage build up. */
const GRANT_PAUSE = 1500

type Parts = { quotas: any; tally: TallyWriter; seed: number; isInOutage(): boolean }

function jobOf(pick: (bound: number) => number): Job {
  const { own, shared } = Object.values(POLICIES)[pick(2)]
  const amount = 1 + pick(3)
  const charges = pick(4) ? { [own]: amount } : { [own]: amount, [shared]: amount }
  const job = {
    tenant: pick(1 + pick(TENANTS)),
    charges: pick(3) ? charges : { ...charges, metered: amount },
  }
  if (pick(4)) return job
  return { ...job, charges: { ...job.charges, tokens: amount }, model: MODELS[pick(MODELS.length)] }
}

export function startCallers({ quotas, tally, seed, isInOutage }: Parts) {
  const random = seeded(seed)
  let running = true
  let answered = 0
  let ordinaryCalls = 0
  let firstOwnTenant: number | undefined

  /** Answers that need no store come at once, so the pause keeps them from swamping the others. */
  async function decided(how: 'answered' | 'degraded' | 'unavailable') {
    tally.count(how)
    if (how === 'answered') answered++
    else await sleep(10)
  }

  /** A reservation does not say whether the store made it. */
  const decidedUnmarked = () => decided(isInOutage() ? 'degraded' : 'answered')

  async function attempt(job: Job, more?: object) {
    const options = { ...dimensionsOf(job), ...more }
    const decision = await quotas.attempt({ id: job.tenant }, job.charges, options)
    for (const { quota, used, held, limit } of decision.statuses) {
      if (/closed/i.test(quota) && used + held > limit) tally.count('overLimit')
    }
    if (!decision.allowed) tally.count('refused')
    await decided(decision.degraded ? 'degraded' : 'answered')
    return decision
  }

  async function plain(job: Job) {
    if ((await attempt(job)).allowed) tally.add({ units: unitsOf(job) })
  }

  async function refunded(job: Job) {
    const decision = await attempt(job)
    if (decision.allowed && !(await quotas.refund(decision.id))) tally.add({ units: unitsOf(job) })
  }

  /** All processes draw from one slowly moving range, so retries meet within and across them. */
  async function keyed() {
    const idempotencyKey = Math.floor(Date.now() / 2) + random(200)
    const job = jobOf(seeded(idempotencyKey % 2 ** 31))
    const { allowed } = await attempt(job, { idempotencyKey })
    if (allowed) tally.add({ keyed: { [idempotencyKey]: job } })
  }

  /** What a hold covered is never overage, which would make the bill depend on the order of calls. */
  async function reserved({ charges: { metered, ...charges }, ...rest }: Job) {
    const job = { ...rest, charges }
    const reservation = await quotas.reserve({ id: job.tenant }, charges, dimensionsOf(job))
    await decidedUnmarked()
    if (random(3) === 0) return reservation.release()
    const actual = Object.fromEntries(Object.keys(charges).map((quota) => [quota, 1]))
    const done = { ...job, charges: actual, model: job.model && MODELS[random(MODELS.length)] }
    if (await reservation.commit(actual, dimensionsOf(done))) tally.add({ units: unitsOf(done) })
  }

  const KINDS = [plain, plain, plain, plain, plain, plain, plain, refunded, keyed, reserved]

  async function ordinaryCall() {
    ordinaryCalls++
    try {
      await KINDS[random(KINDS.length)](jobOf(random))
    } finally {
      ordinaryCalls--
    }
  }

  /** Any of these may be the last. None is a refund, so losing one can only leave a counter short. */
  async function doomedCall(tenant: number) {
    const quota = ['metered', 'metered', 'open', 'closed'][random(4)]
    const job = { tenant, charges: { [quota]: 1 + random(3) } }
    let allowed = false
    tally.write({ inFlight: unitsOf(job) })
    try {
      if (quota === 'open' && random(2)) {
        allowed = await (await quotas.reserve({ id: tenant }, job.charges)).commit(job.charges)
      } else {
        const options = random(5) ? {} : { idempotencyKey: randomUUID() }
        allowed = (await quotas.attempt({ id: tenant }, job.charges, options)).allowed
      }
    } finally {
      tally.write({ inFlight: unitsOf(job, -1), units: allowed ? unitsOf(job) : {} })
    }
    await decided('degraded')
  }

  async function caller() {
    while (running) {
      try {
        if (firstOwnTenant === undefined) await ordinaryCall()
        else await doomedCall(firstOwnTenant + random(OWN_TENANTS))
      } catch (error: any) {
        if (error.status === 503) await decided('unavailable')
        else if (error.status !== 429) throw error
        else await decidedUnmarked().then(() => tally.count('refused'))
      }
    }
  }

  /** A grant that got 503 may have been made, so it is repeated as a webhook would be. */
  async function grant(id: string, tenant: number, goesOn = () => true) {
    tally.write({ asked: { [id]: tenant } })
    await eventually(async () => {
      if (!goesOn()) return
      await quotas.grant({ id: tenant }, 'metered', GRANT, { id })
      tally.write({ granted: { [id]: tenant } })
    }, 120_000)
  }

  async function granter() {
    for (; running; await sleep(random(200))) {
      if (Math.floor(Date.now() / GRANT_PAUSE) % 2) continue
      const { tenant } = jobOf(random)
      await grant(`${tenant} ${random(20)}`, tenant, () => running)
    }
  }

  const calling = Promise.all(Array.from({ length: CALLERS }, caller))
  return {
    grant,
    granting: Promise.all(Array.from({ length: GRANTERS }, granter)),
    answered: () => answered,

    /** Resolves once the calls for all other tenants have ended and are in the file. */
    async confineTo(firstTenant: number) {
      firstOwnTenant = firstTenant
      await eventually(() => ordinaryCalls === 0)
      tally.write()
    },

    async stop() {
      running = false
      await calling
    },
  }
}
