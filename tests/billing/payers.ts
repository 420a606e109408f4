import { text } from 'node:stream/consumers'
import { describe, expect, test } from 'vitest'
import { formatExport } from '../../src/ledger/export_formats.js'
import { BILLED, FEBRUARY, JANUARY, MONTHLY, ROLLING, play } from './scene.js'
import { at, grant, limit, refresh, refunded, refused, reset } from './scene.js'
import { set, shows, track, use, type Line, type Start, type Step } from './scene.js'

type Figures = [usage: number, included: number, credits: number, overage: number]

// prettier-ignore
const MONTHS: [string, Step[], Figures, lastLimit: number | null][] = [
  ['the allowance pays first, then credits', [grant(30), track(90), track(55)], [145, 100, 30, 15], 100],
  ['a raised limit ends', [limit(500), use(400), at('01-29'), limit(100), track(1)], [401, 400, 0, 1], 100],
  ['a downgrade leaves earlier usage included', [use(50), limit(25), track(1)], [51, 50, 0, 1], 25],
  ['a refresh after a downgrade bills nothing', [use(50), limit(25), refresh], [50, 50, 0, 0], 25],
  ['a refresh after an upgrade forgives', [track(120), limit(200), refresh], [120, 120, 0, 0], 200],
  ['an upgrade forgives only what fits', [track(120), limit(110), track(1)], [121, 110, 0, 11], 110],
  ['an upgrade to no limit forgives all', [track(120), limit(Infinity), refresh], [120, 120, 0, 0], null],
  ['what was forgiven stays so', [track(120), limit(200), refresh, limit(100), track(1)], [121, 120, 0, 1], 100],
  ['a downgrade undone forgives', [use(50), limit(25), track(10), limit(100), refresh], [60, 60, 0, 0], 100],
  ['a later grant pays for later usage only', [track(120), grant(30), track(10)], [130, 100, 10, 20], 100],
  ['a correction down frees credits', [grant(30), use(130), set(125), shows({ credits: 5 })], [125, 100, 25, 0], 100],
  ['a correction down lowers overage first', [grant(30), track(150), set(135), shows({ credits: 0 })], [135, 100, 30, 5], 100],
  ['a correction to zero frees all', [grant(30), track(150), set(0), shows({ credits: 30 }), use(1)], [1, 1, 0, 0], 100],
  ['a correction up is usage', [set(120), track(10)], [130, 100, 0, 30], 100],
  ['a correction up spends credits', [grant(30), set(120), shows({ credits: 10 })], [120, 100, 20, 0], 100],
  ['a refund lowers overage first', [refunded(50, track(80))], [80, 80, 0, 0], 100],
  ['a refund frees credits', [grant(30), refunded(20, track(120)), shows({ credits: 10 })], [120, 100, 20, 0], 100],
  ['freed credits keep their expiry', [grant(30, '01-20'), use(100), refunded(20), shows({ credits: 30 }), at('01-21'), shows({ credits: 0 }), track(5)], [105, 100, 0, 5], 100],
  ['a reset keeps usage and forgives overage', [track(120), reset, shows({ used: 0, overage: 0 }), track(110)], [230, 220, 0, 10], 100],
  ['a reset leaves spent credits spent', [grant(10), track(120), reset, shows({ credits: 0 })], [120, 110, 10, 0], 100],
]

const [DAY_1, DAY_2] = ['01-15 01-16', '01-16 01-17']
const [LATE, EARLY] = [at('01-15T23:00'), at('01-16T01:00')]

// prettier-ignore
const DAYS: [string, Step[], Line[]][] = [
  ['overage is judged over the trailing day', [LATE, track(100), EARLY, track(100), shows({ overage: 100 })], [[DAY_1, 100, 100, 0, 0], [DAY_2, 100, 0, 0, 100]]],
  ['a reset forgives its own UTC day only', [LATE, track(1000), EARLY, reset, track(900), shows({ overage: 800 })], [[DAY_1, 1000, 100, 0, 900], [DAY_2, 900, 100, 0, 800]]],
  ['a reset forgives the day', [track(150), reset, track(10)], [[DAY_1, 160, 160, 0, 0]]],
  ['usage that grows old forgives nothing', [track(100), at('01-16T01:00'), track(20), at('01-16T14:00'), track(1), shows({ overage: 20 })], [[DAY_1, 100, 100, 0, 0], [DAY_2, 21, 1, 0, 20]]],
  ['an upgrade forgives the running day only', [LATE, track(120), EARLY, track(30), limit(500), refresh], [[DAY_1, 120, 100, 0, 20], [DAY_2, 30, 30, 0, 0]]],
  ['a downgrade leaves earlier usage included', [use(50), limit(25), track(1)], [[DAY_1, 51, 50, 0, 1]]],
  ['a correction down frees credits', [grant(30), use(130), set(125), shows({ credits: 5 })], [[DAY_1, 125, 100, 25, 0]]],
  ['a correction up is usage', [set(120), track(10)], [[DAY_1, 130, 100, 0, 30]]],
  ['a correction reaches back over midnight', [LATE, track(120), EARLY, track(10), set(105)], [[DAY_1, 105, 100, 0, 5]]],
  ['a refund lowers overage first', [refunded(50, track(80))], [[DAY_1, 80, 80, 0, 0]]],
]

