// One app process of the chaos run. It keeps its own tally of what it was admitted.
import { on } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { Runtime } from '../../src/service/runtime.js'
import { eventually } from '../helpers/servers.js'
import { startApp } from '../outages/app.js'
import {
  addUnits,
  GRANT,
  plansFor,
  POLICIES,
  quotasFor,
  seeded,
  TENANTS,
  type Job,
  type Tally,
} from './workload.js'

const CALLERS = 96

const { redis, database, seed, decisions, unprotected } = JSON.parse(process.argv[2])
const random = seeded(seed)
const counts = { decisions: 0, refused: 0, degraded: 0, unavailable: 0, overLimit: 0, lost: 0 }
const tally: Tally = { units: {}, keyed: {}, grants: {}, ...counts }
let running = true

const multitenancy = {
  plans: {
    defaultPlan: 'free',
    definitions: { free: { limits: {} } },
    // Each tenant moves up and down a few times a second, and ends on the highest plan.
    getLimits: ({ id }: { id: number }) =>
      running ? { metered: plansFor(decisions)[(id + Math.floor(Date.now() / 300)) % 3] } : null,
  },
  quotas: quotasFor(decisions),
  ledger: { flushEvery: 1000 },
}
const { app, quotas } = await startApp({ redis, database, multitenancy }, (line) => {
  if (line.usage) tally.lost++
})
const { client, outageLog, ledger } = (await app.container.make(Runtime)).real

if (unprotected) {
  // As a client with no batch ids would: each resend is new, and what got no answer never ran.
  const { store } = client
  const [apply, cancel] = [store.apply.bind(store), store.cancel.bind(store)]
  let sends = 0
  store.apply = (batch) => apply({ ...batch, producer: `${batch.producer}.${sends++}` })
  store.cancel = (batch) => cancel({ ...batch, producer: `${batch.producer}.${sends++}` })
}

function jobOf(pick: (bound: number) => number): Job {
  const { own, shared } = Object.values(POLICIES)[pick(2)]
  const amount = 1 + pick(3)
  const charges = pick(4) ? { [own]: amount } : { [own]: amount, [shared]: amount }
  return {
    tenant: pick(1 + pick(TENANTS)),
    charges: pick(3) ? charges : { ...charges, metered: amount },
  }
}

async function attempt({ tenant, charges }: Job, options?: object) {
  const decision = await quotas.attempt({ id: tenant }, charges, options)
  for (const { quota, used, held, limit } of decision.statuses) {
    if (/closed/i.test(quota) && used + held > limit) tally.overLimit++
  }
  if (!decision.allowed) tally.refused++
  if (decision.degraded) {
    tally.degraded++
    await sleep(10)
  }
  return decision
}

async function plain(job: Job) {
  if ((await attempt(job)).allowed) addUnits(tally.units, job)
}

async function refunded(job: Job) {
  const decision = await attempt(job)
  if (decision.allowed && !(await quotas.refund(decision.id))) addUnits(tally.units, job)
}

/** All processes draw from one slowly moving range, so retries meet within and across them. */
async function keyed() {
  const idempotencyKey = Math.floor(Date.now() / 2) + random(200)
  const job = jobOf(seeded(idempotencyKey % 2 ** 31))
  if ((await attempt(job, { idempotencyKey })).allowed) tally.keyed[idempotencyKey] = job
}

/** What a hold covered is never overage, which would make the bill depend on the order of calls. */
async function reserved({ tenant, charges: { metered, ...charges } }: Job) {
  const reservation = await quotas.reserve({ id: tenant }, charges)
  if (random(3) === 0) return reservation.release()
  const actual = Object.fromEntries(Object.keys(charges).map((quota) => [quota, 1]))
  if (await reservation.commit(actual)) addUnits(tally.units, { tenant, charges: actual })
}

/** A grant that got 503 may have been made, so it is repeated as a webhook would be. */
async function granted({ tenant }: Job) {
  const id = `${tenant} ${random(20)}`
  await eventually(
    () => quotas.grant({ id: tenant }, 'metered', GRANT, { id }).then(() => {}),
    60_000
  )
  tally.grants[id] = tenant
}

async function caller() {
  const kinds = [plain, plain, plain, plain, plain, plain, plain, refunded, keyed, reserved]
  while (running) {
    try {
      await (random(500) ? kinds[random(kinds.length)] : granted)(jobOf(random))
    } catch (error: any) {
      if (error.status === 429) tally.refused++
      else if (error.status !== 503) throw error
      else await sleep(10).then(() => tally.unavailable++)
    }
    tally.decisions++
  }
}

/** Each counter's status and, for a tenant's, its total in the history and its final invoice. */
async function read() {
  await eventually(() => ledger!.flush())
  const stored: Record<string, object> = {}
  const [from, to] = [-1, 1].map((days) => new Date(Date.now() + days * 86_400_000))
  const range = { from, to, step: 'month' }
  for (const id of [null, ...Array(TENANTS).keys()]) {
    const tenant = id === null ? null : { id }
    if (tenant) await eventually(() => quotas.refresh(tenant))
    const rows = tenant ? await eventually<any[]>(() => quotas.closePeriod(tenant)) : []
    const { statuses } = await eventually<any>(() => quotas.snapshot(tenant))
    for (const status of statuses) {
      const { quota } = status
      if (!tenant) {
        stored[quota] = status
        continue
      }
      const points = await eventually<any[]>(() => quotas.history(tenant, quota, range))
      const recorded = points.reduce((total, { amount }) => total + amount, 0)
      stored[`${quota} ${id}`] = {
        ...status,
        recorded,
        row: rows.find((row) => row.quota === quota),
      }
    }
  }
  return stored
}

const callers = Promise.all(Array.from({ length: CALLERS }, caller))
const REQUESTS: Record<string, () => unknown> = {
  progress: () => tally.decisions - tally.degraded - tally.unavailable,
  async drain() {
    running = false
    await callers
    await eventually(() => outageLog.downSince === undefined && outageLog.size === 0, 60_000)
    return tally
  },
  read,
}

process.once('disconnect', () => {
  running = false
  void app.terminate()
})
for await (const [request] of on(process, 'message', { close: ['disconnect'] })) {
  process.send!(await REQUESTS[request]())
}
