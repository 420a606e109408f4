// Imitations of hosts that deny commands: local servers with an ACL, or with commands removed.
import { readFileSync } from 'node:fs'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { blankRead } from '../../src/core/entries.js'
import { findMistake } from '../../src/service/store_check.js'
import { commandsOf } from '../../src/stores/redis/access.js'
import {
  BATCH_SCRIPT,
  RESTORE_SCRIPT,
  SEGMENTS_SCRIPT,
  script,
} from '../../src/stores/redis/scripts.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { storeContract } from '../../src/testing/main.js'
import { has, startRedis, type RedisServer } from '../helpers/servers.js'
import { PATIENT } from '../helpers/stores.js'
import { TENANTS, startLedger, startProcess, until } from './scene.js'

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8')

const DOCUMENTED = /^ACL SETUSER \w+ on >\S+ ([^`]+)/m
  .exec(read('docs/stores.md'))![1]
  .trim()
  .split(/\s+/)

const LOGIN = { username: 'app', password: 'secret', enableReadyCheck: false }

async function asUser(redis: RedisServer, ...rules: string[]) {
  await redis.call('acl', 'setuser', 'app', 'on', '>secret', ...rules)
  return { ...redis.config, ...LOGIN }
}

const DENIALS: Record<string, (name: string, program: string) => Promise<[RedisServer, object]>> = {
  async denied(name, program) {
    const redis = await until(startRedis([], program))
    const isKnown = (await redis.call('command', 'info', name))[0]
    return [redis, await asUser(redis, 'allkeys', '+@all', ...(isKnown ? [`-${name}`] : []))]
  },
  async removed(name, program) {
    const redis = await until(startRedis([], program))
    if (!(await redis.call('command', 'info', name))[0]) return [redis, redis.config]
    const without = await until(startRedis(['--rename-command', name, ''], program))
    return [without, without.config]
  },
}

test('the documented ACL has every command that a script cannot do without', () => {
  const scripts = [
    BATCH_SCRIPT,
    SEGMENTS_SCRIPT,
    RESTORE_SCRIPT,
    script(read('src/format1/redis.lua')),
  ]
  const needed = commandsOf(scripts).map((name) => `+${name.toLowerCase()}`)
  expect(DOCUMENTED).toEqual(expect.arrayContaining(needed))
})

for (const program of ['redis-server', 'valkey-server']) {
  describe.skipIf(!has(program))(`${program} with only the documented ACL`, () => {
    let redis: RedisServer
    let config: object
    beforeAll(async () => {
      redis = await startRedis([], program)
      config = await asUser(redis, ...DOCUMENTED)
    })
    afterAll(() => redis.stop())

    storeContract(test, () => RedisStore.create(config, PATIENT))

    test('the ledger is written, and rebuilds Redis', async () => {
      await redis.call('flushall')
      const app = await startProcess({ store: config, sql: await startLedger() })
      expect(await findMistake(app.components)).toBeUndefined()
      await app.quotas.consume(TENANTS[0], 'calls', 7)
      await app.ledger.flush()
      await redis.call('flushall')
      expect(await app.quotas.getUsage(TENANTS[0], 'calls')).toBe(7)
      expect(await app.store.caveats()).toEqual([])
    })
  })

  describe.skipIf(!has(program)).each(Object.keys(DENIALS))(
    `${program} with a command %s`,
    (how) => {
      test("TIME: batches still have the server's time", async () => {
        const [redis, config] = await DENIALS[how]('time', program)
        const store = await RedisStore.create(config, PATIENT)
        await until(Promise.resolve({ stop: () => store.close() }))
        const batch = { producer: 'p', partition: 0, now: undefined, operations: [blankRead(0)] }
        const stamp = 'quotas:2:{8n}w:p'

        // With no stamp, with one, and with one that has no expiry. The server is on this machine.
        for (const sequence of [1, 2, 3]) {
          if (sequence === 3) expect(await redis.call('persist', stamp)).toBe(1)
          const before = Date.now()
          const { now } = await store.apply({ ...batch, sequence })
          expect(now).toBeGreaterThanOrEqual(before)
          expect(now).toBeLessThanOrEqual(Date.now())
        }
        // A batch that does not run leaves nothing behind.
        await expect(store.apply({ ...batch, producer: 'q', sequence: 0 })).rejects.toThrow(
          'cancelled'
        )
        expect(await redis.call('keys', '*')).toEqual([stamp])
      })

      test('MSETEX: new counters are written, with an expiry', async () => {
        const [redis, store] = await DENIALS[how]('msetex', program)
        const { quotas } = await startProcess({ store })
        await Promise.all(TENANTS.map((tenant) => quotas.consume(tenant, 'calls', 2)))
        for (const tenant of TENANTS) expect(await quotas.getUsage(tenant, 'calls')).toBe(2)
        const [key] = await redis.call('keys', '*:calls:*')
        expect(await redis.call('pttl', key)).toBeGreaterThan(0)
      })

      test('SCAN: the ledger is written', async () => {
        const [, store] = await DENIALS[how]('scan', program)
        const app = await startProcess({ store, sql: await startLedger() })
        await app.quotas.consume(TENANTS[0], 'calls', 2)
        await app.ledger.flush()
        expect(await app.recorded(TENANTS[0])).toBe(2)
        expect(await app.store.caveats()).toEqual([expect.stringContaining('denies SCAN')])
      })
    }
  )
}

describe.skipIf(!has('redis-server'))('keys from before the ledger, with SCAN denied', () => {
  const [idle, busy] = TENANTS

  async function turnLedgerOn() {
    const [redis, store] = await DENIALS.denied('scan', 'redis-server')
    const before = await startProcess({ store })
    for (const tenant of [idle, busy]) await before.quotas.consume(tenant, 'calls', 5)
    await before.stop()

    const sql = await startLedger()
    const app = await startProcess({ store, sql })
    await app.quotas.consume(busy, 'calls')
    await app.stop()
    await asUser(redis, '+scan')
    return { redis, restart: () => startProcess({ store, sql }) }
  }

  test('a rebuild does not take them for stale', async () => {
    const { redis, restart } = await turnLedgerOn()
    await redis.call('del', 'quotas:2:j:head')
    const { quotas } = await restart()
    expect(await quotas.getUsage(idle, 'calls')).toBe(5)
    expect(await quotas.getUsage(busy, 'calls')).toBe(6)
  })

  test('they are backed up once it is allowed', async () => {
    const { redis, restart } = await turnLedgerOn()
    const { quotas, ledger } = await restart()
    await ledger.flush()
    await redis.call('flushall')
    expect(await quotas.getUsage(idle, 'calls')).toBe(5)
  })
})
