import { describe, expect, test } from 'vitest'
import { QuotaBalanceLow } from '../../src/core/events.js'
import { BILLED, FEBRUARY, JANUARY, ROLLING, date, play } from './scene.js'
import { at, grant, limit, refresh, refunded, refused, reset } from './scene.js'
import { set, shows, track, use, type Line, type Start, type Step } from './scene.js'

const [FEB, MAR, APR] = [at('02-01'), at('03-01'), at('04-01')]

const has = (remaining: number) => shows({ remaining })

const backdated =
  (amount: number, when: string): Step =>
  (scene) =>
    scene.quotas.track(scene.tenant(), 'calls', amount, { at: date(when) })

// prettier-ignore
const STORIES: [string, { periods: number; max?: number }, Step[], Line[]?][] = [
  ['it is spent before the fresh allowance', { periods: 1 }, [use(60), FEB, shows({ remaining: 140, credits: 40 }), use(30), MAR, has(200)], [[JANUARY, 60, 60, 0, 0], [FEBRUARY, 30, 0, 30, 0]]],
  ['the limit comes after it', { periods: 1 }, [use(60), FEB, use(140), refused, MAR, has(100)], [[JANUARY, 60, 60, 0, 0], [FEBRUARY, 140, 100, 40, 0]]],
  ['grants come after both', { periods: 1 }, [grant(30), use(60), FEB, track(180), shows({ credits: 0, overage: 10 })], [[JANUARY, 60, 60, 0, 0], [FEBRUARY, 180, 100, 70, 10]]],
  ['the oldest is spent and ends first', { periods: 2 }, [use(60), FEB, use(10), MAR, has(230), use(20), APR, has(300)]],
  ['the cap trims the oldest', { periods: 2, max: 120 }, [use(60), MAR, has(220), use(110), APR, has(210)]],
  ['idle periods roll over', { periods: 3 }, [use(60), APR, has(340), at('2036-02-01'), has(400)]],
  ['nothing rolls over before the first charge', { periods: 3 }, [APR, has(100)]],
  ['a refresh starts it', { periods: 3 }, [refresh, MAR, has(300)]],
  ['the last limit in force rolls over', { periods: 1 }, [use(60), limit(500), refresh, FEB, limit(10), has(450)]],
  ['no limit leaves nothing', { periods: 1 }, [limit(Infinity), use(60), FEB, limit(10), has(10)]],
  ['a refund returns it last', { periods: 1 }, [use(60), FEB, refunded(30, use(50)), shows({ used: 50, credits: 0 }), set(10), shows({ credits: 30 })], [[JANUARY, 60, 60, 0, 0], [FEBRUARY, 10, 0, 10, 0]]],
  ['a reset leaves it spent', { periods: 1 }, [use(60), FEB, refunded(30, reset, has(110)), has(140)], [[JANUARY, 60, 60, 0, 0]]],
  ['late usage takes from it', { periods: 2 }, [use(60), FEB, use(5), backdated(30, '01-20'), has(105)], [[JANUARY, 90, 90, 0, 0], [FEBRUARY, 5, 0, 5, 0]]],
  ['late usage in an idle period finds it, long after the last busy one', { periods: 3 }, [use(60), at('04-10'), use(5), backdated(30, '03-20'), has(305)], [[JANUARY, 60, 60, 0, 0], ['03-01 04-01', 30, 0, 30, 0], ['04-01 05-01', 5, 0, 5, 0]]],
  ['backdated usage tells of a higher limit', { periods: 1 }, [track(120), at('01-20'), limit(200), backdated(10, '01-19'), FEB, has(270)], [[JANUARY, 130, 130, 0, 0]]],
  ['backdated usage is not judged by a lower limit', { periods: 1 }, [use(60), at('01-20'), limit(50), backdated(10, '01-19')], [[JANUARY, 70, 70, 0, 0]]],
  ['late usage cannot have what a later period has spent', { periods: 2 }, [use(60), MAR, use(30), backdated(120, '02-20')], [[JANUARY, 60, 60, 0, 0], [FEBRUARY, 120, 100, 10, 10], ['03-01 04-01', 30, 0, 30, 0]]],
  ['late usage keeps its limit when the plan has none by now', { periods: 1 }, [use(100), FEB, limit(Infinity), backdated(30, '01-20')], [[JANUARY, 130, 100, 0, 30]]],
  ['a late refund adds to it', { periods: 1 }, [use(10), refunded(50, FEB, use(5)), has(185)]],
]

