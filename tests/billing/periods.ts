import { expect, test } from 'vitest'
import { BILLED, FEBRUARY, JANUARY, MONTHLY, ROLLING, between, date, lineOf } from './scene.js'
import { at, close, exported, grant, limit, period, play, refresh, refunded } from './scene.js'
import { refused, reset, set, shows, track, use } from './scene.js'
import type { Line, Start, Step } from './scene.js'

const from = (start: string, end: string) => period(between(start, end))
const monthlyIn = (timeZone: string) => period({ anchor: '2030-01-01', every: 'month', timeZone })
const since = (anchor: string, every: string) => period({ anchor: date(anchor), every })
const PARIS_JANUARY = '2030-12-31T23:00 01-31T23:00'

// prettier-ignore
const STORIES: [string, Step[], Line[]][] = [
  ['a change of zone keeps the month', [monthlyIn('UTC'), use(100), at('01-20'), monthlyIn('Europe/Paris'), refused], [[PARIS_JANUARY, 100, 100, 0, 0]]],
  ['a period that starts before the first charge takes over', [from('01-08', '02-08'), at('01-10'), use(60), at('01-20'), from('01-01', '02-01'), track(50), shows({ used: 110 })], [[JANUARY, 110, 100, 0, 10]]],
  ['so does one that starts at the first charge', [at('01-10'), use(60), at('01-20'), from('01-10', '02-10'), track(1), shows({ used: 61 })], [['01-10 02-10', 61, 61, 0, 0]]],
  ['a later start begins at zero, and ends the old period', [at('01-10'), track(120), at('01-20'), from('01-18', '02-18'), use(100)], [['01-01 01-18', 120, 100, 0, 20], ['01-18 02-18', 100, 100, 0, 0]]],
  ['a refresh alone ends the old period', [at('01-10'), use(60), at('01-20'), from('01-18', '02-18'), refresh, shows({ used: 0 })], [['01-01 01-18', 60, 60, 0, 0]]],
  ['a late renewal a second after the end keeps the usage', [from('01-01', '01-31T23:59:59'), use(5), at('02-01T06:00'), use(100), at('02-02'), from('02-01', '02-28T23:59:59'), shows({ used: 100 }), refused], [['01-01 01-31T23:59:59', 5, 5, 0, 0], ['02-01 02-28T23:59:59', 100, 100, 0, 0]]],
  ['a cancellation falls back to the calendar month', [from('01-10', '02-10'), use(7), at('02-05'), use(3), at('02-12'), from('02-10', '03-10'), use(40), at('02-20'), period(null), use(5), shows({ used: 45 }), at('03-05'), use(1)], [['01-10 02-10', 10, 10, 0, 0], ['02-10 03-01', 45, 45, 0, 0], ['03-01 04-01', 1, 1, 0, 0]]],
  ['a move to a zone further west keeps the month too', [monthlyIn('UTC'), at('02-01T02:00'), use(1), at('02-15'), use(99), at('02-20'), monthlyIn('America/New_York'), refused], [['02-01T05:00 03-01T05:00', 100, 100, 0, 0]]],
  ['a subscription that starts hours into the month begins at zero', [at('02-01T02:00'), use(100), at('02-01T05:00'), since('02-01T05:00', 'month'), use(1)], [['02-01 02-01T05:00', 100, 100, 0, 0], ['02-01T05:00 03-01T05:00', 1, 1, 0, 0]]],
  ['a year takes over the running month, not its first', [since('01-01', 'month'), refunded(4, use(10), at('02-05'), use(70), at('02-15'), since('01-01', 'year'), use(1)), shows({ used: 71 }), exported, at('04-01'), use(2), at('2032-01-02'), exported], [[JANUARY, 10, 10, 0, 0], ['02-01 2032-01-01', 73, 73, 0, 0]]],
  ['a cancellation takes over, though its calendar month was used before', [at('01-05'), use(10), at('01-10'), from('01-10', '02-10'), use(20), at('01-12'), exported, at('01-20'), period(null), refresh, use(1), shows({ used: 21 })], [['01-01 01-10', 10, 10, 0, 0], ['01-10 02-01', 21, 21, 0, 0]]],
  ['a subscription that runs out keeps its end', [from('01-10', '02-10'), use(50), at('02-08'), track(80), at('02-12'), period(null), use(1)], [['01-10 02-10', 130, 100, 0, 30], ['02-10 03-01', 1, 1, 0, 0]]],
  ['a period that is extended after its export goes on in a new row', [from('01-10', '01-24'), use(60), at('01-25'), exported, from('01-10', '02-10'), track(50), shows({ used: 110 })], [['01-10 01-24', 60, 60, 0, 0], ['01-24 02-10', 50, 40, 0, 10]]],
  ['a late extension takes over what was used since the end', [from('01-10', '01-24'), use(10), at('01-24T06:00'), use(50), at('01-25'), from('01-10', '02-10'), use(1), shows({ used: 51 })], [['01-10 01-24', 10, 10, 0, 0], ['01-24 02-10', 51, 51, 0, 0]]],
  ['an abandoned year does not come back', [from('01-01', '2032-01-01'), use(90), at('03-01'), from('03-01', '04-01'), use(5), at('04-02'), exported, at('06-01'), track(50), shows({ used: 50, overage: 0 }), at('07-02'), exported], [['01-01 03-01', 90, 90, 0, 0], ['03-01 04-01', 5, 5, 0, 0], ['06-01 07-01', 50, 50, 0, 0]]],
  ['a period that is extended stays one', [from('01-10', '01-24'), use(60), at('01-20'), from('01-10', '02-10'), use(1), at('02-01'), track(49)], [['01-10 02-10', 110, 100, 0, 10]]],
]

