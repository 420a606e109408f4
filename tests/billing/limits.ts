import { expect, test } from 'vitest'
import { QuotaThresholdReached } from '../../src/core/events.js'
import { MONTHLY, ROLLING, limit, play, refused, reset, use, type Start } from './scene.js'

export function limits(start: Start) {
  test('the grace of a plan stays under a limit from getLimits', async () => {
    const scene = await start(MONTHLY, { limits: { calls: { limit: 100, grace: 0.1 } } })
    await play(scene, [limit(200), use(201), use(19), refused])
  })

  test.each([MONTHLY, ROLLING])('an upgrade lifts a block: $mode', async (calls) => {
    const scene = await start({ ...calls, blockFor: '1 day' })
    await play(scene, [use(100), refused, limit(500), use(400), refused])
  })

  test.each([MONTHLY, ROLLING])(
    'a threshold fires again after an upgrade or a reset: $mode',
    async (calls) => {
      const scene = await start({ ...calls, thresholds: [0.8] })
      await play(scene, [use(90), use(1), limit(10_000), use(9), use(9890), use(1)])
      await play(scene, [reset, use(1), use(8000), use(1)])
      expect(scene.events.filter((event) => event instanceof QuotaThresholdReached)).toMatchObject([
        { used: 90, limit: 100 },
        { used: 9990, limit: 10_000 },
        { used: 8001, limit: 10_000 },
      ])
    }
  )

  test('grace raises the rate of a token bucket', async () => {
    const bucket = { mode: 'token-bucket', window: 'second', limit: { rate: 20 }, grace: 0.2 }
    const scene = await start(bucket)
    for (let second = 0; second < 30; second++) {
      await scene.use(22)
      scene.wait(1000)
    }
    expect(await scene.admits(25)).toBe(false)
  })

  test('a sliding window that was idle for its whole length is empty', async () => {
    const scene = await start({ mode: 'sliding-window', window: '10 seconds', limit: 1 })
    for (let call = 0; call < 8; call++) {
      await play(scene, [use(1), refused])
      scene.wait(15_000)
    }
  })
}
