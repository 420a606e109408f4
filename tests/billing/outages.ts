import { expect, test } from 'vitest'
import { BILLED, FEBRUARY, JANUARY, MONTHLY, ROLLING, play } from './scene.js'
import { at, close, exported, grant, limit, shows, track, use, type Start } from './scene.js'

export function outages(start: Start) {
  test('credits pay for an outage that spans the end of the period', async () => {
    const scene = await start(BILLED)
    await play(scene, [grant(5000), use(100), at('01-31T23:00')])
    const away = await scene.cutOff()
    await away.use(900)
    scene.at('02-01T01:00')
    await away.heal()
    expect(await scene.credits()).toBe(4100)
    expect(await scene.bill()).toEqual([[JANUARY, 1000, 100, 900, 0]])
  })

  test.each([
    ['a month', MONTHLY, JANUARY],
    ['a rolling day', ROLLING, '01-15 01-16'],
  ])('what consume let through past the cap is included: %s', async (_, calls, span) => {
    const scene = await start(calls)
    const away = await scene.cutOff()
    await scene.use(100)
    await away.use(50)
    await away.heal()
    await play(scene, [shows({ used: 150, overage: 0 })])
    expect(await scene.bill()).toEqual([[span, 150, 150, 0, 0]])
  })

  test('a process that knew the cap was reached lets nothing past it', async () => {
    const scene = await start(MONTHLY)
    await scene.use(100)
    const away = await scene.cutOff()
    expect([await away.admits(1), await away.admits(1e12)]).toEqual([false, false])
    await away.heal()
    expect(await scene.bill()).toEqual([[JANUARY, 100, 100, 0, 0]])
  })

  test('grace and credits are billed as ever, and so is what was tracked', async () => {
    const scene = await start({ ...MONTHLY, grace: 0.2 })
    await scene.grant(10)
    const away = await scene.cutOff()
    await scene.use(100)
    await away.use(50)
    await away.track(7)
    await away.heal()
    expect(await scene.bill()).toEqual([[JANUARY, 157, 120, 10, 27]])
  })

  test('late usage meets the limit and the unspent credits of its own time', async () => {
    const scene = await start(MONTHLY)
    await play(scene, [grant(30, '02-01'), grant(20), use(100), at('01-31T23:00')])
    const away = await scene.cutOff()
    await away.track(100)
    await play(scene, [at('02-01T01:00'), limit(200), track(215), grant(1000), exported])
    await away.heal()
    expect(await scene.credits()).toBe(1000)
    expect(await scene.bill()).toEqual([
      [JANUARY, 200, 100, 35, 65],
      [FEBRUARY, 215, 200, 15, 0],
    ])
  })

  test('usage from before a final invoice is a revision of it', async () => {
    const scene = await start(MONTHLY)
    await scene.use(90)
    const away = await scene.cutOff()
    await away.track(20)
    await play(scene, [at('01-20'), close, at('01-21')])
    await away.heal()
    expect(await scene.bill()).toEqual([['01-01 01-20', 110, 100, 0, 10]])
  })

  test('a hold that was let through past the cap is included', async () => {
    const scene = await start(MONTHLY)
    const away = await scene.cutOff()
    await scene.use(100)
    const reservation = await away.hold(50)
    await away.heal()
    await scene.quotas.commit(reservation.id)
    expect(await scene.bill()).toEqual([[JANUARY, 150, 150, 0, 0]])
  })
}
