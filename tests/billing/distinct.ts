import { expect, test } from 'vitest'
import { BILLED, FEBRUARY, JANUARY, between, canBeCutOff, date } from './scene.js'
import type { Site, Start } from './scene.js'

const USERS = { ...BILLED, limit: 2, distinct: 'user' }

const as = (user: unknown) => ({ subjects: { user: user as string } })

export function distinct(start: Start, site: Site) {
  async function startUsers() {
    const scene = await start(USERS)
    const visit = (user: unknown, app: Pick<typeof scene, 'quotas'> = scene) =>
      app.quotas.attempt(scene.tenant(), { calls: 1 }, as(user))
    const used = async () => (await scene.status()).used
    return { ...scene, visit, used }
  }

  test('a subject counts once in a period, and is admitted at the limit', async () => {
    const { visit, ...scene } = await startUsers()
    const allowed = []
    for (const user of [1, '1', 'b', 'c', 'b', 1]) allowed.push((await visit(user)).allowed)
    expect(allowed).toEqual([true, true, true, false, true, true])
    await expect(visit(undefined)).rejects.toMatchObject({ code: 'E_MISSING_SUBJECT' })

    scene.at('02-03')
    await visit('b')
    for (const user of ['b', 'c', 'c'])
      await scene.quotas.track(scene.tenant(), 'calls', 1, { ...as(user), at: date('01-20') })
    await visit('b')
    expect(await scene.bill()).toEqual([
      [JANUARY, 3, 2, 0, 1],
      [FEBRUARY, 1, 1, 0, 0],
    ])
  })

  test('a subject is counted until all of its calls are refunded', async () => {
    const { visit, used, quotas } = await startUsers()
    const [first, second] = [await visit('a'), await visit('a')]
    await quotas.refund(first)
    expect(await used()).toBe(1)
    await quotas.refund(second)
    expect(await used()).toBe(0)
    await visit('a')
    expect(await used()).toBe(1)
  })

  test('a hold is for a new subject only', async () => {
    const { visit, quotas, tenant, status } = await startUsers()
    await visit('a')
    const hold = (user: string) => quotas.reserve(tenant(), { calls: 1 }, as(user))
    const holds = [await hold('b'), await hold('a')]
    expect(await status()).toMatchObject({ used: 1, held: 1 })
    expect((await visit('c')).allowed).toBe(false)
    for (const { id } of holds) await quotas.commit(id)
    expect(await status()).toMatchObject({ used: 2, held: 0 })
  })

  test('a period that is replaced keeps its subjects, and a reset does not', async () => {
    const { visit, used, ...scene } = await startUsers()
    await visit('a')
    scene.period(between('01-10', '02-10'))
    await visit('a')
    expect(await used()).toBe(1)
    await scene.reset()
    await visit('a')
    expect(await used()).toBe(1)
  })

  test.runIf(canBeCutOff(site))(
    'an outage locks no subject out, and counts each once',
    async () => {
      const { visit, ...scene } = await startUsers()
      await Promise.all([visit('a'), visit('b')])
      const away = await scene.cutOff()
      for (const user of ['a', 'c', 'c', 'b']) expect((await visit(user, away)).allowed).toBe(true)
      await away.heal()
      expect(await scene.bill()).toEqual([[JANUARY, 3, 3, 0, 0]])
    }
  )
}
