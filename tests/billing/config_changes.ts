import { expect, test } from 'vitest'
import { BILLED, FEBRUARY, JANUARY, MONTHLY, ROLLING, play } from './scene.js'
import { at, exported, grant, shows, track, use, type Site, type Start } from './scene.js'

const SLIDING = { mode: 'sliding-window', window: 'minute', limit: 1000 }
const TOKENS = { quotas: { tokens: MONTHLY } }

export function configChanges(start: Start, site: Site) {
  test('two modes side by side admit one limit each', async () => {
    const scene = await start(BILLED)
    const next = await scene.deploy({ mode: 'sliding-log', window: 'hour', limit: 100 })
    // A SQL store takes a transaction for each call.
    const amount = site.store?.client ? 25 : 1
    let admitted = 0
    for (let sent = 0; sent < 3000; sent += 2 * amount) {
      for (const app of [scene, next]) if (await app.admits(amount)) admitted += amount
    }
    expect(admitted).toBe(200)
    const bill = await scene.bill()
    expect(bill.reduce((sum, line) => sum + line[1], 0)).toBe(200)
  })

  test.each([
    ['no export', () => {}],
    ['exports in between', exported],
  ])('a month survives three minutes of another mode, with %s', async (_, between) => {
    const scene = await start({ ...MONTHLY, limit: 1000 })
    const next = await scene.deploy(SLIDING)
    await play(scene, [use(990), at('01-20T10:00')])
    await next.use(3)
    await play(scene, [between, at('01-20T10:03'), shows({ used: 990 }), track(5), between])
    await play(scene, [at('01-22'), between, track(15), shows({ overage: 10 }), between])
    expect(await scene.bill()).toEqual([[JANUARY, 1013, 1003, 0, 10]])
  })

  test('a rollback after days were exported bills each unit once', async () => {
    const scene = await start(MONTHLY)
    const next = await scene.deploy(ROLLING)
    await play(scene, [use(90), at('01-20T10:00'), () => next.use(3), at('01-21T10:00')])
    await play(scene, [exported, () => next.use(4), at('01-23'), exported])
    await play(scene, [shows({ used: 90 }), track(15), exported, at('02-02'), use(1)])
    expect(await scene.bill()).toEqual([
      ['01-01 01-20T10:00', 90, 90, 0, 0],
      ['01-20T10:00 01-21', 3, 3, 0, 0],
      ['01-21 01-22', 4, 4, 0, 0],
      ['01-22 02-01', 15, 10, 0, 5],
      [FEBRUARY, 1, 1, 0, 0],
    ])
  })

  test.each([ROLLING, { ...MONTHLY, window: 'day' }])(
    'a month that becomes days bills no earlier usage: $mode',
    async (daily) => {
      const scene = await start({ ...MONTHLY, limit: 1000 })
      const next = await scene.deploy(daily)
      await play(scene, [at('01-01T06:00'), use(500), at('01-01T12:00'), () => next.track(10)])
      const bill = await next.bill()
      expect(bill.reduce((sum, line) => sum + line[1], 0)).toBe(510)
      expect(bill.reduce((sum, line) => sum + line[4], 0)).toBeLessThanOrEqual(10)
    }
  )

  test.each([
    ['no export', () => {}],
    ['exports in between', exported],
  ])('days are followed by the rest of the month, with %s', async (_, between) => {
    const scene = await start(ROLLING)
    const next = await scene.deploy(BILLED)
    await play(scene, [at('01-01T06:00'), use(1), at('01-19T06:00'), between, use(2)])
    await play(scene, [at('01-20T06:00'), between, () => next.use(30), at('01-25'), between])
    await next.use(40)
    expect(await next.bill()).toEqual([
      ['01-01 01-02', 1, 1, 0, 0],
      ['01-19 01-20', 2, 2, 0, 0],
      ['01-20 02-01', 70, 70, 0, 0],
    ])
    expect(await next.rows()).toMatchObject([{ revision: 0 }, { revision: 0 }, { revision: 0 }])
  })

  test('credits and holds carry over to another mode', async () => {
    const scene = await start(ROLLING)
    const next = await scene.deploy(BILLED)
    await play(scene, [grant(30)])
    const reservation = await scene.hold(20)
    expect(await next.status()).toMatchObject({ credits: 30, held: 20 })
    expect(await next.quotas.commit(reservation.id)).toBe(true)
    expect(await next.status()).toMatchObject({ credits: 30, held: 0 })
    expect(await next.bill()).toMatchObject([[expect.any(String), 20, 20, 0, 0]])
  })

  test('ids that name a removed quota settle the rest', async () => {
    const scene = await start(MONTHLY, TOKENS)
    const next = await scene.deploy(null, TOKENS)
    const [tenant, charges] = [scene.tenant(), { calls: 1, tokens: 10 }]
    const committed = await scene.quotas.reserve(tenant, charges)
    const released = await scene.quotas.reserve(tenant, charges)
    const decision = await scene.quotas.attempt(tenant, charges)

    expect(await next.quotas.commit(committed.id, { calls: 1, tokens: 25 })).toBe(true)
    expect(await next.quotas.release(released.id)).toBe(true)
    expect(await next.quotas.refund(decision.id)).toBe(true)
    const { statuses } = await next.quotas.snapshot(tenant)
    expect(statuses).toMatchObject([{ quota: 'tokens', used: 25, held: 0 }])
    scene.at('02-02')
    expect(await next.rows({ quota: 'tokens' })).toMatchObject([{ usage: 25, included: 25 }])
  })

  test('a limit for a removed quota is logged once, and stops nothing', async () => {
    const scene = await start(MONTHLY)
    const tenant = { ...scene.tenant(), limits: { gone: 5, calls: 200 } }
    await scene.use(150, tenant)
    await scene.use(1, tenant)
    expect(await scene.status(tenant)).toMatchObject({ limit: 200, used: 151 })
    expect(scene.logs.filter(({ message }) => message.includes('gone'))).toHaveLength(1)
  })
}
