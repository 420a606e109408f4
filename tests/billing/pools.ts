import { describe, expect, test } from 'vitest'
import { BILLED, JANUARY, billOf, canBeCutOff, type Site, type Start } from './scene.js'

const PRICES: Record<string, number> = { small: 3, large: 30, half: 0.5 }

const byModel = { dimensions: ['model'], draws: { from: 'pool', per: 1000, cost: priceOf } }
const each = (cost: number, per?: number) => ({ draws: { from: 'pool', cost, per } })
const model = (name: string) => ({ dimensions: { model: name } })

function priceOf({ dimensions }: any) {
  return PRICES[dimensions.model]
}

export function pools(start: Start, site: Site) {
  /** `calls` has no allowance unless it is given one. `images` cost 40 each. */
  async function startPool(calls: object, pool: object = {}) {
    const quotas = { pool: { ...BILLED, ...pool }, images: { mode: BILLED.mode, ...each(40) } }
    const scene = await start({ mode: BILLED.mode, ...calls }, { quotas })
    const tenant = scene.tenant()
    return {
      ...scene,
      tenant,
      pool: async () =>
        (await scene.quotas.snapshot(tenant)).statuses.find(({ quota }) => quota === 'pool')!,
      async bills() {
        scene.at('06-01')
        return [
          billOf(await scene.rows({ quota: 'calls' })),
          billOf(await scene.rows({ quota: 'pool' })),
        ].flat()
      },
    }
  }

  test('the allowance pays, then its own grants, then the pool', async () => {
    const scene = await startPool({ limit: 10, ...each(5) })
    await scene.grant(4)
    await scene.use(8)
    expect(await scene.pool()).toMatchObject({ used: 0 })
    expect((await scene.attempt(9)).statuses).toMatchObject([
      { quota: 'calls', used: 17, remaining: 0, overage: 0 },
      { quota: 'pool', used: 15, remaining: 85 },
    ])
    expect(await scene.bills()).toEqual([
      [JANUARY, 17, 10, 7, 0],
      [JANUARY, 15, 15, 0, 0],
    ])
  })

  test('a pool that cannot pay refuses the whole call', async () => {
    const { quotas, tenant, ...scene } = await startPool({ limit: 10, ...each(5) })
    const decision = await quotas.attempt(tenant, { calls: 15, images: 2 })
    expect(decision).toMatchObject({ allowed: false, violated: ['pool'] })
    expect((await quotas.snapshot(tenant)).usage).toEqual({ calls: 0, images: 0, pool: 0 })
    await expect(scene.use(31)).rejects.toMatchObject({ quota: 'pool', attempted: 105 })

    expect(await quotas.attempt(tenant, { calls: 12, images: 2, pool: 10 })).toMatchObject({
      allowed: true,
    })
    expect(await scene.pool()).toMatchObject({ used: 100 })
    expect(await scene.admits(1)).toBe(false)
  })

  test('an own allowance needs no pool, and its return is the time to retry', async () => {
    const scene = await startPool(
      { mode: 'fixed-window', window: 'day', limit: 10, ...each(5) },
      { limit: 0 }
    )
    await scene.use(10)
    expect(await scene.attempt(1)).toMatchObject({ violated: ['pool'], retryAfter: 12 * 3600 })
  })

  test("only the period's total is rounded up", async () => {
    const { quotas, tenant, ...scene } = await startPool(byModel, { limit: 3 })
    const call = () => quotas.attempt(tenant, { calls: 1 }, model('small'))
    const decisions = await Promise.all(Array.from({ length: 1001 }, call))
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(1000)
    expect(await scene.pool()).toMatchObject({ used: 3 })

    const admitted = decisions.filter(({ allowed }) => allowed)
    await Promise.all(admitted.slice(0, 334).map(({ id }) => quotas.refund(id)))
    expect(await scene.pool()).toMatchObject({ used: 2 })
  })

  test("grace and overage are the pool's alone", async () => {
    const scene = await startPool({ limit: { limit: 10, grace: 1 }, ...each(10) }, { grace: 0.2 })
    await scene.quotas.grant(scene.tenant, 'pool', 30, { id: 'pack' })
    await scene.use(25)
    expect(await scene.admits(1)).toBe(false)
    await scene.track(5)
    expect(await scene.bills()).toEqual([
      [JANUARY, 30, 10, 20, 0],
      [JANUARY, 200, 100, 30, 70],
    ])
  })

  test('a refund returns the price that was paid, to the grant that paid it', async () => {
    let cost = 40
    const { quotas, tenant, ...scene } = await startPool(
      { draws: { from: 'pool', cost: () => cost } },
      { limit: 0 }
    )
    await quotas.grant(tenant, 'pool', 100, { id: 'pack' })
    const { id } = await scene.attempt(2)
    cost = 5
    await scene.use(1)
    expect(await quotas.refund(id)).toBe(true)
    expect(await quotas.refund(id)).toBe(false)
    expect(await scene.pool()).toMatchObject({ used: 5, credits: 95 })
  })

  test("a refund from an earlier period of the pool leaves the later one's draws", async () => {
    const scene = await startPool(
      { limit: 10, ...each(5) },
      { mode: 'fixed-window', window: 'day' }
    )
    const { id } = await scene.attempt(10)
    scene.at('01-16T12:00')
    await scene.use(4)
    await scene.quotas.refund(id)
    await scene.use(10)
    expect(await scene.bills()).toEqual([
      [JANUARY, 14, 10, 4, 0],
      ['01-16 01-17', 20, 20, 0, 0],
    ])
  })

  test('a replay has the same statuses, and draws nothing', async () => {
    const { quotas, tenant, ...scene } = await startPool(each(5))
    const call = () => quotas.attempt(tenant, { calls: 2, images: 1 }, { idempotencyKey: 'job' })
    const [first, second] = [await call(), await call()]
    expect(second).toMatchObject({ replayed: true, statuses: first.statuses })
    expect(await scene.pool()).toMatchObject({ used: 50 })
    await quotas.refund(second.id)
    expect(await scene.pool()).toMatchObject({ used: 0 })
  })

  test('a correction moves the pool with it', async () => {
    const { quotas, tenant, ...scene } = await startPool({ limit: 1000, ...byModel })
    await quotas.setUsage(tenant, 'calls', 3000, model('large'))
    expect(await scene.pool()).toMatchObject({ used: 60 })
    await scene.set(2000)
    expect(await scene.pool()).toMatchObject({ used: 30 })
    await expect(scene.set(2001)).rejects.toMatchObject({ code: 'E_INVALID_PRICE' })
  })

  describe('a hold', () => {
    test('takes only what the allowance lacks from the pool', async () => {
      const scene = await startPool({ limit: 10, ...each(5) })
      const [first, second, third] = [
        await scene.hold(6),
        await scene.hold(14),
        await scene.hold(4),
      ]
      expect([await scene.status(), await scene.pool()]).toMatchObject([{ held: 10 }, { held: 70 }])
      expect(await scene.admits(7)).toBe(false)
      await scene.use(6)
      expect(await third.extend('2 days')).toBe(true)
      await third.release()
      await scene.quotas.commit(second.id, { calls: 12 })
      await first.commit()
      expect(await scene.status()).toMatchObject({ used: 24, held: 0 })
      expect(await scene.pool()).toMatchObject({ used: 70, held: 0, overage: 0 })
    })

    test('counts in a process that has made none', async () => {
      const scene = await startPool(each(5))
      const other = await scene.deploy(
        { mode: BILLED.mode, ...each(5) },
        { quotas: { pool: BILLED } }
      )
      for (const amount of [8, 9]) await scene.hold(amount)
      expect([await other.admits(4), await other.admits(3)]).toEqual([false, true])
    })

    test('lapses in the pool too', async () => {
      const scene = await startPool(each(5))
      await scene.hold(20)
      expect(await scene.admits(1)).toBe(false)
      scene.at('01-17')
      expect(await scene.admits(20)).toBe(true)
    })

    test('that credits covered is no overage once they have expired', async () => {
      const { quotas, tenant, ...scene } = await startPool(each(5), { limit: 0 })
      await quotas.grant(tenant, 'pool', 50, { id: 'pack', expiresAt: '2031-01-15T13:00Z' })
      const reservation = await scene.hold(10)
      scene.at('01-15T14:00')
      await reservation.commit({ calls: 12 })
      expect(await scene.pool()).toMatchObject({ used: 60, overage: 10 })
    })

    test("is priced again by the commit's dimensions", async () => {
      const { quotas, tenant, ...scene } = await startPool(byModel)
      const reserve = () => quotas.reserve(tenant, { calls: 2000 }, model('large'))
      const [first, second] = [
        await reserve(),
        await quotas.reserve(tenant, { calls: 1000 }, model('large')),
      ]
      await expect(first.commit({}, model('other'))).rejects.toMatchObject({
        code: 'E_INVALID_PRICE',
      })
      await first.commit({}, model('small'))
      await quotas.commit(second.id)
      expect(await scene.pool()).toMatchObject({ used: 36, held: 0 })
    })

    test('is waited for', async () => {
      const { quotas, tenant, ...scene } = await startPool(each(5), { blockFor: '1 hour' })
      const reservation = await scene.hold(20)
      const waiting = [1, 2].map(() => quotas.consume(tenant, 'images', 1, { wait: '20 seconds' }))
      await scene.pool()
      await reservation.release()
      expect(await Promise.all(waiting)).toEqual([1, 2])
    })
  })

  test.for([
    [1000, 'half', /must return a whole number .* returned 0.5 for { model: 'half' }/],
    [1000, 'unknown', /returned undefined/],
    [2 ** 52, 'small', /times a cost of 3 is past/],
  ] as const)(
    '%s units of %s are an error that charges nothing',
    async ([amount, name, message]) => {
      const { quotas, tenant } = await startPool(byModel)
      await expect(quotas.track(tenant, 'calls', amount, model(name))).rejects.toThrow(message)
      expect((await quotas.snapshot(tenant)).usage).toEqual({ calls: 0, images: 0, pool: 0 })
    }
  )

  test.runIf(canBeCutOff(site))(
    'a charge from an outage is refunded at its own price',
    async () => {
      const { quotas, tenant, ...scene } = await startPool(byModel)
      const away = await scene.cutOff()
      const decision = await away.quotas.attempt(tenant, { calls: 1000 }, model('small'))
      expect(decision).toMatchObject({ allowed: true, degraded: true })
      await away.heal()
      await quotas.attempt(tenant, { calls: 1000 }, model('large'))
      await away.quotas.refund(decision.id)
      expect(await scene.pool()).toMatchObject({ used: 30 })
    }
  )

  test.runIf(canBeCutOff(site))(
    'an outage counts on in the pool, and charges it later',
    async () => {
      const scene = await startPool({ limit: 10, ...each(5, 2) })
      const away = await scene.cutOff()
      let admitted = 0
      while (admitted < 100 && (await away.admits(1))) admitted++
      expect(admitted).toBe(50)
      expect(await away.attempt(1)).toMatchObject({ degraded: true, violated: ['pool'] })
      await scene.quotas.consume(scene.tenant, 'images')
      await away.heal()
      expect(await scene.bills()).toEqual([
        [JANUARY, 50, 10, 40, 0],
        [JANUARY, 140, 140, 0, 0],
      ])
    }
  )
}
