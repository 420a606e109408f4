import { randomUUID } from 'node:crypto'
import { HOUR } from '../src/core/windows/duration.js'
import { inParallel } from './callers.js'
import { newTenants, range, type Scene, type Tenant } from '../tests/stores/large_scene.js'

export const ROUNDS = 25

/** `prepare` fills the store to a size, and returns the call to measure. */
export type Case = {
  name: string
  on?: ('redis' | 'postgres' | 'mysql' | 'sqlite')[]
  quotas: Record<string, object>
  sizes: [small: number, large: number]
  inFlight: number
  /** How many plain calls it would take to do the same. */
  worth?: number
  prepare(scene: Scene, size: number): Promise<(index: number, round: number) => Promise<unknown>>
}

const PLENTY = 1e9
const LOG = { api: { mode: 'sliding-log', window: 'hour', limit: 100_000 } }
const billed = (limit: number) => ({ api: { mode: 'billing-period', limit } })

/** A log with an entry every 10 ms, and `count` decisions that are spread all over it. */
async function fillLog({ quotas, clock, chargeAt }: Scene, size: number, count = 0) {
  const [tenant] = newTenants(1)
  const decisions = []
  const steps = Math.max(1, count)
  for (const step of range(steps)) {
    const entries = Math.floor(((step + 1) * size) / steps) - Math.floor((step * size) / steps)
    const times = range(Math.max(0, entries - 1)).map(() => (clock.time += 10))
    await chargeAt(tenant, 'api', times)
    if (entries > 0) clock.time += 10
    decisions.push(await quotas.attempt(tenant, { api: 1 }))
  }
  return { tenant, decisions }
}

function onLog(name: string, prepare: Case['prepare']): Case {
  const sizes: Case['sizes'] = [20, 99_000]
  return { name: `a log of 99,000: ${name}`, quotas: LOG, sizes, inFlight: 32, prepare }
}

async function grantEach({ quotas }: Scene, tenants: Tenant[], count: number, amount: number) {
  const grants = tenants.flatMap((tenant) => range(count).map(() => ({ tenant, id: randomUUID() })))
  await inParallel(grants, ({ tenant, id }) => quotas.grant(tenant, 'api', amount, { id }))
  return grants
}

function onGrants(
  name: string,
  limit: number,
  fill: (scene: Scene, tenants: Tenant[], size: number) => Promise<unknown>,
  call = ({ quotas }: Scene, tenant: Tenant): Promise<unknown> => quotas.consume(tenant, 'api')
): Case {
  return {
    ...{ name: `128 tenants, ${name}`, quotas: billed(limit), sizes: [1, 1000], inFlight: 128 },
    async prepare(scene, size) {
      const tenants = newTenants(128)
      await fill(scene, tenants, size)
      return (index) => call(scene, tenants[index])
    },
  }
}

const openGrants = (scene: Scene, tenants: Tenant[], size: number) =>
  grantEach(scene, tenants, size, 1000)

const reserveAndCommit = async ({ quotas }: Scene, tenant: Tenant, charges: any = { api: 1 }) =>
  (await quotas.reserve(tenant, charges)).commit()

function onHolds(inFlight: number): Case {
  return {
    name: `10,000 holds: reserve and commit, ${inFlight} in flight`,
    on: ['redis', 'postgres', 'mysql', 'sqlite'],
    ...{ quotas: billed(PLENTY), sizes: [0, 10_000], inFlight, worth: 2 },
    async prepare(scene, size) {
      const [tenant] = newTenants(1)
      await inParallel(range(size), (index) =>
        scene.quotas.reserve(tenant, { api: 1 + (index % 900) }, { lease: HOUR + 37 * index })
      )
      return () => reserveAndCommit(scene, tenant)
    },
  }
}

function onQuotas(name: string, worth: number, call: typeof reserveAndCommit | any): Case {
  const quotas = Object.fromEntries(range(500).map((index) => [`q${index}`, { limit: PLENTY }]))
  return {
    ...{ name: `500 quotas: ${name}`, quotas, sizes: [500, 500], inFlight: 8, worth },
    async prepare(scene) {
      const tenants = newTenants(8)
      const charges = Object.fromEntries(Object.keys(quotas).map((quota) => [quota, 1]))
      await inParallel(tenants, (tenant) => scene.quotas.attempt(tenant, charges))
      return (index) => call(scene, tenants[index], charges)
    },
  }
}

