import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { describe, expect, test, type TestContext } from 'vitest'
import { startProxy } from '../helpers/proxy.js'
import { startSentinel } from '../helpers/sentinel.js'
import { eventually, has, startRedis } from '../helpers/servers.js'
import { startProxiedCluster } from './cluster.js'
import { acme, startService, stopping } from './scene.js'

const CHILD = fileURLToPath(new URL('child.ts', import.meta.url))
const DAY = 86_400_000

function startChild(t: TestContext, redis: object, skew = 0, tmp?: string) {
  const args = ['--import=@poppinss/ts-exec', CHILD, JSON.stringify({ redis, skew, tmp })]
  const child = spawn(process.execPath, args, { stdio: ['pipe', 'pipe', 'inherit'] })
  t.onTestFinished(() => void child.kill('SIGKILL'))
  const lines: any[] = []
  createInterface(child.stdout).on('line', (line) => lines.push(JSON.parse(line)))
  const printed = (matches: (line: any) => boolean) =>
    eventually(() => lines.find(matches) ?? false, 90_000)

  let calls = 0
  return {
    child,
    printed,
    exit: once(child, 'close'),
    lost: () => lines.flatMap(({ usage }) => usage ?? []),
    attempt(quota: string, times = 1) {
      const id = ++calls
      child.stdin.write(`${JSON.stringify({ id, quota, times })}\n`)
      return printed((line) => line.id === id)
    },
  }
}

async function startBehindProxy(t: TestContext) {
  const redis = await stopping(t, startRedis())
  return { redis, proxy: await stopping(t, startProxy(redis.port)) }
}

describe.skipIf(!has('redis-server')).concurrent('an app process', () => {
  test('boots while Redis is down, follows its policies, and then catches up', async (t) => {
    const redis = await stopping(t, startRedis())
    await redis.kill()
    const { attempt, printed } = startChild(t, redis.config)
    expect(await attempt('minute', 12)).toMatchObject({ allowed: 10, degraded: 12 })
    expect(await attempt('login')).toMatchObject({ unavailable: 1 })
    await redis.start()
    expect(await printed(({ replayed }) => replayed)).toMatchObject({ replayed: 10, amount: 10 })
    expect(await attempt('minute')).toMatchObject({ allowed: 0 })
  })

  test.for(['slow', 'away'])(
    'settles what is in flight on SIGTERM, with Redis %s',
    async (fault, t) => {
      const { redis, proxy } = await startBehindProxy(t)
      const { attempt, printed, child, exit, lost } = startChild(t, proxy.config)
      await attempt('api')
      if (fault === 'slow') proxy.delay(50)
      else proxy.cut()
      const calls = attempt('api', 3000)
      await printed(({ started }) => started === 2)
      child.kill('SIGTERM')
      expect(await calls).toMatchObject({ allowed: 3000 })
      proxy.heal()
      expect(await exit).toEqual([0, null])
      expect(lost()).toEqual([])
      expect(await (await startService(t, redis.config)).state(acme, 'api')).toEqual([3001, 0])
    }
  )

  test.for(['SIGTERM', 'SIGKILL'] as const)(
    'leaves the usage of an outage to the next one, on %s',
    async (signal, t) => {
      const { redis, proxy } = await startBehindProxy(t)
      const tmp = mkdtempSync(join(tmpdir(), 'quotas-'))
      t.onTestFinished(() => rmSync(tmp, { recursive: true, force: true }))
      const isSaved = () =>
        readdirSync(tmp, { recursive: true }).some((name) => /pending$/.test(`${name}`))
      const first = startChild(t, proxy.config, 0, tmp)
      proxy.cut()
      expect(await first.attempt('api', 500)).toMatchObject({ allowed: 500, degraded: 500 })
      if (signal === 'SIGKILL') await eventually(isSaved)
      first.child.kill(signal)
      await first.exit

      proxy.heal()
      await startChild(t, proxy.config, 0, tmp).attempt('api')
      await eventually(() => !isSaved())
      expect(await (await startService(t, redis.config)).state(acme, 'api')).toEqual([501, 0])
    }
  )

  const SERVERS: Record<string, (t: TestContext) => Promise<[object, () => unknown]>> = {
    'Redis': async (t) => {
      const redis = await stopping(t, startRedis())
      return [redis.config, redis.stop.bind(redis)]
    },
    'a Redis that falls silent': async (t) => {
      const { proxy } = await startBehindProxy(t)
      return [proxy.config, proxy.blackHole]
    },
    'Sentinel': async (t) => {
      const { config, stop } = await stopping(t, startSentinel())
      return [config, stop]
    },
    'a cluster': async (t) => {
      const { config, proxies } = await stopping(t, startProxiedCluster())
      return [config, () => proxies.forEach((proxy, index) => proxy[index ? 'cut' : 'blackHole']())]
    },
  }
  test.for(Object.keys(SERVERS))('exits by itself, with %s up or down', async (name, t) => {
    const [config, takeDown] = await SERVERS[name](t)
    const [healthy, unlucky] = [startChild(t, config), startChild(t, config)]
    await Promise.all([healthy.attempt('api'), unlucky.attempt('api')])
    healthy.child.stdin.end()
    expect(await healthy.exit).toEqual([0, null])

    await takeDown()
    for (const one of [unlucky, startChild(t, config)]) {
      await one.attempt('api', 3)
      one.child.stdin.end()
      expect(await one.exit).toEqual([0, null])
      expect(one.lost()).toEqual([])
    }
  })

  test.for([
    ['minute', 45_000],
    ['clocked', 400 * DAY],
  ] as const)('shares the window of %s with one whose clock is off', async ([quota, skew], t) => {
    const redis = await stopping(t, startRedis())
    const children = [-skew, skew].map((by) => startChild(t, redis.config, by))
    const [one, other] = await Promise.all(children.map(({ attempt }) => attempt(quota, 10)))
    expect(one.allowed + other.allowed).toBe(10)
  })

  test.for([-90_000, -400 * DAY, 400 * DAY])(
    'that boots in an outage with its clock %d ms off charges the right window',
    async (skew, t) => {
      const { proxy } = await startBehindProxy(t)
      proxy.cut()
      const { attempt, printed } = startChild(t, proxy.config, skew)
      await Promise.all([attempt('minute', 4), attempt('clocked', 4)])
      await Promise.all([attempt('minute', 2), attempt('clocked', 2)])
      proxy.heal()
      await printed(({ replayed }) => replayed)
      expect(await attempt('minute', 10)).toMatchObject({ allowed: 4 })
      expect(await attempt('clocked', 10)).toMatchObject({ allowed: 4 })
    }
  )
})
