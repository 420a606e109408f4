import { mkdtempSync, readdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, expect, test, vi, type TestContext } from 'vitest'
import type { RedisStore } from '../../src/stores/redis/store.js'
import { startProxy } from '../helpers/proxy.js'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { acme, startService, stopping } from './scene.js'

/** A key's memo has its quotas' whole names, so few of these calls fill the room for kept batches. */
const QUOTA = { mode: 'fixed-window', window: 'year', limit: 1e9 }
const NAMES = ['a', 'b', 'c', 'd'].map((letter) => letter.repeat(1000))
const CHARGES = Object.fromEntries(NAMES.map((name) => [name, 1]))

/** An app that has saved so many calls in an outage, and is still cut off. */
async function startScene(t: TestContext, calls: number) {
  const folder = mkdtempSync(join(tmpdir(), 'quotas-'))
  t.onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }))
  const redis = await stopping(t, startRedis())
  const hasFiles = () =>
    readdirSync(folder, { recursive: true, withFileTypes: true }).some((one) => one.isFile())

  async function startProcess() {
    const proxy = await stopping(t, startProxy(redis.port))
    const quotas = Object.fromEntries(NAMES.map((name) => [name, QUOTA]))
    const app = await startService(t, proxy.config, { folder, quotas })
    const { client, outageLog } = app.components
    return {
      ...app,
      proxy,
      async kill() {
        await eventually(() => !!client.breaker(0).failure)
        await outageLog.save()
        app.components.discard()
      },
      /** Resolves once Redis has answered so many pending calls, and cuts the process off. */
      async drainUntil(count: number) {
        const { store } = client
        const apply = store.apply.bind(store)
        const { promise, resolve } = Promise.withResolvers<void>()
        const answered = new Set<string>()
        store.apply = async (batch) => {
          const result = await apply(batch)
          for (const { slot } of batch.operations) if (slot) answered.add(slot.key + slot.index)
          if (answered.size < count) return result
          store.apply = apply
          proxy.cut()
          resolve()
          return result
        }
        proxy.heal()
        await promise
      },
      async usage() {
        await eventually(() => client.store.retention!(0).check())
        await app.settled()
        await outageLog.save()
        await eventually(() => outageLog.adoption.runAnew().then(() => !hasFiles()), 90_000)
        return (await app.state(acme, NAMES[0]))[0]
      },
    }
  }

  const owner = await startProcess()
  owner.proxy.cut()
  for (let from = 0; from < calls; from += 1000) {
    const call = (_: unknown, index: number) =>
      owner.quotas.attempt(acme, CHARGES, { idempotencyKey: from + index })
    await Promise.all(Array.from({ length: 1000 }, call))
  }
  await owner.components.outageLog.save()
  const restart = () => redis.kill().then(() => redis.start())
  return { owner, startProcess, restart }
}

describe.skipIf(!has('redis-server'))('a backlog that Redis loses while it is sent', () => {
  test.for([
    { sender: 'owner', dies: false },
    { sender: 'owner', dies: true },
    { sender: 'adopter', dies: false },
  ])(
    'counts once though its batches were too many to keep: sent by the $sender, which dies: $dies',
    async ({ sender, dies }, t) => {
      const { owner, startProcess, restart } = await startScene(t, 16_000)
      if (sender === 'adopter') await owner.kill()
      let app = sender === 'adopter' ? await startProcess() : owner
      const shrink = vi.spyOn(app.components.client.store.retention!(0), 'shrink')
      await app.drainUntil(10_500)
      app.components.retentionWatch.tick()
      expect(shrink).toHaveBeenCalled()
      if (dies) await app.kill()
      await restart()
      if (dies) app = await startProcess()
      app.proxy.heal()
      expect(await app.usage()).toBe(16_000)
    }
  )

  test('counts once though a process that is gone was the first to send it', async (t) => {
    const { owner, startProcess, restart } = await startScene(t, 2000)
    const adopter = await startProcess()
    expect(await adopter.usage()).toBe(2000)
    adopter.components.discard()
    owner.proxy.heal()
    await owner.settled()
    await restart()
    expect(await owner.usage()).toBe(2000)
  })
})

// As in a failover behind a proxy that keeps its clients' connections.
test.skipIf(!has('redis-server'))(
  'a redo starts again if Redis loses its first part',
  async (t) => {
    const redis = await stopping(t, startRedis(['--enable-debug-command', 'local']))
    const patient = { resilience: { timeout: 20_000 } }
    const { quotas, components, state } = await startService(t, redis.config, patient)
    await quotas.consume(acme, 'bulk')
    await redis.call('save')
    for (let call = 0; call < 250; call++) await quotas.consume(acme, 'bulk')

    const { connection } = components.client.store as RedisStore
    const run = connection.run.bind(connection)
    let redos = 0
    let loss: Promise<unknown> | undefined
    connection.run = async (script, keys, args) => {
      const isRedo = args.length > 2
      if (isRedo && ++redos === 101) loss = redis.call('debug', 'reload', 'nosave')
      await loss
      return run(script, keys, args)
    }
    await redis.kill()
    await redis.start()
    expect(await state(acme, 'bulk')).toEqual([251, 0])
    expect(await loss).toBe('OK')
  }
)
