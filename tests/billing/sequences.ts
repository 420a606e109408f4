import { expect, test } from 'vitest'
import { DAY, HOUR } from '../../src/core/windows/duration.js'
import { BILLED, ROLLING, billOf, type Scene, type Start } from './scene.js'

const SEEDS = Array.from({ length: Number(process.env.BILLING_SEEDS ?? 2) }, (_, seed) => seed + 1)

function randomOf(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1)
  return (below: number) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) | 0
    return Math.floor(((state >>> 0) / 2 ** 32) * below)
  }
}

type Mix = { name: string; calls: object; stride: number; moves: string }

const WRITES = 'track track track use refund limit refresh grant hold commit export'
const MIXES: Mix[] = [
  { name: 'one month', calls: BILLED, stride: HOUR, moves: `${WRITES} set reset` },
  { name: 'one month, closed', calls: BILLED, stride: HOUR, moves: `${WRITES} set reset close` },
  { name: 'one day', calls: ROLLING, stride: 600_000, moves: `${WRITES} set reset close` },
  { name: 'days', calls: ROLLING, stride: 6 * HOUR, moves: `${WRITES} set reset close` },
  { name: 'periods', calls: BILLED, stride: 4 * DAY, moves: `${WRITES} period stale close` },
  { name: 'deploys', calls: BILLED, stride: 2 * DAY, moves: `${WRITES} other other close` },
]

/** Takes random steps, and returns what the bill has to add up to. */
async function wander(scene: Scene, { stride, moves }: Mix, seed: number, story: string[]) {
  const random = randomOf(seed)
  const names = moves.split(' ')
  const other = names.includes('other') ? await scene.deploy(ROLLING) : scene
  const decisions: { id: string; amount: number; at: number }[] = []
  const holds: string[] = []
  let [usage, granted, stale] = [0, 0, scene.tenant()]
  let isExact = true

  const steps: Record<string, (amount: number) => unknown> = {
    track: (amount) => scene.track(amount).then(() => (usage += amount)),
    stale: (amount) => scene.track(amount, stale).then(() => (usage += amount)),
    other: (amount) => other.track(amount).then(() => (usage += amount)),
    async use(amount) {
      const { id, allowed } = await scene.attempt(amount)
      if (!allowed) return
      usage += amount
      decisions.push({ id, amount, at: scene.now() })
    },
    async refund() {
      const decision = decisions.pop()
      if (decision && (await scene.quotas.refund(decision.id))) usage -= decision.amount
    },
    hold: (amount) => scene.hold(amount).then(({ id }) => holds.push(id), Boolean),
    async commit(amount) {
      const id = holds.pop()
      if (id && (await scene.quotas.commit(id, { calls: amount }))) usage += amount
    },
    async set(amount) {
      const { used } = await scene.status()
      await scene.set(3 * amount)
      usage += 3 * amount - used
      // A later refund may find its units taken off already.
      if (3 * amount < used && decisions.length > 0) isExact = false
    },
    limit: (amount) => scene.limit(4 * amount),
    grant: (amount) => scene.grant(amount).then(() => (granted += amount)),
    period(amount) {
      stale = scene.tenant()
      const anchor = new Date(scene.now() - (amount % 20) * DAY)
      scene.period(amount > 50 ? null : { anchor, every: 'month' })
    },
    export: async () => billOf(await scene.rows()),
    refresh: scene.refresh,
    reset: scene.reset,
    close: scene.close,
  }

  for (let count = 0; count < 30; count++) {
    scene.wait(random(3) * (stride / 2))
    const [name, amount] = [names[random(names.length)], 1 + random(60)]
    story.push(`${new Date(scene.now()).toISOString().slice(5, 16)} ${name} ${amount}`)
    await steps[name](amount)
  }
  await steps.track(1)
  return { usage: isExact ? usage : undefined, granted }
}

export function sequences(start: Start) {
  for (const mix of MIXES) {
    test.each(SEEDS)(`${mix.name}: the bill adds up, seed %i`, async (seed) => {
      const scene = await start(mix.calls, { finds: seed % 2 === 0 })
      const story: string[] = []
      try {
        const { usage, granted } = await wander(scene, mix, seed, story)
        const status = await scene.status()
        const bill = await scene.bill('2032-01-01')
        story.push(JSON.stringify(bill))
        const sum = (index: 1 | 3 | 4) => bill.reduce((total, line) => total + line[index], 0)
        if (usage !== undefined) expect(sum(1), 'usage').toBe(usage)
        expect(sum(3), 'credits').toBe(granted - status.credits)
        if (mix.name.startsWith('one')) expect(sum(4), 'overage').toBe(status.overage)
      } catch (error) {
        ;(error as Error).message += `\nafter\n${story.join('\n')}`
        throw error
      }
    })
  }
}
