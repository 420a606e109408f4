import { deepEqual, equal, notEqual, rejects } from 'node:assert/strict'
import { DAY, HOUR, MINUTE } from '../../core/windows/duration.js'
import { EXCEEDED, times, type Case } from './scene.js'

const KEY = { idempotencyKey: 'job-1' }

export const SETTLING: Case[] = [
  {
    name: 'one idempotency key charges once, and gives its first outcome ever after',
    quotas: { api: { mode: 'fixed-window', window: 'minute', limit: 5 } },
    async run({ quotas, tenant, advance }) {
      const decisions = await times(10, () => quotas.attempt(tenant, { api: 1 }, KEY))
      equal(decisions.filter(({ allowed }) => allowed).length, 10)
      equal(new Set(decisions.map(({ id }) => id)).size, 1)
      equal(await quotas.getUsage(tenant, 'api'), 1)

      advance(HOUR)
      tenant.limits = { api: 0 }
      const replay = await quotas.attempt(tenant, { api: 1 }, KEY)
      deepEqual([replay.replayed, replay.statuses], [true, decisions[0].statuses])
      await rejects(quotas.attempt(tenant, { api: 2 }, KEY), { status: 409 })
      equal(await quotas.track(tenant, 'api', 2, KEY), 2)
      advance(DAY)
      equal((await quotas.attempt(tenant, { api: 1 }, KEY)).allowed, false)
    },
  },
  {
    name: 'a refusal does not use a key up, and a refund frees it',
    quotas: { api: { limit: 3 } },
    async run({ quotas, tenant }) {
      await quotas.consume(tenant, 'api', 3)
      await rejects(quotas.consume(tenant, 'api', 1, KEY), EXCEEDED)
      await rejects(quotas.consume(tenant, 'api', 1, KEY), EXCEEDED)
      tenant.limits = { api: 10 }
      const decision = await quotas.attempt(tenant, { api: 1 }, KEY)
      equal(await quotas.consume(tenant, 'api', 1, KEY), 4)
      deepEqual((await times(3, () => quotas.refund(decision.id))).sort(), [false, false, true])
      equal(await quotas.getUsage(tenant, 'api'), 3)
      equal(await quotas.consume(tenant, 'api', 1, KEY), 4)
      equal(await quotas.getUsage(tenant, 'api'), 4)
    },
  },
  {
    name: 'a job that releases and is retried with its key gets a new hold',
    quotas: { tokens: { limit: 100 } },
    async run({ quotas, tenant }) {
      const first = await quotas.reserve(tenant, { tokens: 30 }, KEY)
      equal((await quotas.reserve(tenant, { tokens: 30 }, KEY)).id, first.id)
      await first.release()
      const second = await quotas.reserve(tenant, { tokens: 30 }, KEY)
      notEqual(second.id, first.id)
      equal(await quotas.commit(second.id, { tokens: 45 }), true)
      equal(await quotas.getUsage(tenant, 'tokens'), 45)
    },
  },
  {
    name: 'a job that is retried after its worker died has to fit again, and is never free',
    quotas: { tokens: { limit: 100 } },
    async run({ quotas, tenant, advance }) {
      const dead = await quotas.reserve(tenant, { tokens: 80 }, KEY)
      advance(MINUTE)
      const other = await quotas.reserve(tenant, { tokens: 50 })
      await rejects(quotas.reserve(tenant, { tokens: 80 }, KEY), EXCEEDED)
      await other.release()
      const retry = await quotas.reserve(tenant, { tokens: 80 }, KEY)
      await rejects(quotas.consume(tenant, 'tokens', 21), EXCEEDED)

      await dead.release()
      deepEqual([await retry.commit(), await quotas.commit(dead.id)], [true, false])
      equal(await quotas.getUsage(tenant, 'tokens'), 80)
    },
  },
  {
    name: 'a commit follows a subscription that has started anew',
    quotas: { tokens: { mode: 'billing-period', limit: 100 } },
    async run({ quotas, tenant }) {
      const reservation = await quotas.reserve(tenant, { tokens: 80 })
      tenant.period = { start: '2031-01-15', end: '2031-02-15' }
      await reservation.commit()
      equal(await quotas.getUsage(tenant, 'tokens'), 80)
    },
  },
  {
    name: 'a refund to a bucket leaves out what has refilled since',
    quotas: { api: { mode: 'token-bucket', window: 'minute', limit: { rate: 1, burst: 10 } } },
    async run({ quotas, tenant, advance }) {
      const first = await quotas.attempt(tenant, { api: 10 })
      advance(9 * MINUTE)
      await quotas.consume(tenant, 'api', 9)
      await quotas.refund(first)
      equal(await quotas.getUsage(tenant, 'api'), 9)
    },
  },
  {
    name: 'holds count against every call, until their lease ends',
    quotas: { tokens: { limit: 100 } },
    async run({ quotas, tenant, advance }) {
      const tries = await times(20, () => quotas.reserve(tenant, { tokens: 30 }).catch(() => null))
      const [kept, lapsed, late] = tries.filter((one) => one !== null)
      equal(tries.filter(Boolean).length, 3)
      await rejects(quotas.consume(tenant, 'tokens', 20), EXCEEDED)
      equal((await quotas.check(tenant, { tokens: 20 })).retryAfter, 1)

      equal(await kept.extend(5 * MINUTE), true)
      advance(MINUTE)
      equal((await quotas.snapshot(tenant)).statuses[0].held, 30)
      equal(await quotas.extend(lapsed.id, MINUTE), false)
      deepEqual([await quotas.commit(lapsed.id), await quotas.commit(lapsed.id)], [true, false])
      equal(await quotas.getUsage(tenant, 'tokens'), 30)
      advance(DAY)
      equal(await quotas.commit(late.id), false)
    },
  },
  {
    name: 'of a commit and a release that race, one wins',
    quotas: { tokens: { limit: 100 }, jobs: { mode: 'concurrency', limit: 1 } },
    async run({ quotas, tenant }) {
      const { id } = await quotas.reserve(tenant, { tokens: 30, jobs: 1 })
      await rejects(quotas.reserve(tenant, { jobs: 1 }), EXCEEDED)
      const [committed, released] = await Promise.all([quotas.commit(id), quotas.release(id)])
      notEqual(committed, released)
      deepEqual((await quotas.snapshot(tenant)).usage, { tokens: committed ? 30 : 0, jobs: 0 })
    },
  },
  {
    name: 'a hold crosses into the next window, which its commit charges',
    quotas: { tokens: { mode: 'fixed-window', window: 'minute', limit: 10 } },
    async run({ quotas, tenant, advance }) {
      const reservation = await quotas.reserve(tenant, { tokens: 8 }, { lease: HOUR })
      advance(2 * MINUTE)
      await rejects(quotas.consume(tenant, 'tokens', 3), EXCEEDED)
      await quotas.commit(reservation.id, { tokens: 12 })
      equal(await quotas.getUsage(tenant, 'tokens'), 12)
    },
  },
  {
    name: 'a refund leaves a new window alone, and usage since a reset',
    quotas: { api: { mode: 'fixed-window', window: 'minute', limit: 10 } },
    async run({ quotas, tenant, advance }) {
      const lastMinute = await quotas.attempt(tenant, { api: 3 })
      advance(MINUTE)
      const beforeReset = await quotas.attempt(tenant, { api: 4 })
      await quotas.reset(tenant)
      await quotas.consume(tenant, 'api', 5)
      await Promise.all([quotas.refund(lastMinute), quotas.refund(beforeReset)])
      equal(await quotas.refund(await quotas.attempt(tenant, { api: 9 })), false)
      equal(await quotas.refund(await quotas.check(tenant, { api: 1 })), false)
      equal(await quotas.getUsage(tenant, 'api'), 5)
    },
  },
]
