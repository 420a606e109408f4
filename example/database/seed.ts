import string from '@adonisjs/core/helpers/string'
import hash from '@adonisjs/core/services/hash'
import quotas from 'adonisjs-tenant-quotas/services/main'
import ApiKey, { digestOf } from '../app/models/api_key.js'
import Workspace from '../app/models/workspace.js'
import { CUSTOMERS, KEY_NAMES, PASSWORD, apiKeyOf } from './customers.js'

const HOUR = 3_600_000
const DAY = 24 * HOUR
const STEP = 4 * HOUR
const DAYS = 35

type Customer = { workspace: Workspace; load: number; limits: Record<string, number> }

async function createCustomers(): Promise<Customer[]> {
  const passwordHash = await hash.make(PASSWORD)
  const customers: Customer[] = []
  for (const { id, plan, load } of CUSTOMERS) {
    const workspace = await Workspace.firstOrCreate({ id }, { plan, passwordHash })
    await workspace.merge({ name: string.capitalCase(id.replace('-', ' ')) }).save()
    for (const name of KEY_NAMES)
      await ApiKey.firstOrCreate(
        { digest: digestOf(apiKeyOf(id, name)) },
        { workspaceId: id, name }
      )
    customers.push({ workspace, load, limits: (await quotas.snapshot({ id, plan })).limits })
  }
  return customers
}

/** The end of the last hour that has usage, so that the clock never goes back over it. */
async function seededUntil(customers: Customer[], now: number): Promise<number> {
  const range = { from: new Date(now - DAYS * DAY), to: new Date(now), step: 'hour' } as const
  // Off the day's edge, so that no refused tenant is freed within minutes of the seed.
  let until = range.from.getTime() + STEP / 2
  for (const { workspace } of customers) {
    const last = (await quotas.history(workspace, 'apiRequests', range)).at(-1)
    if (last) until = Math.max(until, last.start.getTime() + HOUR)
  }
  return until
}

/** Traffic grows towards today, and swings with the time of day and over the week. */
async function useFor(step: number, now: number, customer: Customer): Promise<void> {
  const { workspace, load, limits } = customer
  const wave = (length: number): number => Math.sin(2 * Math.PI * (step / length + load * 7))
  const growth = Math.min(load, 1) * (0.75 - (0.4 * (now - step)) / (DAYS * DAY))
  const share = (growth * (1 + 0.5 * wave(DAY)) * (1 + 0.15 * wave(7 * DAY)) * STEP) / DAY
  const credits = (limits.credits * share) / 24
  const generate = (model: string, apiKey: string, tokens: number): Promise<unknown> =>
    quotas.attempt(workspace, { tokens: Math.ceil(tokens) }, { dimensions: { model, apiKey } })
  await Promise.all([
    quotas.attempt(workspace, { apiRequests: Math.ceil(limits.apiRequests * share) }),
    generate('small', 'live', 40 * credits),
    generate('small', 'test', 5 * credits),
    generate('large', 'live', 4 * credits),
    quotas.attempt(workspace, { images: Math.round(credits / 300) }),
  ])
}

/** Brings the day's requests up to the customer's load. Those past the limit are refused. */
async function useToday({ workspace, load, limits }: Customer): Promise<void> {
  const share = Math.min(load, 1)
  const wanted = Math.floor(limits.apiRequests * share)
  const used = await quotas.getUsage(workspace, 'apiRequests')
  if (wanted > used) await quotas.track(workspace, 'apiRequests', wanted - used)

  const excess = Array.from({ length: Math.round((load - share) * 100) })
  await Promise.all(excess.map(() => quotas.attempt(workspace, { apiRequests: 1 })))

  const seats = Math.ceil(limits.seats * share * 0.6)
  if ((await quotas.getUsage(workspace, 'seats')) === 0) {
    await quotas.consume(workspace, 'seats', seats)
  }
}

/** A grant's id makes it safe to repeat. */
async function grantCredits(now: number): Promise<void> {
  await quotas.grant(await Workspace.findOrFail('bluefin-media'), 'credits', 5_000, {
    id: 'pack-1',
    actor: 'billing',
  })
  await quotas.grant(await Workspace.findOrFail('delta-robotics'), 'apiRequests', 250, {
    id: 'launch-week',
    actor: 'support',
    expiresAt: new Date(now + 7 * DAY),
  })
}

/** Gives the dashboard something to show, through the service alone. */
export async function seed(clock: { time: number }): Promise<void> {
  const now = clock.time
  const customers = await createCustomers()

  for (let step = await seededUntil(customers, now); step < now; step += STEP) {
    clock.time = step
    await Promise.all(customers.map((customer) => useFor(step, now, customer)))
  }
  clock.time = Date.now()
  await Promise.all(customers.map(useToday))
  await grantCredits(now)
}
