import { expect, test } from 'vitest'
import { DeliveryFailed } from '../../src/core/events.js'
import { has } from '../helpers/servers.js'
import { onStores } from '../helpers/stores.js'
import { START, withKnex } from '../ledger/setup.js'
import { DAY, FEB, HOUR, JAN, MAR, MINUTE, stripeScene } from './scene.js'
import { clientFor } from './stripe_mock.js'

onStores([has('initdb') ? 'postgres' : 'sqlite'], (backend) => {
  const scene = (options = {}, more = {}) => stripeScene(backend.server.config, options, more)

  test('overage goes out while the period runs, and what is forgiven comes back', async () => {
    const { quotas, team, mock, after, values } = await scene()
    await quotas.track(team, 'tokens', 100)
    await after(MINUTE)
    expect(mock.calls).toBe(0)

    await quotas.track(team, 'tokens', 30)
    expect(await after(MINUTE)).toEqual({ sent: 1, retrying: 0, setAside: 0 })
    await quotas.refresh({ ...team, limits: { tokens: 120 } })
    await after(MINUTE)
    await after(20 * DAY)
    expect(values()).toEqual([30, -20])
    expect(mock.calls).toBe(2)
    expect(mock.invoice(team.stripeId, JAN, FEB)).toBe(10)
  })

  test('usage on either side of the end of a period goes on its own invoice', async () => {
    const { quotas, team, mock, after, clock } = await scene()
    clock.time = FEB - 1
    await quotas.track(team, 'tokens', 101)
    clock.time = FEB
    await quotas.track(team, 'tokens', 102)
    mock.latency = 30
    await after(50 * MINUTE)
    expect(mock.invoice(team.stripeId, JAN, FEB)).toBe(1)
    expect(mock.invoice(team.stripeId, FEB, MAR)).toBe(2)
    expect(mock.limited.concurrent).toBe(0)
  })

  test("old usage of a yearly period gets a time within Stripe's 35 days", async () => {
    const { quotas, tenant, after, values } = await scene()
    await quotas.track(tenant({ period: { anchor: new Date(JAN), every: 'year' } }), 'tokens', 107)
    await after(60 * DAY)
    expect(values()).toEqual([7])
  })

  test('a lost reply is sent again under its identifier, and a 429 is waited out', async () => {
    const { quotas, team, mock, after, values } = await scene()
    await quotas.track(team, 'tokens', 130)
    mock.fault = () => 'lose'
    expect(await after(MINUTE)).toMatchObject({ retrying: 1 })
    await quotas.track(team, 'tokens', 5)
    const faults = [429, undefined, 409]
    mock.fault = () => faults.shift()
    expect(await after(MINUTE)).toEqual({ sent: 2, retrying: 0, setAside: 0 })
    expect(values()).toEqual([30, 5])
  })

  test.each(['lose', 'drop'] as const)('after a day, the total decides: %s', async (fault) => {
    const { quotas, team, mock, after, values } = await scene()
    // An equal value in the same minute must not pass for the one in doubt.
    await quotas.track(team, 'tokens', 130)
    await after(1000)
    await quotas.track(team, 'tokens', 30)
    mock.fault = () => fault
    await after(1000)
    mock.fault = () => 503
    expect(await after(2 * DAY)).toMatchObject({ retrying: 1 })
    mock.fault = () => undefined
    expect(await after(DAY)).toEqual({ sent: 1, retrying: 0, setAside: 0 })
    expect(values()).toEqual([30, 30])
  })

  test('a total is not trusted until it has had time to count the last send', async () => {
    const { quotas, team, mock, after, clock, setAside } = await scene()
    clock.time = FEB - MINUTE
    await quotas.track(team, 'tokens', 130)
    mock.fault = () => 'lose'
    await after(57 * MINUTE)
    mock.fault = () => undefined
    await after(1.5 * MINUTE)
    expect(await after(10 * MINUTE)).toMatchObject({ sent: 1 })
    expect(await setAside()).toEqual([])
  })

  test.each(['cannot be read', 'has other events'])(
    'a total that %s decides nothing',
    async (why) => {
      const { quotas, team, mock, after, values, setAside } = await scene()
      await quotas.track(team, 'tokens', 130)
      mock.fault = () => 'lose'
      await after(MINUTE)
      mock.fault = () => undefined
      if (why === 'cannot be read') mock.readsMeters = false
      else mock.events.push({ ...mock.events[0], id: 'by hand', value: 1 })
      await after(DAY)
      expect(await setAside()).toMatchObject([{ cause: 'unknown', overage: 30 }])
      expect(values().filter((value) => value === 30)).toHaveLength(1)
    }
  )

  test('a late refund is set aside, and a retry puts it on the open invoice', async () => {
    const { quotas, team, mock, after, clock, events, deliveries, setAside } = await scene()
    const { id } = await quotas.attempt(team, { tokens: 40 })
    await quotas.track(team, 'tokens', 100)
    await after(MINUTE)
    clock.time = FEB + HOUR
    await quotas.refund(id!)
    expect(await after(0)).toMatchObject({ sent: 0, setAside: 1 })
    await after(HOUR)
    const late = { cause: 'late', overage: -40, tenantId: team.id, periodEnd: new Date(FEB) }
    expect(events.filter((event) => event instanceof DeliveryFailed)).toMatchObject([late])

    await deliveries.resolve('retry', [(await setAside())[0].id], 'ann')
    await after(0)
    expect(mock.invoice(team.stripeId, JAN, FEB)).toBe(40)
    expect(mock.invoice(team.stripeId, FEB, MAR)).toBe(-40)
  })

  test("a day's usage is never dated into an invoice that may have closed", async () => {
    const meters = { plain: { event: 'token_usage', send: 'usage' } }
    const { quotas, team, mock, after } = await scene({ meters })
    await quotas.track(team, 'plain', 5)
    mock.fault = () => 'drop'
    await after(MINUTE)
    mock.fault = () => undefined
    await after(3 * HOUR)
    expect(mock.invoice(team.stripeId, START + MINUTE, FEB, 'token_usage')).toBe(5)
  })

  test("one customer's failure holds up no other", async () => {
    const customer = (team: any) => (team.throws ? team.missing.id : team.stripeId)
    const { quotas, tenant, tenants, mock, after, setAside, deliveries, values } = await scene({
      customer,
    })
    const [wrong, unset, deleted, ...rest] = [
      ...[{ stripeId: 'typo' }, { stripeId: undefined }, {}],
      ...[{ throws: true }, { stripeId: 'cus_down' }, { stripeId: null }, {}],
    ].map(tenant)
    for (const team of [wrong, unset, deleted, ...rest]) await quotas.track(team, 'tokens', 103)
    tenants.delete(deleted.id)
    mock.fault = (event) => (event?.customer === 'cus_down' ? 500 : undefined)

    expect(await after(MINUTE)).toEqual({ sent: 1, retrying: 2, setAside: 3 })
    expect(await deliveries.counts()).toEqual({ retrying: 2, setAside: 3 })
    const failures = Object.fromEntries((await setAside()).map((one) => [one.tenantId, one]))
    expect(failures[wrong.id].reason).toContain("No such customer: 'typo'")
    expect(failures[unset.id].reason).toContain('gave undefined')
    expect(failures[deleted.id].reason).toContain('tenants.find')

    wrong.stripeId = 'cus_fixed'
    await deliveries.resolve('retry', [failures[wrong.id].id], 'ann')
    await after(0)
    expect(values()).toEqual([3, 3])
    expect(mock.invoice('cus_fixed', JAN, FEB)).toBe(3)
  })

  test('a refusal after a lost reply leaves the outcome unknown', async () => {
    const { quotas, team, mock, after, setAside } = await scene()
    await quotas.track(team, 'tokens', 130)
    for (const fault of ['lose', 400] as const) {
      mock.fault = () => fault
      await after(MINUTE)
    }
    expect(await setAside()).toMatchObject([{ cause: 'unknown' }])
  })

  test('overage from before a tenant had a customer is neither billed nor credited', async () => {
    const { quotas, tenant, after, values } = await scene()
    const team = tenant({ stripeId: null })
    for (const amount of [110, 10]) {
      await quotas.track(team, 'tokens', amount)
      await after(MINUTE)
    }
    Object.assign(team, { stripeId: 'cus_new', limits: { tokens: 200 } })
    await quotas.refresh(team)
    await after(MINUTE)
    await quotas.track(team, 'tokens', 85)
    await after(MINUTE)
    expect(values()).toEqual([5])
  })

  test('a wrong key loses nothing, and reaches no log or row', async () => {
    const key = 'sk_test_wrongAndSecret'
    const { boot, stripe, port, team, values, ...first } = await scene()
    const app = await boot({ stripe: stripe({ client: async () => clientFor(port, key) }) })
    await app.quotas.track(team, 'tokens', 130)
    expect(await app.after(MINUTE)).toMatchObject({ retrying: 1 })
    const rows = await withKnex(backend.server.config, (db) => db('quota_deliveries'))
    expect(JSON.stringify([rows, app.logs])).toContain('401')
    expect(JSON.stringify([rows, app.logs])).not.toContain('Secret')
    await first.after(MINUTE)
    expect(values()).toEqual([30])
  })
})