function onPeriods(name: string, worth: number, call: typeof reserveAndCommit | any): Case {
  return {
    ...{ name: `100 periods: ${name}`, quotas: billed(PLENTY), sizes: [1, 100], inFlight: 128 },
    worth,
    async prepare(scene, size) {
      const { clock, quotas } = scene
      const tenants = newTenants(128)
      for (let count = 0; count < size; count++, clock.time += HOUR) {
        const period = { start: new Date(clock.time), end: new Date(clock.time + 999 * HOUR) }
        await inParallel(tenants, (one) => quotas.consume(Object.assign(one, { period }), 'api'))
      }
      return (index) => call(scene, tenants[index])
    },
  }
}

function onLongIds(name: string, keyed: boolean): Case {
  return {
    name: `65,536 characters: ${name}`,
    ...{ quotas: { api: { per: 'user', limit: PLENTY } }, sizes: [36, 65_536], inFlight: 128 },
    async prepare({ quotas }, size) {
      const newIds = () => range(128).map(() => randomUUID().padEnd(size, 'x'))
      const [ids, users] = [newIds(), newIds()]
      return (index, round) =>
        quotas.consume({ id: ids[index] }, 'api', 1, {
          subjects: { user: users[index] },
          idempotencyKey: keyed ? `${round}.${index}`.padEnd(size, 'x') : undefined,
        })
    },
  }
}

export const CASES: Case[] = [
  onLog('charges', async (scene, size) => {
    const { tenant } = await fillLog(scene, size)
    return () => scene.quotas.consume(tenant, 'api')
  }),
  onLog('refunds', async (scene, size) => {
    const { decisions } = await fillLog(scene, size, 32 * ROUNDS)
    return (index, round) => scene.quotas.refund(decisions[index * ROUNDS + round])
  }),
  onLog('late charges', async (scene, size) => {
    const start = scene.clock.time
    const { tenant } = await fillLog(scene, size)
    return (index) => scene.chargeAt(tenant, 'api', [start + Math.floor((index * size) / 3.2) + 1])
  }),
  onLog('refusals', async (scene, size) => {
    const { tenant } = await fillLog(scene, size)
    return (index) => scene.quotas.attempt(tenant, { api: 100_000 - ((index * size) >> 5) })
  }),
  onLog('lower setUsage', async (scene, size) => {
    const { tenant } = await fillLog(scene, size)
    let used = await scene.quotas.track(tenant, 'api', 32 * ROUNDS * Number(size < 1000))
    return () => scene.quotas.setUsage(tenant, 'api', --used)
  }),
  onGrants('1,000 grants: within the plan', PLENTY, openGrants),
  onGrants('1,000 grants: spending credits', 0, openGrants),
  onGrants('1,000 grants: refusals', 0, openGrants, ({ quotas }, tenant) =>
    quotas.attempt(tenant, { api: PLENTY })
  ),
  onGrants('1,000 grants spent in the period', 0, async (scene, tenants, size) => {
    await grantEach(scene, tenants, size - 1, 1)
    await grantEach(scene, tenants, 1, 1000)
    for (const tenant of tenants) await scene.quotas.consume(tenant, 'api', size)
  }),
  onGrants('1,000 grants revoked', 0, async (scene, tenants, size) => {
    const grants = await grantEach(scene, tenants, size - 1, 1)
    await inParallel(grants, ({ tenant, id }) => scene.quotas.revoke(tenant, 'api', id))
    await grantEach(scene, tenants, 1, 1000)
  }),
  onHolds(1),
  onHolds(32),
  onQuotas('attempt', 500, ({ quotas }: Scene, tenant: Tenant, charges: any) =>
    quotas.attempt(tenant, charges)
  ),
  onQuotas('snapshot', 500, ({ quotas }: Scene, tenant: Tenant) => quotas.snapshot(tenant)),
  onQuotas('reserve and commit', 1000, reserveAndCommit),
  onPeriods('charges', 1, ({ quotas }: Scene, tenant: Tenant) => quotas.consume(tenant, 'api')),
  onPeriods('reserve and commit', 2, reserveAndCommit),
  onLongIds('id and subject', false),
  onLongIds('id, subject and key', true),
]
