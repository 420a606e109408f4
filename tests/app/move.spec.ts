import { test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { migrate } from '../helpers/migrate.js'
import { has, startRedis, startSqlite } from '../helpers/servers.js'
import { aceOn } from './ace.js'
import { bootApp, createApp } from './boot.js'

const acme = { id: 'acme' }

test('quotas:move takes an app from the SQL store to Redis', async ({ assert, cleanup }) => {
  const [sql, redis] = [await startSqlite(), await startRedis()]
  cleanup(async () => void (await Promise.all([sql.stop(), redis.stop()])))
  await migrate(sql.config)
  const config = (store: unknown) => ({
    store,
    ledger: {},
    resilience: { timeout: 20_000 },
    plans: { defaultPlan: 'free', definitions: { free: { limits: { calls: 100 } } } },
  })
  const options = {
    providers: [
      () => import('@adonisjs/lucid/database_provider'),
      () => import('@adonisjs/redis/redis_provider'),
    ],
    config: {
      database: { connection: 'main', connections: { main: sql.config } },
      redis: { connection: 'main', connections: { main: redis.config } },
    },
  }
  const old = await bootApp(config(stores.database()), options)
  await old.quotas.grant(acme, 'calls', 50, { id: 'pack' })
  await old.quotas.track(acme, 'calls', 120)

  const { app } = await createApp('console', config(stores.redis()), options)
  cleanup(() => app.terminate())
  await app.start(() => {})
  const ace = aceOn(app)
  const fails = async (name: string, args: string[], reason: string) => {
    const { code, text } = await ace(name, args)
    assert.equal(code, 1, text)
    assert.include(text, reason)
  }

  let isServing = true
  const serving = (async () => {
    while (isServing) await old.quotas.getUsage(acme, 'calls')
  })()
  await fails('move', ['--from=database'], 'still in use').finally(() => (isServing = false))
  await serving
  await old.app.terminate()

  const advice = 'node ace quotas:move --from=database'
  await assert.rejects(() => bootApp(config(stores.redis()), options), new RegExp(advice))
  await fails('doctor', [], advice)
  await fails('move', [], '--from=database or --from=redis')
  await fails('move', ['--from=database', '--prefix=x'], 'Only a Redis store')
  await fails('move', ['--from=database', '--connection=typo'], '"main"')
  await fails('move', ['--from=database', '--afresh'], 'no other flag')

  const { text } = await ace('move', ['--from=database', '--connection=main'])
  assert.match(text, /Copied \d+ keys[^]*Both stores have 120 units of usage, 30 credits/)
  assert.include((await ace('move', ['--from=database'])).text, 'already been moved')
  assert.include((await ace('move', ['--afresh'])).text, 'already has the redis store')
  assert.equal((await ace('doctor')).code, 0)
  const moved = await bootApp(config(stores.redis()), options)
  assert.equal(await moved.quotas.getUsage(acme, 'calls'), 120)
  assert.isFalse(await moved.quotas.grant(acme, 'calls', 50, { id: 'pack' }))
  await moved.app.terminate()
})
  .timeout(120_000)
  .skip(!has('redis-server'))