export function rollover(start: Start) {
  test.for(STORIES)('%s', async ([, terms, steps, bill]) => {
    const scene = await start({ ...BILLED, rollover: terms })
    await play(scene, steps)
    if (bill) expect(await scene.bill()).toEqual(bill)
  })

  test('an amount above the limit can be retried once more has rolled over', async () => {
    const scene = await start({ ...BILLED, rollover: { periods: 1 } })
    expect(await scene.attempt(150)).toMatchObject({ retryAfter: 16.5 * 86_400 })
    expect((await scene.attempt(201)).retryAfter).toBeUndefined()
  })

  test('grants are listed in the order of spending', async () => {
    const scene = await start({ ...BILLED, rollover: { periods: 2 } })
    const long = 'é'.repeat(200)
    await play(scene, [
      use(60),
      grant(7, undefined, long),
      grant(30, '09-01', 'pack 1'),
      grant(5, '02-15'),
      MAR,
    ])
    const list = () => scene.quotas.grants(scene.tenant(), 'calls')
    const rolled = (end: string) => ({
      id: `rollover:${date(end).toISOString()}`,
      expiresAt: date(end),
    })
    const last = { id: long, amount: 7, remaining: 7, expiresAt: null }
    const pack = { id: 'pack 1', amount: 30, remaining: 30, expiresAt: date('09-01') }
    expect(await list()).toEqual([
      { ...rolled('04-01'), amount: 40, remaining: 40 },
      { ...rolled('05-01'), amount: 100, remaining: 100 },
      pack,
      last,
    ])
    await scene.use(50)
    expect((await list())[0]).toEqual({ ...rolled('05-01'), amount: 100, remaining: 90 })
    await scene.use(200)
    expect(await list()).toEqual([{ ...pack, remaining: 20 }, last])
  })

  test.for([
    [BILLED, JANUARY],
    [ROLLING, '01-15 01-16'],
  ] as const)('a grant can cover overage first: %o', async ([quota, span]) => {
    const scene = await start(quota)
    const cover = (amount: number, id: string) =>
      scene.quotas.grant(scene.tenant(), 'calls', amount, { id, coversOverage: true })
    await scene.track(150)
    await cover(20, 'first')
    expect(await cover(20, 'first')).toBe(false)
    expect(await scene.status()).toMatchObject({ used: 150, overage: 30, credits: 0 })
    await cover(45, 'second')
    expect(await scene.status()).toMatchObject({ used: 150, overage: 0, remaining: 15 })
    await scene.set(140)
    expect(await scene.credits()).toBe(25)
    expect(await scene.bill()).toEqual([[span, 140, 100, 40, 0]])
  })

  describe('a low balance', () => {
    const lows = (...apps: { events: object[] }[]) =>
      apps
        .flatMap(({ events }) => events.filter((event) => event instanceof QuotaBalanceLow))
        .map(({ quota, level, remaining }) => `${quota} ${level} ${remaining}`)

    test('is announced once across processes, and again once it has been above', async () => {
      const quota = { ...BILLED, lowBalance: [0, 20] }
      const scene = await start(quota)
      const other = await scene.deploy(quota)
      await (await scene.hold(95)).release()
      await Promise.all(
        Array.from({ length: 90 }, (_, index) => (index % 2 ? scene : other).use(1))
      )
      expect(lows(scene, other)).toEqual(['calls 20 20'])

      scene.events.length = other.events.length = 0
      await play(scene, [
        track(15),
        track(1),
        grant(10),
        use(1),
        grant(50, '01-20'),
        at('01-21'),
        use(1),
        FEB,
        use(108),
      ])
      expect(lows(scene)).toEqual(['calls 0 0', 'calls 20 8', 'calls 20 0', 'calls 0 0'])
    })

    test('is announced for a pool, from a commit too', async () => {
      const pool = { ...BILLED, lowBalance: [50] }
      const scene = await start(
        { mode: BILLED.mode, draws: { from: 'pool', cost: 10 } },
        { quotas: { pool } }
      )
      await (await scene.hold(9)).commit({ calls: 6 })
      await play(scene, [FEB, use(5)])
      expect(lows(scene)).toEqual(['pool 50 40', 'pool 50 50'])
    })
  })
}
