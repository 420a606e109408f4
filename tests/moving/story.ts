// Usage of every kind, and what an app can see of it afterwards.
import { expect } from 'vitest'
import { START } from '../ledger/setup.js'
import type { App } from './scene.js'

const MINUTE = 60_000
export const END = START + 31 * 24 * 60 * MINUTE + 70 * MINUTE
export const acme = { id: 'acme' }
const TENANTS = [acme, { id: 'a:b é' }, ...Array.from({ length: 10 }, (_, n) => ({ id: `t${n}` }))]
const subjects = { user: 'ann' }
const SHORT = { hourly: 3, sliding: 4, log: 2, bucket: 30, plain: 9 }

/** Ends at `END`, in the second month. Returns ids that are still open. */
export async function tell({ quotas, clock }: App) {
  const each = (work: (tenant: any, n: number) => Promise<unknown>) =>
    Promise.all(TENANTS.map(work))
  await each((tenant, n) => quotas.track(tenant, 'credits', 10 + n))
  await quotas.track(acme, 'calls', 130)
  for (const minutes of [70, 30, 0]) {
    clock.time = END - minutes * MINUTE
    await each((tenant) => quotas.attempt(tenant, SHORT))
  }
  await each(async (tenant, n) => {
    await quotas.grant(tenant, 'tokens', 50, { id: 'pack' })
    await quotas.grant(tenant, 'plain', 20, { id: 'day', expiresAt: new Date(END + 1e9) })
    await quotas.track(tenant, 'tokens', 120 + n)
    await quotas.track(tenant, 'plain', 80)
    for (const images of [4, 4]) await quotas.attempt(tenant, { images })
    await quotas.attempt(tenant, { users: 1, perUser: 5, seats: 7, leaky: 1 }, { subjects })
  })
  await quotas.reset(TENANTS[2], 'tokens')
  await quotas.override(acme, 'hourly', 5000)
  await quotas.track(acme, 'calls', 125)

  const refunded = await quotas.attempt(acme, { tokens: 3 })
  await quotas.refund(refunded)
  const keyed = await quotas.attempt(acme, { tokens: 5, images: 2 }, { idempotencyKey: 'job' })
  // The SQL store cannot tell these apart: they have one amount and one time.
  const reserve = () => quotas.reserve(acme, { jobs: 1, images: 3 }, { lease: '1 hour' })
  const holds = [await reserve(), await reserve(), await reserve()].map(({ id }) => id)
  return { refunded: refunded.id, keyed: keyed.id, holds }
}

export function look({ quotas }: App) {
  return Promise.all(
    TENANTS.map(async (tenant) => [
      (await quotas.snapshot(tenant, { subjects })).statuses,
      await quotas.grants(tenant, 'tokens'),
      await quotas.grants(tenant, 'credits'),
      await quotas.overrides(tenant),
    ])
  )
}

/** Uses all that `tell` left, and returns the answers and the next export. */
export async function goOn(app: App, ids: Awaited<ReturnType<typeof tell>>) {
  const { quotas, clock, events } = app
  const replay = await quotas.attempt(acme, { tokens: 5, images: 2 }, { idempotencyKey: 'job' })
  expect(replay.replayed).toBe(true)
  expect(await quotas.grant(acme, 'tokens', 50, { id: 'pack' })).toBe(false)
  expect([await quotas.refund(ids.refunded), await quotas.refund(ids.keyed)]).toEqual([false, true])
  await quotas.release(ids.holds[1])
  await quotas.commit(ids.holds[0], { images: 2 })
  await quotas.attempt(acme, { users: 1, images: 1, ...SHORT }, { subjects })
  await quotas.track(acme, 'calls', 1)
  await quotas.track(acme, 'tokens', 40)
  const seen = [replay.statuses, await look(app)]
  clock.time += 45 * MINUTE
  seen.push(await look(app))
  await app.components.background.settled()
  const announced = events.map((event) => event.constructor.name).sort()

  clock.time += 40 * 24 * 60 * MINUTE
  const rows = await Array.fromAsync(quotas.exportUsage({ since: '2030-01-01' }))
  return { seen, announced, rows: rows.sort((a, b) => (a.id < b.id ? -1 : 1)) }
}
