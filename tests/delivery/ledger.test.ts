import { expect, onTestFinished, test } from 'vitest'
import { startLibsql } from '../helpers/libsql.js'
import { eventually } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { start } from '../ledger/scenes.js'
import { EVER, START, countRows, withKnex } from '../ledger/setup.js'
import { DAY, FEB, HOUR, JAN, MINUTE, recorder, world } from './scene.js'

onStores(['postgres', 'mysql', 'sqlite'], (backend) => {
  async function scene(options = {}, more = {}) {
    const shared = await world(backend.server.config)
    const own = recorder(options)
    return { ...shared, ...(await shared.boot({ own }, more)), own, team: shared.tenant() }
  }
  const rowCount = () => countRows(backend.server.config, 'quota_deliveries')

  test('three processes send each change once, with its whole name', async () => {
    const { quotas, tenant, boot, own } = await scene()
    const others = [await boot({ own }), await boot({ own })]
    const ids = ["o'Neil ?é", 'x'.repeat(150), ...Array.from({ length: 300 }, (_, n) => `t${n}`)]
    await Promise.all(ids.map((id) => quotas.track(tenant({ id }), 'tokens', 130)))
    await Promise.all([quotas, ...others.map((app) => app.quotas)].map((one) => one.deliver()))
    expect(own.changes.map(({ tenantId }) => tenantId).sort()).toEqual(ids.sort())
    expect(own.changes[0]).toMatchObject({
      ...{ quota: 'tokens', customer: null, usage: 130, included: 100, credits: 0, overage: 30 },
      ...{ periodStart: new Date(JAN), periodEnd: new Date(FEB), timestamp: new Date(START) },
    })
  })

  test('a long outage keeps the id and adds no rows, and no secret is kept', async () => {
    const { quotas, team, boot, own, after } = await scene()
    const seen = new Set<string>()
    const send = ([{ id }]: any) => {
      seen.add(id)
      throw new Error('POST /usage?key=hunter2 failed')
    }
    const cutOff = await boot({ own: { send } })
    for (let day = 0; day < 4; day++) {
      await quotas.track(team, 'tokens', 10)
      await cutOff.after(DAY)
    }
    const rows = await withKnex(backend.server.config, (db) => db('quota_deliveries'))
    expect(rows).toHaveLength(1)
    expect(JSON.stringify([rows, cutOff.logs])).not.toContain('hunter2')
    await after(60 * DAY)
    expect(own.changes).toMatchObject([{ id: [...seen].join(), usage: 10 }, { usage: 30 }])
  })

  test('a process that stalls past its claim cannot undo what another has recorded', async () => {
    const { quotas, team, boot, own, after } = await scene()
    let resume: ((failures: object[]) => void) | undefined
    const stalled = await boot({ own: { send: () => new Promise((done) => (resume = done)) } })
    await quotas.track(team, 'tokens', 10)
    const run = stalled.quotas.deliver()
    await eventually(() => !!resume)
    expect(await after(MINUTE)).toMatchObject({ sent: 0 })
    expect(await after(3 * MINUTE)).toMatchObject({ sent: 1 })
    resume!([{ id: own.changes[0].id, outcome: 'retry' }])
    await run
    expect(await after(HOUR)).toMatchObject({ sent: 0 })
  })

  test('a new destination gets only the running periods, even beside an old config', async () => {
    const { quotas, team, boot, own, after, clock } = await scene()
    const { id } = await quotas.attempt(team, { tokens: 7 })
    clock.time = FEB
    await quotas.track(team, 'tokens', 20)
    await after(0)

    const added = recorder()
    const deployed = await boot({ own, added })
    await deployed.after(MINUTE)
    await quotas.refund(id!)
    await quotas.track(team, 'tokens', 300)
    await after(MINUTE)
    await deployed.after(MINUTE)
    expect(added.changes.map(({ usage }) => usage)).toEqual([20, 300])
    expect(own.changes.map(({ usage }) => usage)).toEqual([7, 20, -7, 300])
  })

  test('a renamed destination gets nothing, until the old name is back or deleted', async () => {
    const { quotas, team, boot, own, after } = await scene()
    const other = recorder()
    await quotas.track(team, 'tokens', 130)
    await (await boot({ own, other })).after(MINUTE)

    const renamed = await boot({ newName: own, other })
    await quotas.track(team, 'tokens', 5)
    const cause = /newName.*"own".*quota_destinations/
    await expect(renamed.after(MINUTE)).rejects.toThrow(cause)
    await expect(renamed.deliveries.counts()).rejects.toThrow(cause)
    expect([own.sum('usage'), other.sum('usage')]).toEqual([130, 135])
    await after(MINUTE)
    expect(own.sum('usage')).toBe(135)

    await withKnex(backend.server.config, (db) =>
      db('quota_destinations').where({ destination: 'own' }).delete()
    )
    await renamed.after(MINUTE)
    expect(own.changes.map(({ usage }) => usage)).toEqual([130, 5, 135])
  })

  test('closePeriod, a replaced period and a change of mode agree with the export', async () => {
    const { quotas, team, boot, own, after, rows } = await scene()
    const period = (from: number, to: number) => ({ start: new Date(from), end: new Date(to) })
    team.period = period(JAN + 7 * DAY, FEB + 7 * DAY)
    const { id } = await quotas.attempt(team, { tokens: 20 })
    await quotas.track(team, 'tokens', 110)
    await after(DAY)
    team.period = period(JAN, FEB)
    await quotas.track(team, 'tokens', 3)
    await after(DAY)
    await quotas.track(team, 'tokens', 4)
    await quotas.closePeriod(team)
    await after(MINUTE)
    await quotas.track(team, 'tokens', 5)
    await after(DAY)
    await quotas.refund(id!)
    await quotas.refresh({ ...team, limits: { tokens: 115 } })
    await after(DAY)
    const daily = await boot({ own }, { quotas: { tokens: { mode: 'rolling-day', limit: 100 } } })
    await daily.quotas.track(team, 'tokens', 150)
    await daily.after(DAY)
    await daily.quotas.setUsage(team, 'tokens', 0)
    await daily.quotas.track(team, 'tokens', 101)
    await after(40 * DAY)

    const byPeriod = (list: { periodStart: Date; usage: number; overage: number }[]) => {
      const sums: Record<string, number[]> = {}
      for (const { periodStart, usage, overage } of list) {
        const key = new Date(Math.max(+periodStart, START)).toISOString()
        sums[key] = [(sums[key]?.[0] ?? 0) + usage, (sums[key]?.[1] ?? 0) + overage]
      }
      return Object.entries(sums)
        .filter(([, [usage]]) => usage !== 0)
        .sort()
    }
    expect(byPeriod(own.changes)).toHaveLength(3)
    expect(byPeriod(own.changes)).toEqual(byPeriod(await rows(team)))
    expect(await after(DAY)).toMatchObject({ sent: 0 })
  })

  test('keepFor deletes nothing that is still to be sent, and sent rows go', async () => {
    const { quotas, team, own, after, clock, rows, ledger } = await scene(
      {},
      {
        ledger: { keepFor: '1 day' },
      }
    )
    const prune = async () => {
      clock.time += 90 * DAY
      ledger.flushSoon()
      await eventually(() => !ledger.isFlushing)
      return countRows(backend.server.config, 'quota_totals')
    }
    await after(0)
    await quotas.track(team, 'tokens', 130)
    clock.time = FEB
    await rows(team)
    expect(await prune()).toBe(1)
    await after(0)
    expect(await prune()).toBe(0)
    await after(0)
    expect(own.changes).toMatchObject([{ overage: 30, timestamp: new Date(START) }])
    expect(await rowCount()).toBe(0)
  })

  test('a tenant cannot be forgotten until its usage is sent or dismissed', async () => {
    const send = ([{ id }]: any) => [{ id, outcome: 'refused', reason: 'Closed' }]
    const { quotas, team, deliveries, after, setAside } = await scene({ send })
    await after(0)
    await quotas.track(team, 'tokens', 101)
    await quotas.closePeriod(team)
    await expect(quotas.forget(team)).rejects.toThrow('not delivered')
    await after(0)
    await expect(quotas.forget(team)).rejects.toThrow('not delivered')
    await deliveries.resolve('dismiss', [(await setAside())[0].id], 'ann')
    expect(await after(HOUR)).toEqual({ sent: 0, retrying: 0, setAside: 0 })
    await quotas.forget(team)
    expect(await rowCount()).toBe(0)
  })

  test('the background tick delivers', async () => {
    const { quotas, team, own } = await scene({}, { ledger: { deliverEvery: 20 } })
    await quotas.track(team, 'tokens', 5)
    await eventually(() => own.sum('usage') === 5)
  })

  test("a fake has an empty ledger of its own, and leaves the app's alone", async () => {
    const { quotas, team, own, after, recorded, components } = await scene()
    const tables = () =>
      withKnex(backend.server.config, async (db) =>
        backend.name === 'mysql' ? (await db.raw('show tables'))[0] : []
      )
    const before = await tables()
    await quotas.track(team, 'tokens', 1)
    await components.ledger!.flush()
    const parcels = await countRows(backend.server.config, 'quota_parcels')

    const fake = quotas.fake()
    fake.setTime('2030-06-10')
    await quotas.grant(team, 'tokens', 10, { id: 'gift' })
    await quotas.track(team, 'tokens', 130)
    expect(await quotas.history(team, 'tokens', EVER)).toMatchObject([{ amount: 130 }])
    await components.deliveries!.deliver()
    expect(own.sum('usage')).toBe(1)
    await quotas.deliver()
    fake.advance('30 days')
    const billed = { usage: 130, credits: 10, overage: 20, periodEnd: new Date('2030-07-01') }
    expect(own.changes[1]).toMatchObject(billed)
    expect(await Array.fromAsync(quotas.exportUsage())).toMatchObject([billed])

    quotas.restore()
    await components.background.settled()
    expect(await tables()).toEqual(before)
    expect(await countRows(backend.server.config, 'quota_parcels')).toBe(parcels)
    expect(await after(HOUR)).toMatchObject({ sent: 0 })
    expect(await recorded(team, 'tokens')).toBe(1)
  })
})

test("a fake's ledger works with libsql too", async () => {
  const { config, stop } = await startLibsql()
  onTestFinished(() => void stop())
  const { quotas, recorded } = await start({ sql: config })
  quotas.fake()
  await quotas.track({ id: 1 }, 'calls', 3)
  expect(await recorded({ id: 1 })).toBe(3)
  quotas.restore()
})
