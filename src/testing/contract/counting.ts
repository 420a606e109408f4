import { deepEqual, equal, rejects } from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { QuotaThresholdReached } from '../../core/events.js'
import { DAY, MINUTE } from '../../core/windows/duration.js'
import { EXCEEDED, admitted, times, type Case } from './scene.js'

const MAX = Number.MAX_SAFE_INTEGER

export const COUNTING: Case[] = [
  {
    name: 'admits exactly the limit, and then what an upgrade adds',
    quotas: { api: { limit: 10 } },
    async run({ quotas, tenant }) {
      equal(await admitted(50, () => quotas.attempt(tenant, { api: 1 })), 10)
      tenant.limits = { api: 20 }
      equal(await admitted(50, () => quotas.attempt(tenant, { api: 1 })), 10)
      tenant.limits = { api: 5 }
      const { statuses } = await quotas.snapshot(tenant)
      deepEqual([statuses[0].used, statuses[0].remaining], [20, 0])
    },
  },
  {
    name: 'an amount that can never fit has no retryAfter, and takes nothing',
    quotas: { api: { limit: 10 } },
    async run({ quotas, tenant }) {
      await quotas.consume(tenant, 'api', 8)
      const decision = await quotas.attempt(tenant, { api: 1_000_000 })
      deepEqual([decision.allowed, 'retryAfter' in decision], [false, false])
      equal(await quotas.consume(tenant, 'api', 2), 10)
    },
  },
  {
    name: 'a refusal charges none of its limits, and waits for the later',
    quotas: {
      minute: { mode: 'fixed-window', window: 'minute', limit: 2 },
      month: { mode: 'fixed-window', window: 'month', limit: 4 },
    },
    async run({ quotas, tenant, advance }) {
      const both = { minute: 1, month: 1 }
      equal(await admitted(10, () => quotas.attempt(tenant, both)), 2)
      equal(await quotas.getUsage(tenant, 'month'), 2)
      advance(MINUTE)
      await quotas.attempt(tenant, { minute: 2, month: 2 })
      const { violated, retryAfter } = await quotas.check(tenant, both)
      deepEqual([violated, retryAfter], [['minute', 'month'], (16.5 * DAY - MINUTE) / 1000])
    },
  },
  {
    name: 'different ids never share a counter',
    quotas: { api: { per: 'user', limit: 100 } },
    async run({ quotas, tenant: { id } }) {
      const long = 'x'.repeat(1000)
      const pairs = [
        ['a:b', 'c'],
        ['a', 'b:c'],
        ['A', 'b:c'],
        ['a ', 'c'],
        ['a%0020', 'c'],
      ]
      pairs.push(
        [`${long}1`, 'c'],
        [`${long}2`, 'c'],
        ['\ud800', 'c'],
        ['\ud801', 'c'],
        ['{x}\0\n', '🙂']
      )
      for (const [name, user] of pairs) {
        equal(await quotas.consume({ id: id + name }, 'api', 1, { subjects: { user } }), 1)
      }
      await quotas.consume({ id }, 'api', 1, { subjects: { user: 7 } })
      equal(await quotas.consume({ id }, 'api', 1, { subjects: { user: '7' } }), 2)
    },
  },
  {
    name: 'an IPv6 /56 is one address, and mapped IPv4 addresses are not',
    quotas: { api: { per: 'ip', limit: 100 } },
    async run({ quotas, tenant }) {
      const ips = [
        '2001:db8:0:1::1',
        '2001:DB8:0:ff::2',
        '::ffff:10.0.0.1',
        '::ffff:10.0.0.2',
        '10.0.0.1',
      ]
      const usage = []
      for (const ip of ips) usage.push(await quotas.consume(tenant, 'api', 1, { subjects: { ip } }))
      deepEqual(usage, [1, 2, 1, 1, 2])
    },
  },
  {
    name: 'is exact up to the largest safe integer, and refuses to go past it',
    quotas: {
      bytes: { mode: 'snapshot', limit: MAX },
      free: { limit: Infinity },
      none: { limit: 0 },
    },
    async run({ quotas, tenant }) {
      equal(await quotas.consume(tenant, 'bytes', MAX - 1), MAX - 1)
      equal(await quotas.consume(tenant, 'bytes', '1'), MAX)
      await rejects(quotas.consume(tenant, 'bytes'), EXCEEDED)
      equal(await quotas.consume(tenant, 'free', MAX), MAX)
      await rejects(quotas.track(tenant, 'free'), { code: 'E_USAGE_OVERFLOW' })
      equal(await quotas.getUsage(tenant, 'free'), MAX)
      await rejects(quotas.consume(tenant, 'none'), EXCEEDED)
    },
  },
  {
    name: 'a snapshot is set, raised and lowered, and never expires',
    quotas: { seats: { mode: 'snapshot', limit: 5 } },
    async run({ quotas, tenant, advance }) {
      await quotas.setUsage(tenant, 'seats', 3)
      equal(await admitted(9, () => quotas.attempt(tenant, { seats: 1 })), 2)
      advance(4000 * DAY)
      equal(await quotas.free(tenant, 'seats', 2), 3)
      equal(await quotas.free(tenant, 'seats', 9), 0)
    },
  },
  {
    name: "a reset reaches the tenant's users, lifts blocks, and leaves other tenants alone",
    quotas: { api: { limit: 9 }, each: { per: 'user', limit: 2, blockFor: '1 hour' } },
    async run({ quotas, tenant }) {
      const other = { id: randomUUID() }
      const [ann, bob] = [{ subjects: { user: 'ann' } }, { subjects: { user: 'bob' } }]
      for (const who of [tenant, other]) {
        for (const user of [ann, bob])
          await times(3, () => quotas.attempt(who, { api: 1, each: 1 }, user))
      }
      await quotas.reset(tenant, undefined, ann)
      equal(await quotas.consume(tenant, 'each', 1, ann), 1)
      await rejects(quotas.consume(tenant, 'each', 0, bob), EXCEEDED)
      equal(await quotas.getUsage(tenant, 'api'), 4)

      await quotas.reset(tenant)
      deepEqual((await quotas.snapshot(tenant, ann)).usage, { api: 0, each: 0 })
      equal(await quotas.consume(tenant, 'each', 1, bob), 1)
      deepEqual((await quotas.snapshot(other, bob)).usage, { api: 4, each: 2 })
    },
  },
  {
    name: 'a global ceiling and a tenant limit decide together',
    quotas: { own: { limit: 3 }, all: { per: 'global', limit: 5 } },
    async run({ quotas, tenant }) {
      await quotas.reset(null, 'all')
      const other = { id: randomUUID() }
      const results = []
      for (const who of [tenant, tenant, tenant, tenant, other, other, other]) {
        const { violated } = await quotas.attempt(
          who,
          { own: 1, all: 1 },
          { idempotencyKey: randomUUID() }
        )
        results.push(violated.join())
      }
      deepEqual(results, ['', '', '', 'own', '', '', 'all'])
      deepEqual([await quotas.getUsage(other, 'own'), await quotas.getUsage(null, 'all')], [2, 5])
    },
  },
  {
    name: 'grace admits past the limit, and each threshold is emitted once a period',
    quotas: {
      api: { mode: 'fixed-window', window: 'day', limit: 100, grace: 0.29, thresholds: [0.8, 1] },
    },
    async run({ quotas, tenant, events, advance }) {
      equal(await admitted(150, () => quotas.attempt(tenant, { api: 1 })), 129)
      equal((await quotas.snapshot(tenant)).statuses[0].overage, 29)
      advance(DAY)
      await quotas.track(tenant, 'api', 90)
      const reached = events.filter((event) => event instanceof QuotaThresholdReached)
      deepEqual(reached.map(({ threshold }) => threshold).sort(), [0.8, 0.8, 1])
    },
  },
  {
    name: 'credits are spent after the allowance, soonest expiry first, and before grace',
    quotas: { api: { mode: 'fixed-window', window: 'day', limit: 10, grace: 0.5 } },
    async run({ quotas, tenant, advance }) {
      equal(await quotas.grant(tenant, 'api', 20, { id: 'late' }), true)
      equal(await quotas.grant(tenant, 'api', 20, { id: 'late' }), false)
      await quotas.grant(tenant, 'api', 5, { id: 'soon', expiresAt: '2031-01-16T06:00:00Z' })
      const { statuses } = await quotas.attempt(tenant, { api: 13 })
      deepEqual([statuses[0].used, statuses[0].remaining, statuses[0].overage], [13, 22, 0])

      advance(DAY)
      const spent = await quotas.attempt(tenant, { api: 35 })
      deepEqual([spent.statuses[0].credits, spent.statuses[0].overage], [0, 5])
      await rejects(quotas.consume(tenant, 'api'), EXCEEDED)
      await quotas.refund(spent)
      await quotas.reset(tenant)
      equal((await quotas.snapshot(tenant)).statuses[0].credits, 20)

      const again = await quotas.attempt(tenant, { api: 15 })
      equal(await quotas.revoke(tenant, 'api', 'late'), true)
      await quotas.refund(again)
      equal(await quotas.grant(tenant, 'api', 20, { id: 'late' }), false)
      equal((await quotas.snapshot(tenant)).statuses[0].remaining, 10)
    },
  },
]
