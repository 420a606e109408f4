import { rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { test } from '@japa/runner'
import { ownTenancyFiles } from '../install/app_files.js'
import { HAS_TERMINAL, PACKAGE, type TrialApp } from '../install/trial_app.js'
import { DEV_SERVER, addLucid, linkedApp, typeCheck } from './configure_app.js'

const CONFIG = 'config/multitenancy.ts'
const DATABASE = 'config/database.ts'
const TOKEN = 'MULTITENANCY_ADMIN_TOKEN'
const LIMITED_ROUTE = `import { enforceQuota } from '${PACKAGE}/middleware'
router.get('/things', () => 'things').use(enforceQuota('apiRequests'))
`

const migrations = (app: TrialApp) =>
  Object.keys(app.files()).flatMap((name) => /_create_quota_(\w+)_tables/.exec(name)?.[1] ?? [])

const limitARoute = (app: TrialApp) =>
  app.write({ 'start/routes.ts': app.read('start/routes.ts') + LIMITED_ROUTE })

test.group('configure: a new app', () => {
  test('type-checks and boots, and its placeholders say what to fill in', async ({ assert }) => {
    const app = linkedApp()
    await addLucid(app)
    const output = await app.configure('--with=quotas,ledger')
    assert.match(output, /Next steps[^]*tenants\.resolve[^]*migration:run[^]*quotas:doctor/)
    assert.include(app.read(CONFIG), 'stores.database()')

    await limitARoute(app).ace('migration:run')
    await typeCheck(app)
    await app.serve(DEV_SERVER, {}, async (url) => {
      assert.include(await (await fetch(`${url}/things`)).text(), 'Fill in tenants.resolve')
      const admin = `${url}/admin/multitenancy`
      const headers = { authorization: `Bearer ${app.dotEnv[TOKEN]}` }
      assert.equal((await fetch(admin)).status, 401)
      assert.equal((await fetch(admin, { headers })).status, 200)
    })
    const { output: usage } = await app.attempt(['node', 'ace', 'quotas:usage', '1'])
    assert.include(usage, 'Fill in tenants.find')

    await app.ace('migration:rollback')
    await app.ace('migration:run')
  })

  test('with no store to pick, it boots in development and not in production', async ({
    assert,
  }) => {
    const app = linkedApp()
    await app.configure('--with=quotas')
    assert.include(await app.configure('--with=quotas', '--force'), 'production will not start')
    await typeCheck(app)
    await app.ace('quotas:plans')
    app.edit('.env', /NODE_ENV=\w+/, 'NODE_ENV=production')
    const { output } = await app.attempt(['node', 'ace', 'quotas:plans'])
    assert.include(output, 'the app has no Redis')
  })

  test('a second run changes nothing, and the token stays in .env', async ({ assert }) => {
    const app = linkedApp()
    await addLucid(app)
    await app.configure('--with', ' Quotas ', '--with=LEDGER')
    const files = app.files()
    assert.sameMembers(migrations(app), ['store', 'ledger'])
    assert.match(app.dotEnv[TOKEN]!, /^[0-9a-f]{48}$/)
    assert.deepEqual(
      Object.keys(files).filter((name) => files[name].includes(app.dotEnv[TOKEN]!)),
      ['.env']
    )

    await app.configure('--with=quotas,ledger', '--store=database')
    await app.configure('--with=quotas', '--force')
    assert.deepEqual(app.files(), files)
  })

  test('a missing token stops the app, and configure makes a new one', async ({ assert }) => {
    const app = linkedApp()
    await app.configure('--store=memory', '--with=quotas')
    const { APP_KEY, [TOKEN]: first } = app.dotEnv
    rmSync(join(app.root, '.env'))

    const env = { APP_KEY, NODE_ENV: 'production' }
    const { status, output } = await app.attempt(['node', ...DEV_SERVER], { env })
    assert.equal(status, 1)
    assert.include(output, `Missing environment variable "${TOKEN}"`)

    await app.configure('--with=quotas')
    assert.lengthOf(app.dotEnv[TOKEN]!, 48)
    assert.notEqual(app.dotEnv[TOKEN], first)
    assert.equal(statSync(join(app.root, '.env')).mode & 0o077, 0)
  })

  test('prefers Redis, and then publishes no migration', async ({ assert }) => {
    const app = linkedApp()
    await addLucid(app)
    await app.ace('configure', '@adonisjs/redis')
    await app.configure()
    assert.include(app.read(CONFIG), 'stores.redis()')
    assert.isEmpty(migrations(app))
    assert.notProperty(app.dotEnv, TOKEN)
    await typeCheck(app)
  })

  test('on libsql, it picks the SQL store', async ({ assert }) => {
    const app = linkedApp()
    await addLucid(app)
    app.edit(DATABASE, 'better-sqlite3', 'libsql')
    await app.configure('--with=ledger')
    assert.include(app.read(CONFIG), 'stores.database()')
    assert.sameMembers(migrations(app), ['store', 'ledger'])
  })

  test('on mssql, it publishes neither the SQL store nor the ledger', async ({ assert }) => {
    const app = linkedApp()
    await addLucid(app)
    app.edit(DATABASE, 'better-sqlite3', 'mssql')
    const files = app.files()
    for (const flag of ['--store=database', '--with=ledger']) {
      const { status, output } = await app.attempt(['node', 'ace', 'configure', PACKAGE, flag])
      assert.equal(status, 1)
      assert.match(output, /mssql cannot hold the .*PostgreSQL, MySQL or SQLite/)
      assert.deepEqual(app.files(), files)
    }

    assert.include(await app.configure('--with=quotas'), 'production will not start')
    assert.isEmpty(migrations(app))
    await app.ace('quotas:plans')
  })

  test('with mssql as one of two connections, it goes by the default one', async ({ assert }) => {
    const app = linkedApp()
    await addLucid(app)
    app.edit(DATABASE, 'connections: {', "connections: {\n    legacy: { client: 'mssql' },")
    await app.configure()
    assert.include(app.read(CONFIG), 'stores.database()')

    app.edit(DATABASE, "connection: 'sqlite'", "connection: 'legacy'")
    const output = await app.configure('--with=ledger')
    assert.include(output, 'set "connection" for the SQL store and the ledger')
  })

  test('names the packages that the app lacks', async ({ assert }) => {
    const output = await linkedApp().configure('--store=redis', '--with=ledger')
    assert.include(output, 'node ace add @adonisjs/redis')
    assert.include(output, 'node ace add @adonisjs/lucid')
  })

  test('asks for the store in a terminal, and offers what is missing', async ({ assert }) => {
    const app = linkedApp()
    const output = await app.configureInTerminal('', [
      ['Where should usage be counted?', '\r'],
      ['Install @adonisjs/redis?', 'n'],
    ])
    assert.include(output, 'node ace add @adonisjs/redis')
    assert.include(app.read(CONFIG), 'stores.redis()')
  }).skip(!HAS_TERMINAL)

  test('refuses {0}, and writes nothing')
    .with([
      ['an unknown extra', ['--store=memory', '--with=quotas,qoutas'], `--with value 'qoutas'`],
      ['an unknown store', ['--store=mongo'], `--store value 'mongo'`],
      ['two stores', ['--store=redis', '--store=memory'], 'one value'],
      ['an empty flag', ['--store=memory', '--with'], '--with needs a value'],
      ['an unknown flag', ['--stroe=memory'], `'--stroe'`],
      ['a list with a space', ['--store=memory', '--with=quotas,', 'ledger'], `'ledger'`],
    ] as [string, string[], string][])
    .run(async ({ assert }, [, flags, message]) => {
      const app = linkedApp()
      const files = app.files()
      const { status, output } = await app.attempt(['node', 'ace', 'configure', PACKAGE, ...flags])
      assert.equal(status, 1)
      assert.include(output, message)
      assert.deepEqual(app.files(), files)
    })
})

test.group('configure: an app that has a config', () => {
  test('later flags add to it, and keep what was edited', async ({ assert }) => {
    const app = linkedApp()
    await addLucid(app)
    await app.configure('--store=memory')
    app.edit(CONFIG, 'tenant.plan', 'tenant.tier')
    app.edit(CONFIG, '  tenants: {', '  // ledger: {},\n  tenants: {')

    await app.configure('--with=ledger')
    await app.configure('--with=quotas,ledger')
    assert.lengthOf(app.read(CONFIG).match(/^ {2}ledger: \{\},$/gm)!, 1)
    assert.match(app.read(CONFIG), /stores\.memory\(\)[^]*tenant\.tier[^]*uploads/)
    assert.deepEqual(migrations(app), ['ledger'])
    await typeCheck(limitARoute(app))

    app.edit(CONFIG, 'uploads: 100', 'uploads: 7')
    const edited = app.read(CONFIG)
    const output = await app.configure('--with=quotas', '--store=database')
    assert.include(output, 'set "store: stores.database()"')
    assert.sameMembers(migrations(app), ['store', 'ledger'])
    assert.equal(app.read(CONFIG), edited)
  })

  test("the app's own file is kept, and what is printed completes it", async ({ assert }) => {
    const app = linkedApp(ownTenancyFiles(7))
    await addLucid(app)
    const own = app.read(CONFIG)
    await app.configure('--with=quotas', '--force')
    assert.equal(app.read(CONFIG), own)

    const { status, output } = await app.attempt(['node', ...DEV_SERVER])
    assert.equal(status, 1)
    assert.include(output, 'needs a "tenantQuotas" key')

    const printed = await app.configure('--with=quotas')
    assert.notInclude(printed, 'resolve')
    app.pasteConfig(printed)
    await app.configure('--with=ledger', '--force')
    assert.match(app.read(CONFIG), /schemaPrefix[^]*defineQuotas\(\{\n.*\n {2}ledger: \{\}/)

    await typeCheck(limitARoute(app))
    await app.ace('migration:run')
    await app.serve(DEV_SERVER, {}, async (url) => {
      const reply = await fetch(`${url}/things`, { headers: { authorization: 'Bearer acme' } })
      assert.equal(reply.headers.get('x-ratelimit-remaining'), '9999')
    })
  })

  test('admin routes behind a guard of its own get no token', async ({ assert }) => {
    const app = linkedApp({ 'start/admin.ts': 'multitenancyAdminRoutes({ middleware: [staff] })' })
    await app.configure('--store=memory', '--with=quotas')
    assert.notProperty(app.files(), 'start/quotas_admin.ts')
    assert.notProperty(app.dotEnv, TOKEN)
  })
})
