import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { inspect, promisify } from 'node:util'
import { HealthChecks } from '@adonisjs/core/health'
import { getActiveTestOrFail, test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import { QuotaHealthCheck } from 'adonisjs-tenant-quotas/health'
import knex from 'knex'
import { migrate } from '../helpers/migrate.js'
import { startProxy } from '../helpers/proxy.js'
import { startSentinel } from '../helpers/sentinel.js'
import {
  HOST,
  Server,
  eventually,
  freePort,
  has,
  redisCall,
  scratch,
  startCluster,
  startClusterAtOneAddress,
  startMysql,
  startPostgres,
  startRedis,
  startSqlite,
} from '../helpers/servers.js'
import { bootAce } from './ace.js'
import { bootAdmin, withLedger } from './admin_app.js'

const acme = { id: 'acme' }
const [RIGHT, WRONG] = ['the-right-secret', 'the-wrong-secret']
const LOGIN = { username: 'app', password: RIGHT }

type Options = NonNullable<Parameters<typeof bootAdmin>[0]>

async function until<T extends { stop(): unknown }>(starting: Promise<T>) {
  const server = await starting
  getActiveTestOrFail().cleanup(async () => void (await server.stop()))
  return server
}

function onRedis(main: object, { multitenancy, providers = [], config }: Options = {}): Options {
  return {
    multitenancy: { store: stores.redis(), ...multitenancy },
    providers: [...providers, () => import('@adonisjs/redis/redis_provider')],
    config: { ...config, redis: { connection: 'main', connections: { main } } },
  }
}

function onSql({ client, connection }: any, changes: object = {}, multitenancy = {}): Options {
  const main = { client, connection: { ...connection, ...changes }, useNullAsDefault: true }
  return {
    multitenancy: { store: stores.database(), ...multitenancy },
    providers: [() => import('@adonisjs/lucid/database_provider')],
    config: { database: { connection: 'main', connections: { main } } },
  }
}

/** Makes `app` a user who may do everything but what the rules take away. */
const setUser = (port: number, rules = '') =>
  redisCall(port, 'acl', 'setuser', ...`app on >${RIGHT} allkeys +@all ${rules}`.trim().split(' '))

const isListening = (port: number) => once(connect(port, HOST).end().resume(), 'connect')

function assertNoPassword(value: unknown) {
  assert.doesNotMatch(inspect(value, { depth: 10, maxStringLength: null }), /-secret/)
}

function refuses(options: Options, cause: RegExp) {
  return assert.rejects(bootAdmin(options), (error: any) => {
    assert.equal(error.code, 'E_QUOTA_STORE_REFUSED', error.stack)
    assert.match(error.message, cause)
    assertNoPassword(error)
    return true
  })
}

async function counts(options: Options) {
  const { quotas, app } = await bootAdmin(options)
  assert.equal((await quotas.attempt(acme, { daily: 1 })).degraded, false)
  await app.terminate()
}

async function health() {
  return (await new HealthChecks().register([new QuotaHealthCheck()]).run()).checks[0]
}

/** Breaks the store under a running app, and mends it again. */
async function ridesOut(options: Options, cause: RegExp, harm: () => unknown, mend: () => unknown) {
  const multitenancy = { ...options.multitenancy, resilience: { timeout: 1000 } }
  const { quotas, send, ace, logs, app } = await bootAce({ ...options, multitenancy })
  const before = await quotas.consume(acme, 'daily', 2)
  await harm()

  assert.equal((await quotas.attempt(acme, { daily: 3 })).degraded, true)
  await assert.rejects(quotas.consume(acme, 'seats'), { status: 503 })
  const [check, overview] = [await health(), await send('GET', '/overview')]
  assert.equal(check.status, 'error')
  assert.equal(overview.data.health.store.state, 'refused')
  assert.doesNotMatch(JSON.stringify([check, overview.data]), cause)
  assert.match(logs.map(({ err }) => err?.message).join('\n'), cause)
  const doctor = await ace('doctor')
  assert.equal(doctor.code, 1)
  assert.match(doctor.text, cause)
  assertNoPassword([logs, doctor])

  await mend()
  await eventually(async () => (await health()).status === 'ok')
  assert.equal(await quotas.getUsage(acme, 'daily'), before + 3)
  await app.terminate()
}

test.group('A Redis that refuses the app', (group) => {
  group.tap((one) => one.skip(!has('redis-server')))

  for (const program of ['redis-server', 'valkey-server']) {
    test(`${program}: a web process does not start, and names the cause`, async () => {
      const { port, config, call } = await until(startRedis([], program))
      const app = { ...config, ...LOGIN }
      for (const [rules, cause] of [
        ['-@scripting', /may not run scripts/],
        ['-eval', /\+eval\b/],
        ['resetkeys ~other:*', /add "~quotas:\*"/],
        ['resetkeys %R~*', /add "~quotas:\*"/],
        ['-time -pttl', /add "\+time"/],
        ['-zadd -setrange', /add "\+setrange \+zadd"/],
      ] as const) {
        await setUser(port, rules)
        await refuses(onRedis(app, { multitenancy: { clock: undefined } }), cause)
      }

      await setUser(port, '-ltrim')
      await refuses(onRedis(app, await withLedger()), /add "\+ltrim"/)
      await setUser(port, '-@dangerous -scan -ltrim resetkeys ~quotas:*')
      await counts(onRedis(app))

      await call('flushall')
      for (const enableReadyCheck of [true, false]) {
        await refuses(onRedis({ ...app, enableReadyCheck, password: WRONG }), /"password"/)
        await refuses(onRedis({ ...app, enableReadyCheck, db: 99 }), /no such database/)
      }
      assert.equal(await call('dbsize'), 0)
      await refuses(onRedis({ clusters: [config] }), /configured as a cluster/)
      await call('config', 'set', 'requirepass', RIGHT)
      await refuses(onRedis(config), /needs a password/)
    }).skip(!has(program))
  }

  test('a password that Redis repeats is not logged', async () => {
    const { config } = await until(startRedis(['--rename-command', 'auth', '']))
    const { quotas, logs } = await bootAdmin(
      onRedis({ ...config, password: WRONG }, { multitenancy: { resilience: { timeout: 200 } } })
    )
    await quotas.attempt(acme, { daily: 1 })
    assertNoPassword(logs)
  })

  test('on a cluster', async () => {
    const { nodes, config } = await until(startCluster())
    const as = (redisOptions: object) => onRedis({ ...config, clusterOptions: { redisOptions } })
    for (const { port } of nodes) await setUser(port)
    await counts(as(LOGIN))
    await refuses(as({ ...LOGIN, password: WRONG }), /"password"/)
    for (const node of nodes) await refuses(onRedis(node.config), /configured as one server/)

    await setUser(nodes[2].port, '-@scripting')
    await refuses(as(LOGIN), /may not run scripts/)
    await setUser(nodes[2].port, '-zadd')
    await refuses(as(LOGIN), /\+zadd/)
    await setUser(nodes[2].port)

    await ridesOut(
      as(LOGIN),
      /\+mget/,
      () => Promise.all(nodes.map(({ port }) => setUser(port, '-mget'))),
      () => Promise.all(nodes.map(({ port }) => setUser(port)))
    )
    await nodes[0].kill()
    await refuses(as({ ...LOGIN, password: WRONG }), /"password"/)
  })

  test('on a cluster behind one address', async () => {
    const { config } = await until(startClusterAtOneAddress())
    await counts(onRedis(config))
    await counts(onRedis({ clusters: [config] }))
    await refuses(onRedis({ ...config, db: 1 }), /remove "db"/)
    await counts(onRedis(config, await withLedger()))
  })

  test('a host that has removed a command', async () => {
    const removed = ['zadd', 'info'].flatMap((name) => ['--rename-command', name, ''])
    const port = await freePort()
    const command = ['redis-server', '--port', `${port}`, '--bind', HOST, ...removed]
    await until(new Server(port, scratch(), command, () => isListening(port)).start())
    await refuses(onRedis({ host: HOST, port }), /"enableReadyCheck"/)
    await refuses(onRedis({ host: HOST, port, enableReadyCheck: false }), /\+zadd.*the host/)
  })

  // Redis 6 takes a shebang for Lua. So does a later one, if the shebang is spoilt on its way.
  test('an imitation of Redis 6', async () => {
    const { port } = await until(startRedis())
    const spoil = (data: Buffer) =>
      Buffer.from(data.toString('latin1').replace('#!lua', '##lua'), 'latin1')
    const proxy = createServer((client) => {
      const server = connect(port, HOST).on('error', () => {})
      client.on('error', () => {}).on('close', () => server.destroy())
      server.pipe(client.on('data', (data: Buffer) => server.write(spoil(data))))
    })
    const config = { host: HOST, port: await freePort() }
    await once(proxy.listen(config.port, HOST).unref(), 'listening')
    getActiveTestOrFail().cleanup(() => void proxy.close())
    await refuses(onRedis(config), /too old: use 7\.0/)
  })

  test('behind Sentinel', async () => {
    const { master, config } = await until(startSentinel())
    await setUser(master.port)
    await counts(onRedis({ ...config, ...LOGIN }))
    await refuses(onRedis({ ...config, ...LOGIN, password: WRONG }), /"password"/)
    await refuses(onRedis({ ...config, db: 99 }), /no such database/)
    await refuses(onRedis({ ...config, name: 'other' }), /check "name"/)
    await redisCall(config.sentinels[0].port, 'acl', 'setuser', 'default', `>${RIGHT}`)
    await refuses(onRedis(config), /"sentinelPassword"/)
    await refuses(onRedis({ ...config, sentinelPassword: WRONG }), /"sentinelPassword"/)
  })

  test('the web process exits, while commands and codegen run', async () => {
    const { config } = await until(startRedis())
    const redis = { ...config, username: 'app', password: WRONG }
    const run = (mode: string) =>
      promisify(execFile)(process.execPath, [
        '--import=@poppinss/ts-exec',
        join(import.meta.dirname, 'web_process.ts'),
        JSON.stringify({ redis, mode }),
      ])
    await assert.rejects(run('web'), ({ code, stdout, stderr }: any) => {
      assert.equal(code, 1)
      assert.match(stderr, /refuses this app.*WRONGPASS/)
      assertNoPassword([stdout, stderr])
      return true
    })
    for (const mode of ['console', 'warmup']) assert.match((await run(mode)).stdout, /started/)
  })

  test('later on, usage is kept and health is an error', async () => {
    const { port, config, call } = await until(startRedis())
    const app = onRedis({ ...config, ...LOGIN })
    const mend = () => setUser(port)
    await mend()
    await ridesOut(app, /\+evalsha/, () => setUser(port, '-@scripting'), mend)
    await ridesOut(app, /\+mget/, () => setUser(port, '-mget'), mend)
    const changePassword = async () => {
      await setUser(port, 'resetpass >another-secret')
      await call('client', 'kill', 'user', 'app')
    }
    await ridesOut(app, /WRONGPASS/, changePassword, mend)
  })

  test('a denied command leaves nothing half-written', async () => {
    const { port, config } = await until(startRedis())
    await setUser(port)
    const { multitenancy, ...ledger } = await withLedger()
    const more = { ...ledger, multitenancy: { ...multitenancy, resilience: { timeout: 1000 } } }
    const { quotas } = await bootAdmin(onRedis({ ...config, ...LOGIN }, more))
    await quotas.consume(acme, 'daily')
    await setUser(port, '-rpush')
    assert.equal((await quotas.attempt(acme, { daily: 1 })).degraded, true)
    await setUser(port)
    assert.equal(await eventually(() => quotas.getUsage(acme, 'daily')), 2)
  })

  test('a Redis that is full, read-only, silent, loading or gone is an outage', async () => {
    const slow = ['--key-load-delay', '100000', '--loading-process-events-interval-bytes', '1024']
    const redis = await until(startRedis([...slow, '--rdbcompression', 'no']))
    const starts = async (config: object = redis.config) => {
      const multitenancy = { resilience: { timeout: 200 } }
      const { app } = await bootAdmin(onRedis(config, { multitenancy }))
      assert.equal((await health()).status, 'warning')
      await app.terminate()
    }

    await redis.call('config', 'set', 'maxmemory', 1)
    await starts()
    await redis.call('config', 'set', 'maxmemory', 0)
    await redis.call('replicaof', HOST, await freePort())
    await starts()
    await redis.call('replicaof', 'no', 'one')
    const proxy = await until(startProxy(redis.port))
    proxy.stall()
    await starts(proxy.config)

    await redis.call('eval', "for i = 1, 9000 do redis.call('set', i, ('x'):rep(1024)) end", 0)
    await redis.call('save')
    await redis.kill()
    await starts()
    // A loading Redis accepts connections, but answers no ping.
    await Object.assign(redis, { ping: () => isListening(redis.port) }).start()
    await starts()
  })
})

test.group('A Redis that serves the app on its own terms', (group) => {
  group.tap((one) => one.skip(!has('redis-server')))

  test('doctor warns of what INFO and SCAN are needed for', async () => {
    const { port, config } = await until(startRedis())
    await setUser(port)
    const app = { ...config, ...LOGIN, enableReadyCheck: false }
    const { ace } = await bootAce(onRedis(app, await withLedger()))
    assert.doesNotMatch((await ace('doctor')).text, /INFO|SCAN/)

    await setUser(port, '-info -scan')
    const { code, text } = await ace('doctor')
    assert.match(text, /Eviction could not be checked.*\n.*denies SCAN/)
    assert.equal(code, 0)
    assert.equal((await health()).status, 'ok')
  })

  const layouts = {
    server: async () => {
      const { port, config } = await until(startRedis())
      return { ports: [port], config: { ...config, ...LOGIN } }
    },
    cluster: async () => {
      const { nodes, config } = await until(startCluster())
      const clusterOptions = { redisOptions: { ...LOGIN } }
      return { ports: nodes.map(({ port }) => port), config: { ...config, clusterOptions } }
    },
  }
  for (const [name, start] of Object.entries(layouts)) {
    test(`${name}: the app changes its login while it runs`, async () => {
      const { ports, config } = await start()
      const onAll = (...args: [string, ...string[]]) =>
        Promise.all(ports.map((port) => redisCall(port, ...args)))
      for (const port of ports) await setUser(port)
      const { quotas, app } = await bootAdmin(onRedis(config))
      const redis: any = await app.container.make('redis' as any)
      const { ioConnection } = redis.doNotLogErrors().connection()
      await ioConnection.ping()
      const inConfig = redis.managerConfig.connections.main
      const places = [
        ioConnection.options.redisOptions ?? ioConnection.options,
        inConfig.clusterOptions?.redisOptions ?? inConfig,
      ]

      let calls = 0
      const isCounted = async () => {
        await quotas.attempt(acme, { daily: 1 })
        calls++
        assert.equal(await eventually(() => quotas.getUsage(acme, 'daily')), calls)
      }
      for (const [round, place] of [...places, ...places].entries()) {
        place.password = `token-${round}`
        await onAll('acl', 'setuser', 'app', 'resetpass', `>${place.password}`)
        await onAll('client', 'kill', 'user', 'app')
        await isCounted()
      }

      // The old user stays connected, with no permissions.
      await onAll('acl', 'setuser', 'next', 'on', `>${RIGHT}`, 'allkeys', '+@all')
      Object.assign(places[0], { username: 'next', password: RIGHT })
      await onAll('acl', 'setuser', 'app', '-@scripting')
      await isCounted()
      await eventually(() => ioConnection.ping())
    })
  }
})

test.group('A database that refuses the app', () => {
  const app = { user: 'app', password: RIGHT }
  const ledger = { ledger: { flushEvery: 50 } }

  async function asOwner(config: any) {
    await migrate(config)
    const db = knex({ ...config, connection: { ...config.connection } })
    getActiveTestOrFail().cleanup(() => db.destroy())
    return (sql: string) => db.raw(sql).then(() => {})
  }

  test('PostgreSQL', async () => {
    const { config, dir } = await until(startPostgres())
    const sql = await asOwner(config)
    const rules = join(dir, 'data/pg_hba.conf')
    writeFileSync(rules, `host all app all scram-sha-256\n${readFileSync(rules)}`)
    await sql(`create role app login password '${RIGHT}'; select pg_reload_conf()`)

    await refuses(onSql(config, { user: 'nobody' }), /role "nobody" does not exist/)
    await refuses(onSql(config, { ...app, password: WRONG }), /"password"/)
    await refuses(onSql(config, { user: 'app' }), /"password"/)
    await refuses(onSql(config, { database: 'other' }), /check "database"/)
    await refuses(onSql(config, app), /lacks a privilege.*quota_records/)
    const grant = () => sql('grant all on all tables in schema public to app')
    await grant()
    await counts(onSql(config, app))
    await refuses(onSql(config, app, ledger), /lacks a privilege.*sequence quota_journal/)
    await sql('grant usage on all sequences in schema public to app')
    await counts(onSql(config, app, ledger))

    const revoke = () => sql('revoke update on quota_records from app')
    await ridesOut(onSql(config, app), /permission denied/, revoke, grant)
    await sql('alter role app set default_transaction_read_only = on')
    await (await bootAdmin(onSql(config, app))).app.terminate()
  }).skip(!has('initdb'))

  test('MySQL', async () => {
    const { config } = await until(startMysql())
    Object.assign(config.connection, { allowPublicKeyRetrieval: true })
    const sql = await asOwner(config)
    await sql(`create user app identified by '${RIGHT}'`)

    await refuses(onSql(config, { ...app, allowPublicKeyRetrieval: false }), /check "ssl"/)
    await refuses(onSql(config, { ...app, password: WRONG }), /"password"/)
    await refuses(onSql(config, { database: 'other' }), /check "database"/)
    await refuses(onSql(config, app), /check "database"/)
    await sql('grant select, insert, update on app.* to app')
    await refuses(onSql(config, app), /lacks a privilege.*DELETE command denied/)
    await sql('grant delete on app.* to app')
    await counts(onSql(config, app, ledger))
  }).skip(!has('mysqld'))

  test('SQLite: a missing table fails the calls, and a migration mends it', async () => {
    const { config } = await until(startSqlite())
    const filename = join(config.connection.filename, '../missing/app.sqlite3')
    await refuses(onSql(config, { filename }), /check "filename"/)

    const { quotas, logs } = await bootAdmin(onSql(config))
    assert.match(logs[0].err.message, /migration:run/)
    await assert.rejects(quotas.consume(acme, 'daily'), { status: 500 })
    await migrate(config)
    assert.equal(await quotas.consume(acme, 'daily'), 1)
  })
})
