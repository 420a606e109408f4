import { deepEqual, equal, rejects } from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { DAY, HOUR } from '../../core/windows/duration.js'
import { EXCEEDED, times, type Case, type Scene } from './scene.js'

/** Uses each period up, and lists when the next ones begin. */
async function resets({ quotas, tenant, setTime }: Scene, count: number): Promise<string[]> {
  const found = []
  while (found.length < count) {
    const { allowed, statuses } = await quotas.attempt(tenant, { api: 1 })
    equal(allowed, true)
    const resetAt = statuses[0].resetAt!
    setTime(new Date(resetAt.getTime() - 1).toISOString())
    await rejects(quotas.consume(tenant, 'api'), EXCEEDED)
    setTime(resetAt.toISOString())
    found.push(resetAt.toISOString().slice(5, 16))
  }
  return found
}

export const TIME: Case[] = [
  {
    name: 'a rolling day does not reset at midnight',
    quotas: { api: { limit: 5 } },
    async run({ quotas, tenant, setTime }) {
      setTime('2031-01-15T23:50:00Z')
      await quotas.consume(tenant, 'api', 5)
      for (const time of ['2031-01-16T00:10:00Z', '2031-01-16T23:59:59Z']) {
        setTime(time)
        await rejects(quotas.consume(tenant, 'api'), EXCEEDED)
      }
      setTime('2031-01-17T00:00:00Z')
      equal(await quotas.consume(tenant, 'api'), 1)
    },
  },
  {
    name: 'a log lets each charge go at its own moment, whatever its amount and the gap',
    quotas: { api: { mode: 'sliding-log', window: 'day', limit: 100 } },
    async run({ quotas, tenant, advance }) {
      const gaps = [7, 300, HOUR, HOUR, 2 * HOUR, 2 * HOUR, 5]
      const amounts = [1, 2, 1, 3, 1, 4, 1]
      for (const [index, gap] of gaps.entries()) {
        await quotas.consume(tenant, 'api', amounts[index])
        advance(gap)
      }
      advance(DAY - gaps.reduce((sum, gap) => sum + gap) - 1)
      let used = 13
      for (const [index, gap] of gaps.entries()) {
        equal(await quotas.getUsage(tenant, 'api'), used)
        advance(1)
        equal(await quotas.getUsage(tenant, 'api'), (used -= amounts[index]))
        advance(gap - 1)
      }
    },
  },
  {
    name: 'a window longer than a timer can wait is still exhausted a moment later',
    quotas: { api: { mode: 'sliding-log', window: '30 days', limit: 1 } },
    async run({ quotas, tenant }) {
      await quotas.consume(tenant, 'api')
      await sleep(50)
      await rejects(quotas.consume(tenant, 'api'), EXCEEDED)
    },
  },
  {
    name: 'a billing anchor on the 31st comes back after February',
    quotas: { api: { mode: 'billing-period', limit: 1 } },
    async run(scene) {
      scene.tenant.period = { anchor: new Date('2031-01-31T10:00:00Z'), every: 'month' }
      deepEqual(await resets(scene, 4), [
        '01-31T10:00',
        '02-28T10:00',
        '03-31T10:00',
        '04-30T10:00',
      ])
    },
  },
  {
    name: 'a billing anchor keeps its local time across daylight saving',
    quotas: { api: { mode: 'billing-period', limit: 1 } },
    async run(scene) {
      const anchor = new Date('2031-03-01T23:30:00-08:00')
      scene.tenant.period = { anchor, every: 'month', timeZone: 'America/Los_Angeles' }
      deepEqual(await resets(scene, 3), ['02-02T07:30', '03-02T07:30', '04-02T06:30'])
    },
  },
  {
    name: 'usage after a period has ended is kept when the renewal arrives',
    quotas: { api: { mode: 'billing-period', limit: 10 } },
    async run({ quotas, tenant, advance }) {
      tenant.period = { start: '2030-12-16', end: '2031-01-16' }
      await quotas.consume(tenant, 'api', 10)
      advance(DAY)
      equal(await quotas.consume(tenant, 'api', 3), 3)
      const renewed = { start: '2031-01-16', end: '2032-01-16' }
      equal(await quotas.consume({ ...tenant, period: renewed }, 'api', 1), 4)

      // An upgrade starts a new period, while one caller still has the old tenant record.
      advance(HOUR)
      const upgraded = { ...tenant, period: { start: '2031-01-16T12:30Z', end: '2031-02-16' } }
      equal(await quotas.consume(upgraded, 'api', 2), 2)
      await quotas.consume(tenant, 'api')
      equal(await quotas.consume(upgraded, 'api', 2), 4)
    },
  },
  {
    name: 'retryAfter is rounded up, and a retry then passes',
    quotas: { api: { mode: 'fixed-window', window: 'hour', limit: 1 } },
    async run({ quotas, tenant, advance }) {
      advance(HOUR - 1400)
      await quotas.consume(tenant, 'api')
      equal((await quotas.attempt(tenant, { api: 1 })).retryAfter, 2)
      advance(2000)
      equal(await quotas.consume(tenant, 'api'), 1)
    },
  },
  {
    name: 'a leaky bucket spaces out what it admits',
    quotas: { api: { mode: 'leaky-bucket', window: 'minute', limit: { rate: 10, burst: 3 } } },
    async run({ quotas, tenant }) {
      const decisions = await times(4, () => quotas.attempt(tenant, { api: 1 }))
      deepEqual(
        decisions.map(({ delay }) => delay),
        [0, 6000, 12_000, undefined]
      )
      equal(decisions[3].retryAfter, 6)
    },
  },
]
