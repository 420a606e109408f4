import { mkdtempSync, readFileSync, readdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from '@japa/runner'
import { enforceQuota, requireFeature, skipQuota } from 'adonisjs-tenant-quotas/middleware'
import { has } from '../helpers/servers.js'
import { bootAce } from './ace.js'
import { withLedger, withRedis } from './admin_app.js'

const acme = { id: 'acme' }

test.group('Ace commands', () => {
  test('usage prints bars and refusals, or the JSON of the route', async ({ assert }) => {
    const { ace, quotas, send } = await bootAce()
    await quotas.attempt(acme, { calls: 5, daily: 100 })
    await quotas.attempt(acme, { daily: 1 })

    const { code, text } = await ace('usage', ['acme'])
    assert.equal(code, 0)
    assert.match(text, /calls.*█{10}\)░{10} 50%/)
    assert.include(text, 'since 2031-03-10 12:00:00 UTC, and frees at 2031-03-11 00:00:00 UTC')
    const json = JSON.parse((await ace('usage', ['big', '--json'])).text)
    assert.deepEqual(json, (await send('GET', '/tenants/big/quotas')).data)
  })

  test('set and grant change usage and say who did', async ({ assert }) => {
    const { ace, quotas, send } = await bootAce(await withLedger())
    await ace('set', ['007', 'Seats', '2'])
    const grant = ['007', 'daily', '50', '--id=0012', '--expires-at=2031-04-01']
    assert.include((await ace('grant', grant)).text, 'Granted, with the id 0012')
    assert.include((await ace('grant', grant)).text, 'was granted before')

    const { usage, statuses } = await quotas.snapshot({ id: '007' })
    assert.deepEqual([usage.seats, statuses[1].credits], [2, 50])
    assert.match((await send('GET', '/tenants/007/quotas/changes')).data[0].actor, /ace/)
  })

  test('amounts and dates are read as they are typed', async ({ assert }) => {
    const { ace, quotas, send } = await bootAce(await withLedger())
    await ace('set', ['acme', 'seats', '1e3'])
    await ace('grant', ['acme', 'daily', '1,000,000', '--expires-at=2031/4/1 8:00 +02:00'])
    assert.equal(await quotas.getUsage(acme, 'seats'), 1000)
    assert.containSubset((await send('GET', '/tenants/acme/quotas/changes')).data[0], {
      amount: 1_000_000,
      expiresAt: '2031-04-01T06:00:00.000Z',
    })
  })

  test('reset asks first, unless forced', async ({ assert }) => {
    const { ace, quotas } = await bootAce()
    await quotas.attempt(acme, { calls: 5, daily: 5 })
    const answer = (how: string) => (command: any) =>
      command.prompt.trap('Reset daily of tenant acme?')[how]()

    assert.equal((await ace('reset', ['acme', 'daily'], answer('reject'))).code, 1)
    assert.equal(await quotas.getUsage(acme, 'daily'), 5)
    await ace('reset', ['acme', 'daily'], answer('accept'))
    assert.containSubset((await quotas.snapshot(acme)).usage, { calls: 5, daily: 0 })
    await ace('reset', ['acme', '--force'])
    assert.equal(await quotas.getUsage(acme, 'calls'), 0)
  })

  test('forget asks first, and takes a subject alone', async ({ assert }) => {
    const { ace, quotas } = await bootAce()
    const login = () => quotas.attempt(null, { login: 1 }, { subjects: { ip: '203.0.113.9' } })
    await Promise.all([login(), login(), quotas.attempt(acme, { daily: 5 })])
    const answer = (how: string) => (command: any) =>
      command.prompt.trap('Erase tenant acme for good?')[how]()

    await ace('forget', ['--subject=ip=203.0.113.9', '--yes'])
    assert.isTrue((await login()).allowed)
    assert.include((await ace('forget', ['--yes'])).text, 'Give a tenant')
    assert.equal((await ace('forget', ['acme'], answer('reject'))).code, 1)
    assert.equal(await quotas.getUsage(acme, 'daily'), 5)
    await ace('forget', ['acme'], answer('accept'))
    assert.equal(await quotas.getUsage(acme, 'daily'), 0)

    quotas.fake()
    await quotas.consume(acme, 'daily')
    await quotas.forget(acme)
    assert.equal(await quotas.getUsage(acme, 'daily'), 0)
  })

  test('a subject is shown and unblocked', async ({ assert }) => {
    const { ace, quotas } = await bootAce()
    const login = () => quotas.attempt(null, { login: 1 }, { subjects: { ip: '203.0.113.9' } })
    await login()
    await login()
    assert.include((await ace('usage', ['--subject=ip=203.0.113.9'])).text, 'blocked until')
    await ace('reset', ['--subject=ip=203.0.113.9', '--force'])
    assert.isTrue((await login()).allowed)
  })

  test('bad input exits 1 with its cause, and changes nothing', async ({ assert }) => {
    const { ace, quotas } = await bootAce()
    await quotas.attempt(acme, { calls: 5, seats: 1 })
    const before = await quotas.snapshot(acme)
    for (const [[name, ...args], cause] of [
      [['usage', 'nobody'], 'No tenant has the id'],
      [['usage'], 'Give a tenant'],
      [['set', 'acme', 'seats', '1.5'], 'whole number'],
      [['set', 'acme', 'seats', '50.000'], 'thousands or decimals'],
      [['reset', '--subject=ip=203.0.113', '--force'], 'a whole address'],
      [['set', 'acme', 'seats', '0x10'], 'whole number'],
      [['set', 'acme', 'seats', '1', '000'], 'Too many arguments'],
      [['set', 'acme', 'nope', '1'], 'Unknown quota'],
      [['set', 'acme', 'calls', '1'], 'counter hides'],
      [['reset', 'acme', ' ', '--force'], "a quota's name"],
      [['reset', 'acme', '--subject=user', '--force'], 'kind=id'],
      [['grant', 'acme', 'daily', '5', '--expires-at=tomorrow'], 'ISO 8601'],
      [['export'], 'needs the ledger'],
    ] as [string[], string][]) {
      const { code, text } = await ace(name, args)
      assert.include(text, cause)
      assert.equal(code, 1)
    }
    assert.deepEqual(await quotas.snapshot(acme), before)
  })

  test('control characters in an id are spelled out', async ({ assert }) => {
    const { ace } = await bootAce()
    const id = 'a\u001b[2J\u009b\r\u202eb'
    for (const args of [[id], [`nobody${id}`], ['acme', `--subject=user=${id}`, '--json']]) {
      const { text } = await ace('usage', args)
      assert.include(text, '\\u202eb')
      for (const char of '\u001b\u009b\r\u202e') assert.notInclude(text, char)
    }
  })

  test('plans are compared', async ({ assert }) => {
    const { text } = await (await bootAce()).ace('plans')
    assert.include(text, 'calls|last 24 hours|10 per 24 hours|Unlimited')
    assert.include(text, 'sso|feature|no|yes')
  })

  test('export writes a whole file or none', async ({ assert, cleanup }) => {
    const { ace, quotas, clock } = await bootAce(await withLedger())
    const dir = mkdtempSync(join(tmpdir(), 'quotas-'))
    cleanup(() => rmSync(dir, { recursive: true }))
    await quotas.track(acme, 'daily', 120)
    clock.time += 2 * 86_400_000

    assert.include((await ace('export', [`--output=${dir}/usage.jsonl`])).text, 'Rows exported: 1')
    assert.equal(JSON.parse(readFileSync(`${dir}/usage.jsonl`, 'utf8')).overage, 20)
    assert.equal((await ace('export', [`--output=${dir}/no/folder.csv`])).code, 1)
    assert.equal((await ace('export', [`--output=${dir}/a.csv`, '--from=soon'])).code, 1)
    assert.deepEqual(readdirSync(dir), ['usage.jsonl'])
  })

  test('doctor passes a sound app', async ({ assert }) => {
    const { code, text } = await (await bootAce(await withLedger())).ace('doctor')
    assert.equal(code, 0, text)
  })

  test('doctor finds unknown names on routes, and missing tables', async ({ assert }) => {
    const { ace } = await bootAce({
      ...(await withLedger({ migrated: false })),
      routes(router) {
        router.group(() => router.post('/a', () => 'a')).use(enforceQuota(['daily', 'dayly']))
        router.get('/b', () => 'b').use([requireFeature('ssso'), skipQuota('cals')])
      },
    })
    const { code, text } = await ace('doctor')
    assert.equal(code, 1)
    for (const line of [
      /POST \/a: Unknown quota 'dayly'/,
      /'ssso'/,
      /'cals'/,
      /Ledger: .*migration/,
    ]) {
      assert.match(text, line)
    }
  })

  test('doctor finds an evicting Redis, and then a dead one', async ({ assert }) => {
    const evicting = ['--maxmemory', '100mb', '--maxmemory-policy', 'allkeys-lru']
    const { redis, ...options } = await withRedis(evicting)
    const { ace } = await bootAce(options)
    assert.containSubset(await ace('doctor'), {
      code: 1,
      text: (t: string) => /noeviction/.test(t),
    })
    await redis.kill()
    assert.include((await ace('doctor')).text, 'redis is not answering')
    assert.equal((await ace('usage', ['acme'])).code, 1)
  }).skip(!has('redis-server'))
})