export function payers(start: Start) {
  test.each(MONTHS)('in a month: %s', async (_, steps, figures, lastLimit) => {
    const scene = await start(BILLED)
    await play(scene, [...steps, shows({ overage: figures[3] })])
    expect(await scene.bill()).toEqual([[JANUARY, ...figures]])
    expect(await scene.rows()).toMatchObject([{ limit: lastLimit }])
  })

  test.each(DAYS)('in a rolling day: %s', async (_, steps, lines) => {
    const scene = await start(ROLLING)
    await play(scene, steps)
    expect(await scene.bill()).toEqual(lines)
  })

  test('grace is overage, and a write says what the export will', async () => {
    const scene = await start({ ...MONTHLY, grace: 0.5 })
    await scene.grant(10)
    expect(await scene.attempt(130)).toMatchObject({ statuses: [{ overage: 20 }] })
    scene.limit(110)
    expect(await scene.attempt(1)).toMatchObject({ statuses: [{ overage: 11 }] })
    expect(await scene.bill()).toEqual([[JANUARY, 131, 110, 10, 11]])
  })

  test('an upgrade forgives nothing of a period that is over', async () => {
    const scene = await start(MONTHLY)
    await play(scene, [track(120), at('02-02'), limit(500), refresh, track(1)])
    expect(await scene.bill()).toEqual([
      [JANUARY, 120, 100, 0, 20],
      [FEBRUARY, 1, 1, 0, 0],
    ])
  })

  test('a refresh charges nothing', async () => {
    const scene = await start(MONTHLY)
    await play(scene, [refresh, shows({ used: 0 })])
    expect(await scene.bill()).toEqual([])
  })

  test('a refund after the export is a revision, and its credits come back', async () => {
    const scene = await start(MONTHLY)
    const exports: Step = () => scene.bill('02-02')
    await play(scene, [grant(30), refunded(40, track(110), exports), shows({ credits: 20 })])
    expect(await scene.bill()).toEqual([[JANUARY, 110, 100, 10, 0]])
    expect(await scene.rows()).toMatchObject([
      { revision: 0, usage: 150, included: 100, credits: 30, overage: 20 },
      { revision: 1, usage: -40, included: 0, credits: -20, overage: -20 },
    ])
  })

  test.each([ROLLING, { mode: 'sliding-log', window: 'day', limit: 100 }])(
    'a correction never lengthens a refusal: $mode',
    async (calls) => {
      const scene = await start(calls)
      await play(scene, [track(120), at('01-16T08:00'), refused])
      const before = await scene.attempt(1)
      for (const value of [120, 110]) {
        await scene.set(value)
        const after = await scene.attempt(1)
        expect(after.retryAfter).toBeLessThanOrEqual(before.retryAfter!)
      }
      await play(scene, [at('01-16T13:01'), use(100)])
    }
  )

  test('the last columns of the CSV are included and credits', async () => {
    const scene = await start(MONTHLY)
    await play(scene, [grant(30), track(145), at('02-02')])
    const rows = scene.quotas.exportUsage({ tenantId: scene.tenant().id })
    const csv = await text(formatExport(rows, 'csv'))
    expect(csv).toMatch(/^id,.*,included,credits,peak\n.*,145,15,100,[^,]+,100,30,\n$/)
  })

  describe.each([
    ['object', true],
    ['object', false],
    ['id', true],
    ['id', false],
  ])('a commit by %s, with tenants.find %s', (by, finds) => {
    const held =
      (amount: number, steps: Step[], cost = amount): Step =>
      async (scene) => {
        const reservation = await scene.hold(amount)
        await play(scene, [() => scene.wait(1000), ...steps, () => scene.wait(1000)])
        const actual = { calls: cost }
        const done =
          by === 'id' ? scene.quotas.commit(reservation.id, actual) : reservation.commit(actual)
        expect(await done).toBe(true)
      }

    // prettier-ignore
    const stories: [string, Step[], Figures, lastLimit?: number][] = [
      ['does not undo an upgrade', [held(1, [limit(1000), use(500)])], [501, 501, 0, 0], 1000],
      ['is covered by credits that have expired since', [use(100), grant(50, '01-15T13:00'), held(50, [at('01-15T14:00')])], [150, 100, 50, 0], 100],
      ['is covered through a downgrade', [held(80, [limit(25), refresh])], [80, 80, 0, 0], 25],
      ['is overage only past what was held', [held(50, [track(100)], 70)], [170, 150, 0, 20], 100],
      ['meets an upgrade only if it can find it', [held(50, [limit(1000)], 300)], finds ? [300, 300, 0, 0] : [300, 100, 0, 200], finds ? 1000 : 100],
      ['forgives nothing under a limit that has ended', [limit(500), held(10, [limit(100), track(150)])], [160, 110, 0, 50], 100],
    ]

    test.each(stories)('%s', async (_, steps, figures, lastLimit) => {
      const scene = await start(MONTHLY, { finds })
      await play(scene, steps)
      expect(await scene.bill()).toEqual([[JANUARY, ...figures]])
      expect(await scene.rows()).toMatchObject([{ limit: lastLimit }])
    })

    test('does not undo an upgrade in a rolling day', async () => {
      const scene = await start(ROLLING, { finds })
      await play(scene, [held(1, [limit(1000), use(500)])])
      expect(await scene.bill()).toEqual([[DAY_1, 501, 501, 0, 0]])
      expect(await scene.rows()).toMatchObject([{ limit: 1000 }])
    })

    test('leaves the overage of a rolling day to a later upgrade alone', async () => {
      const scene = await start(ROLLING, { finds })
      await play(scene, [limit(500), held(10, [limit(100), track(150)])])
      expect(await scene.bill()).toEqual([[DAY_1, 160, 110, 0, 50]])
    })
  })
}
