import { expect, test } from 'vitest'
import { HOUR, MINUTE } from '../../src/core/windows/duration.js'
import { ROLLING, type Start } from './scene.js'

export function steadyUsage(start: Start) {
  test.each([
    ['120 a day on a limit of 100', 100, 5, HOUR, 96, [20, 20, 20, 20]],
    ['exactly the limit', 240, 10, HOUR, 96, [0, 0, 0, 0]],
    ['a daily job that drifts', 100, 100, 24 * HOUR + 10 * MINUTE, 4, [0, 0, 0, 0]],
  ])('a rolling day bills %s', async (_, limit, amount, every, count, overage) => {
    const scene = await start({ ...ROLLING, limit })
    scene.at('01-16')
    for (let turn = 0; turn < count; turn++, scene.wait(every)) await scene.track(amount)
    expect((await scene.bill()).map((line) => line[4])).toEqual(overage)
  })
}