const FIRST = '01-01 01-20'
const closed = [at('01-20'), close, at('01-21')]

// prettier-ignore
const CLOSINGS: [string, Step[], Line[]][] = [
  ['later usage has a new row, and no new allowance', [use(100), ...closed, refused, track(5)], [[FIRST, 100, 100, 0, 0], ['01-20 02-01', 5, 0, 0, 5]]],
  ['usage at that very moment is later usage', [use(10), at('01-20'), close, use(5)], [[FIRST, 10, 10, 0, 0], ['01-20 02-01', 5, 5, 0, 0]]],
  ['a refund revises the closed row', [grant(10), refunded(30, track(90), ...closed), shows({ credits: 10 })], [[FIRST, 90, 90, 0, 0]]],
  ['a refund lowers later overage first', [refunded(30, use(70), ...closed, track(20))], [[FIRST, 70, 70, 0, 0], ['01-20 02-01', 20, 20, 0, 0]]],
  ['an upgrade forgives the overage of both rows', [track(120), ...closed, track(5), limit(200), refresh, shows({ overage: 0 })], [[FIRST, 120, 120, 0, 0], ['01-20 02-01', 5, 5, 0, 0]]],
  ['a correction revises the closed row', [track(120), ...closed, set(90)], [[FIRST, 90, 90, 0, 0]]],
  ['a reset forgives the closed row', [track(120), ...closed, reset, use(1)], [[FIRST, 120, 120, 0, 0], ['01-20 02-01', 1, 1, 0, 0]]],
  ['it can be done again', [use(90), ...closed, track(20), exported, at('01-25'), close, at('01-26'), track(1), at('02-02'), use(2)], [[FIRST, 90, 90, 0, 0], ['01-20 01-25', 20, 10, 0, 10], ['01-25 02-01', 1, 0, 0, 1], [FEBRUARY, 2, 2, 0, 0]]],
  ['a new subscription follows it', [use(90), ...closed, at('01-25'), from('01-25', '02-25'), use(100)], [[FIRST, 90, 90, 0, 0], ['01-25 02-25', 100, 100, 0, 0]]],
]

