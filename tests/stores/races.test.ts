import { fork, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { eventually } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'

// Windows this long neither end nor refill while the test runs.
const window = '3000 days'
const MODES = {
  'rolling-day': { thresholds: [0.8] },
  'fixed-window': { window },
  'billing-period': {},
  'sliding-window': { window },
  'sliding-log': { window },
  'token-bucket': { window },
  'leaky-bucket': { window },
  'snapshot': {},
  'concurrency': {},
}
const billed = { mode: 'billing-period' }
const quotas = {
  ...Object.fromEntries(
    Object.entries(MODES).map(([mode, more]) => [mode, { mode, limit: 100, ...more }])
  ),
  pool: { ...billed, limit: 100, lowBalance: [10] },
  tokens: { ...billed, limit: 20, draws: { from: 'pool', cost: 2, per: 3 } },
  images: { ...billed, draws: { from: 'pool', cost: 1 } },
  saved: { ...billed, limit: 100, rollover: { periods: 1 } },
  users: { ...billed, limit: 3, distinct: 'user' },
}

const admitted = (results: any[]) => results.filter((one) => one.allowed || one.expiresAt).length

async function ask(child: ChildProcess, method: string, args: unknown[], count = 1) {
  child.send({ method, args, count })
  const [answer] = await once(child, 'message')
  return answer as { results: any[]; thresholds: unknown[]; lows: unknown[] }
}

onStores(['redis', 'cluster', 'postgres', 'mysql', 'sqlite'], (backend) => {
  let racers: ChildProcess[]
  const race = async (method: string, args: unknown[], count: number) => {
    const answers = await Promise.all(racers.map((racer) => ask(racer, method, args, count)))
    return {
      results: answers.flatMap((one) => one.results),
      thresholds: answers.flatMap((one) => one.thresholds),
    }
  }
  const first = async (method: string, ...args: unknown[]) =>
    (await ask(racers[0], method, args)).results[0]

  beforeAll(async () => {
    const setUp = JSON.stringify({ server: backend.server.config, quotas })
    const options = { execArgv: ['--import=@poppinss/ts-exec'] }
    racers = [1, 2, 3, 4].map(() => fork(new URL('racer.ts', import.meta.url), [setUp], options))
    await Promise.all(racers.map((racer) => once(racer, 'message')))
  })
  afterAll(() => racers.forEach((racer) => racer.kill()))

  test.each(Object.keys(MODES))('four processes admit exactly the limit: %s', async (mode) => {
    const tenant = { id: mode }
    const method = mode === 'concurrency' ? 'reserve' : 'attempt'
    const { results, thresholds } = await race(method, [tenant, { [mode]: 1 }], 1000)
    expect(admitted(results)).toBe(100)
    expect(await first('getUsage', tenant, mode)).toBe(100)
    expect(thresholds).toHaveLength(mode === 'rolling-day' ? 1 : 0)
  })

  test('calls at a fractional price get exactly what a pool pays for', async () => {
    const tenant = { id: 'fractions' }
    const { results } = await race('attempt', [tenant, { tokens: 1 }], 100)
    expect(admitted(results)).toBe(20 + 150)
    expect((await first('snapshot', tenant)).usage).toMatchObject({ tokens: 170, pool: 100 })
  })

  test('several quotas and holds share one pool exactly', async () => {
    const tenant = { id: 'shared' }
    const calls = [
      ['attempt', 'tokens'],
      ['attempt', 'images'],
      ['reserve', 'images'],
      ['attempt', 'pool'],
    ]
    const answers = await Promise.all(
      calls.map(([method, quota], nth) => ask(racers[nth], method, [tenant, { [quota]: 1 }], 200))
    )
    const [tokens, images, held, direct] = answers.map(({ results }) => admitted(results))
    const used = Math.ceil(((tokens - 20) * 2) / 3) + images + direct
    expect(used + held).toBe(100)
    const { statuses } = await first('check', tenant, { pool: 0 })
    expect(statuses).toMatchObject([{ used, held }])
  })

  test('one process announces a low balance', async () => {
    const args = [{ id: 'low' }, { images: 1 }]
    const answers = await Promise.all(racers.map((racer) => ask(racer, 'attempt', args, 40)))
    expect(answers.flatMap(({ lows }) => lows)).toMatchObject([{ level: 10, remaining: 10 }])
  })

  test("a period's first calls get what has rolled over once", async () => {
    // Usage with its own time fills the period before, so that the race opens the running one.
    const anchor = Date.now() - 1000
    const tenant = { id: 'rollover', period: { anchor: new Date(anchor), every: 'week' } }
    await first('track', tenant, 'saved', 60, { at: new Date(anchor - 1) })
    const { results } = await race('attempt', [tenant, { saved: 1 }], 100)
    expect(admitted(results)).toBe(140)
    expect(await first('getUsage', tenant, 'saved')).toBe(140)
  })

  test('one of four users gets the last place, with all of its calls', async () => {
    const visit = (user: string) => [{ id: 'distinct' }, { users: 1 }, { subjects: { user } }]
    for (const user of ['a', 'b'])
      expect(admitted((await race('attempt', visit(user), 25)).results)).toBe(100)
    const answers = await Promise.all(
      racers.map((racer, nth) => ask(racer, 'attempt', visit(`new ${nth}`), 25))
    )
    expect(answers.map(({ results }) => admitted(results)).sort()).toEqual([0, 0, 0, 25])
    expect(await first('getUsage', { id: 'distinct' }, 'users')).toBe(3)
  })

  test('one key, one refund and one commit take effect once across processes', async () => {
    const [tenant, charges] = [{ id: 'once' }, { 'rolling-day': 5 }]
    const { results } = await race('attempt', [tenant, charges, { idempotencyKey: 'k' }], 10)
    expect(results.filter(({ replayed }) => !replayed)).toHaveLength(1)
    expect((await race('refund', [results[0].id], 10)).results.filter(Boolean)).toHaveLength(1)

    const { id } = await first('reserve', tenant, charges)
    const seen = await race('check', [tenant, { 'rolling-day': 96 }], 1)
    expect(seen.results.map(({ statuses }) => statuses[0].held)).toEqual([5, 5, 5, 5])
    expect(
      (await race('commit', [id, { 'rolling-day': 7 }], 10)).results.filter(Boolean)
    ).toHaveLength(1)
    expect(await first('getUsage', tenant, 'rolling-day')).toBe(7)
  })

  test('what a killed process held is back when its lease ends', async () => {
    const tenant = { id: 'killed' }
    const victim = racers.pop()!
    const { results } = await ask(victim, 'reserve', [
      tenant,
      { concurrency: 100 },
      { lease: 1000 },
    ])
    victim.kill('SIGKILL')
    expect(results[0]).toHaveProperty('id')
    await eventually(async () => 'id' in (await first('reserve', tenant, { concurrency: 100 })))
    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(results[0].expiresAt))
  })
})
