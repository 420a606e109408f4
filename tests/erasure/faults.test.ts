import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { Bundler } from '../../src/client/bundle.js'
import { TenantKey } from '../../src/core/tenant_key.js'
import { SqlSpool } from '../../src/ledger/sql_spool.js'
import { Replica } from '../../src/overrides/replica.js'
import { MOST_OVERRIDES } from '../../src/overrides/writer.js'
import { QuotaEntry } from '../../src/usage/quota_entry.js'
import { eventually, has, startRedis, startSqlite } from '../helpers/servers.js'
import { migrate } from '../helpers/stores.js'
import { newTenant, withKnex } from '../ledger/setup.js'
import { open, traces, use } from './scene.js'

async function scene(hasLedger = true) {
  const [redis, file] = await Promise.all([startRedis(), startSqlite()])
  onTestFinished(async () => void (await Promise.all([redis.stop(), file.stop()])))
  await migrate(file.config)
  const sql = hasLedger ? file.config : undefined
  const start = () => open({ store: redis.config, sql })
  const [app, tenant, neighbour] = [await start(), newTenant(), newTenant()]
  await use(app, neighbour, 'ann')
  await use(app, tenant, 'bob')
  const find = () => traces(app, redis, sql, tenant.id)
  return { app, quotas: app.quotas, redis, sql, start, tenant, neighbour, find }
}

describe.skipIf(!has('redis-server'))('on Redis', () => {
  test.each([
    ['with', true],
    ['without', false],
  ])('an older dump and retained batches bring nothing back, %s a ledger', async (_, hasLedger) => {
    const { app, quotas, redis, start, tenant, neighbour, find } = await scene(hasLedger)
    await app.ledger?.flush()
    await redis.call('save')
    await quotas.consume(tenant, 'calls')
    await quotas.consume(neighbour, 'calls')

    const command = await start()
    await command.quotas.forget(tenant, { force: true })
    await command.components.close()
    // This reads the overrides, as the next poll would.
    await quotas.overrides(neighbour)
    await redis.kill()
    await redis.start()
    await eventually(async () => expect(await quotas.getUsage(neighbour, 'calls')).toBe(31))
    await eventually(async () => {
      await app.ledger?.flush()
      expect(await find()).toEqual([])
    })
  })

  test('a dump from after the erasure keeps what the id has had since', async () => {
    const { app, quotas, redis, tenant, neighbour } = await scene(false)
    await quotas.forget(tenant)
    await quotas.grant(tenant, 'tokens', 500, { id: 'paid' })
    await quotas.override(tenant, 'calls', 7)
    await redis.call('save')
    await quotas.consume(neighbour, 'calls')
    await redis.kill()
    await redis.start()
    await eventually(async () => expect(await quotas.getUsage(neighbour, 'calls')).toBe(31))
    await app.components.background.settled()
    expect(await quotas.grants(tenant, 'tokens')).toMatchObject([{ remaining: 500 }])
    expect(await quotas.overrides(tenant)).toHaveLength(1)
  })

  test('an outage does not refuse the id for what was erased', async () => {
    const { redis, tenant, neighbour } = await scene(false)
    const { quotas } = await open({
      store: redis.config,
      quotas: { burst: { mode: 'sliding-window', window: 'hour', limit: 5 } },
      resilience: { timeout: 3000 },
    })
    for (const one of [tenant, neighbour]) await quotas.consume(one, 'burst', 5)
    await quotas.forget(tenant)
    await redis.kill()
    expect(await quotas.attempt(neighbour, { burst: 1 })).toMatchObject({ allowed: false })
    expect(await quotas.attempt(tenant, { burst: 1 })).toMatchObject({ allowed: true })
    await redis.start()
  })

  test('it works with the most overrides that there can be', async () => {
    const { app, quotas, tenant, find } = await scene(false)
    const size = vi.spyOn(Replica.prototype, 'size', 'get').mockReturnValue(MOST_OVERRIDES)
    const count = vi.spyOn(Replica.prototype, 'countInForce').mockReturnValue(MOST_OVERRIDES)
    onTestFinished(() => [size, count].forEach((spy) => spy.mockRestore()))
    await expect(app.quotas.override(tenant, 'seats', 5)).rejects.toThrow('overrides already')
    await quotas.forget(tenant)
    expect(await find()).toEqual([])
  })

  test('a key that was evicted is erased too, and is not revived', async () => {
    const { app, quotas, redis, tenant, find } = await scene()
    await app.ledger.flush()
    await redis.call('del', ...(await redis.call('keys', `*:calls:${tenant.id}`)))
    await quotas.forget(tenant, { force: true })
    expect(await find()).toEqual([])
    expect(await quotas.consume(tenant, 'calls')).toBe(1)
  })

  test('the leases that its holds name go too', async () => {
    const { quotas, redis, tenant } = await scene(false)
    const before = await redis.call('keys', '*}r:*')
    await quotas.forget(tenant)
    // The first of its three holds does not name its lease.
    expect(await redis.call('keys', '*}r:*')).toHaveLength(before.length - 2)
  })

  test('a run that ended halfway is finished by the next', async () => {
    const { quotas, sql, tenant, find } = await scene()
    const run = (statement: string) => withKnex(sql, (db) => db.raw(statement))
    await run(
      "create trigger halt before delete on quota_usage begin select raise(abort, 'halt'); end"
    )
    await expect(quotas.forget(tenant, { force: true })).rejects.toMatchObject({ status: 503 })
    expect(await find()).not.toEqual([])
    await run('drop trigger halt')
    await quotas.forget(tenant)
    expect(await find()).toEqual([])
  })

  test("pending usage stops it, and force leaves other tenants' in the bundle", async () => {
    const { app, quotas, sql, tenant, neighbour, find } = await scene()
    const { plans, environment } = app.components
    const allowance = plans.allowanceWith(plans.quota('calls'), { limit: 9, grace: 0, rate: 9 })
    const items = [tenant, neighbour].map((one) => {
      const entry = new QuotaEntry(allowance, TenantKey.of(one), undefined, 1, 0, app.clock.time)
      const operation = { type: 'charge', enforcement: 'force', shard: entry.shard } as const
      return { operation: { ...operation, entries: [entry] } }
    })
    // It is too old to be sent, so it stays.
    const { id, bytes } = new Bundler().create(0, 'pending', { items })
    const spool = new SqlSpool(environment.ledger!.database, app.store.journal.source(0))
    await spool.save({ id: id.replace(/^\d+/, '0'.repeat(15)), bytes })

    await quotas.closePeriod(tenant)
    await expect(quotas.forget(tenant)).rejects.toThrow('pending usage')
    await quotas.forget(tenant, { force: true })
    expect(await find()).toEqual([])
    const left = await traces(app, { config: sql }, sql, neighbour.id)
    expect(left.filter((line) => line.startsWith('quota_pending'))).toHaveLength(1)
  })

  test('a host that denies SCAN is told so, and nothing is erased', async () => {
    const { quotas, redis, tenant } = await scene(false)
    await redis.call('acl', 'setuser', 'default', '-scan')
    await expect(quotas.forget(tenant)).rejects.toThrow('"+scan"')
    expect(await quotas.overrides(tenant)).toHaveLength(2)
  })
})