export function periods(start: Start) {
  test.each(STORIES)('%s', async (_, steps, lines) => {
    const scene = await start(BILLED)
    await play(scene, steps)
    expect(await scene.bill()).toEqual(lines)
  })

  test('a caller with the period that was taken over shares its counter', async () => {
    const scene = await start(BILLED)
    await play(scene, [from('01-08', '02-08'), at('01-10'), use(60)])
    const stale = scene.tenant()
    await play(scene, [at('01-20'), from('01-01', '02-01')])
    for (const turn of [0, 1, 2]) {
      expect(await scene.use(5)).toBe(65 + 10 * turn)
      expect(await scene.use(5, stale)).toBe(70 + 10 * turn)
    }
    expect(await scene.bill()).toEqual([[JANUARY, 90, 90, 0, 0]])
  })

  test('a caller with the period that was ended loses and resets nothing', async () => {
    const scene = await start(BILLED)
    await play(scene, [at('01-10'), use(60)])
    const stale = scene.tenant()
    await play(scene, [at('01-20'), from('01-20', '02-20')])
    for (const turn of [1, 2, 3]) {
      scene.wait(1000)
      expect(await scene.use(10)).toBe(10 * turn)
      scene.wait(1000)
      expect(await scene.use(1, stale)).toBe(60 + turn)
    }
    expect(await scene.bill()).toEqual([
      [FIRST, 63, 63, 0, 0],
      ['01-20 02-20', 30, 30, 0, 0],
    ])
  })

  test("a commit under the reservation's old schedule starts no period", async () => {
    const scene = await start(BILLED)
    await play(scene, [since('01-01', 'month'), use(10), at('01-31T12:00')])
    const { id } = await scene.hold(5)
    await play(scene, [
      at('01-31T13:00'),
      since('01-31T13:00', 'month'),
      use(20),
      at('02-01T01:00'),
    ])
    await scene.quotas.commit(id)
    await play(scene, [shows({ used: 25 })])
    expect(await scene.bill()).toEqual([
      ['01-01 01-31T13:00', 10, 10, 0, 0],
      ['01-31T13:00 02-28T13:00', 25, 25, 0, 0],
    ])
  })

  test('closePeriod also returns a period that has just ended', async () => {
    const scene = await start(BILLED)
    await play(scene, [from('01-10', '02-10'), track(130), at('02-10T00:00:05')])
    expect((await scene.close()).map(lineOf)).toEqual([['01-10 02-10', 130, 100, 0, 30]])
    expect(await scene.close()).toEqual([])
  })

  test.each(CLOSINGS)('after closePeriod, %s', async (_, steps, lines) => {
    const scene = await start(BILLED)
    await play(scene, steps)
    expect(await scene.bill()).toEqual(lines)
  })

  test('closePeriod returns the running rows of every quota, as the export has them', async () => {
    const scene = await start(MONTHLY, { quotas: { daily: ROLLING } })
    const other = { id: `other ${scene.tenant().id}` }
    await scene.track(3, other)
    await play(scene, [grant(10), track(120), at('01-20T06:00')])
    await scene.quotas.track(scene.tenant(), 'daily', 7)
    scene.at('01-20T12:00')
    const rows = await scene.close()
    expect(rows.map(lineOf)).toEqual([
      ['01-01 01-20T12:00', 120, 100, 10, 10],
      ['01-20 01-20T12:00', 7, 7, 0, 0],
    ])
    expect(await scene.rows()).toEqual(rows)
    expect(await scene.rows({ tenantId: other.id })).toEqual([])
    expect(await scene.close()).toEqual([])
    await play(scene, [shows({ limit: 100, used: 120, credits: 0 }), refused])
  })

  test.each([
    ['2031-03-01T00:00:00+01:00', 'month', '03-31T23:00'],
    ['2031-03-01T00:00:00-05:00', 'month', '04-01T05:00'],
    ['2031-01-10T06:00:00Z', 'day', '03-16T06:00'],
    ['2031-01-10T00:00:00Z', '3 months', '04-10'],
    ['2031-03-01T00:00:00Z', '2 weeks', '03-29'],
  ])('the anchor %s, every %s, resets on %s', async (anchor, every, resetAt) => {
    const scene = await start(BILLED)
    await play(scene, [at('03-15T12:00'), period({ anchor, every }), use(100)])
    await play(scene, [shows({ resetAt: date(resetAt) }), at(resetAt), () => scene.wait(-1)])
    await play(scene, [refused, at(resetAt), use(100)])
  })

  test.each([
    ['a quota in Paris', { ...MONTHLY, timeZone: 'Europe/Paris' }, null],
    ['a quota in Los Angeles', { ...MONTHLY, timeZone: 'America/Los_Angeles' }, null],
    ['a tenant in Tokyo', BILLED, { anchor: '2030-01-01', every: 'month', timeZone: 'Asia/Tokyo' }],
    ['an anchor with an offset', BILLED, { anchor: '2030-01-01T00:00+01:00', every: 'month' }],
  ])('a bare date selects by the local day: %s', async (_, calls, schedule) => {
    const scene = await start(calls)
    await play(scene, [period(schedule), use(11), at('02-02'), use(22)])
    const january = { from: '2031-01-01', to: '2031-02-01' }
    expect(await scene.rows(january)).toMatchObject([{ usage: 11 }])
    scene.at('03-05')
    expect(await scene.rows(january)).toMatchObject([{ usage: 11 }])
    expect(await scene.rows({ from: '2031-02-01' })).toMatchObject([{ usage: 22 }])
    await expect(scene.rows({ ...january, to: january.from })).rejects.toThrow(/"to" is exclusive/)
  })
}
