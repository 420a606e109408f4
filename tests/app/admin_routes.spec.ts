import { test } from '@japa/runner'
import { PREFIX, TOKEN, bootAdmin, openapi } from './admin_app.js'

const acme = { id: 'acme' }

test.group('admin routes', () => {
  test('the OpenAPI file lists exactly the routes there are', async ({ assert }) => {
    const { router } = await bootAdmin()
    const served = router
      .toJSON()
      .root.filter(({ pattern }) => pattern.startsWith(PREFIX))
      .map(({ methods, pattern }) => `${methods[0]} ${pattern.slice(PREFIX.length) || '/'}`)
    const described = Object.entries<object>(openapi.paths).flatMap(([path, item]) =>
      Object.keys(item)
        .filter((key) => key !== 'parameters')
        .map((method) => `${method.toUpperCase()} ${path.replace('{tenantId}', ':tenantId')}`)
    )
    assert.sameMembers(served, described)
  })

  test('read, set and reset one tenant', async ({ assert }) => {
    const { send, quotas } = await bootAdmin()
    await quotas.track(acme, 'calls', 4)
    await quotas.track({ id: 'other' }, 'calls', 7)

    const { data } = await send('GET', '/tenants/acme/quotas')
    assert.containSubset(data, { plan: 'starter', limits: { calls: 10 }, usage: { calls: 4 } })
    assert.isNull((await send('GET', '/tenants/big/quotas')).data.limits.calls)

    const set = await send('PUT', '/tenants/acme/quotas/usage', { quota: ' SEATS', value: '2' })
    assert.deepEqual(set.data.usage, { calls: 4, daily: 0, seats: 2 })
    const one = await send('POST', '/tenants/acme/quotas/reset', { quota: 'calls' })
    assert.deepEqual(one.data.usage, { calls: 0, daily: 0, seats: 2 })
    assert.equal((await send('POST', '/tenants/acme/quotas/reset')).data.usage.seats, 0)
    assert.equal(await quotas.getUsage({ id: 'other' }, 'calls'), 7)
    assert.equal((await send('GET', '/tenants/nobody/quotas')).status, 404)
  })

  test('wrong input is 422 and changes nothing: body parser {$self}')
    .with(['present', 'absent'])
    .run(async ({ assert }, parser) => {
      const { send, quotas, url } = await bootAdmin({
        // With no methods to parse, the parser leaves every body unread.
        routes: (_, app) => parser === 'absent' && app.config.set('bodyparser.allowedMethods', []),
      })
      await quotas.attempt(acme, { daily: 5, seats: 1, everyone: 9 })
      const form = { 'content-type': 'application/x-www-form-urlencoded' }
      const resets = [5, null, '', ' ', false, [], {}, ['daily'], 'nope', 'everyone', '__proto__']
      const values = [-1, 1.5, '', null, true, '50.000', '0x10', [1], 2 ** 53, undefined]
      const wrong: Parameters<typeof send>[] = [
        ...resets.map((quota): any => ['POST', 'reset', { quota }]),
        ...values.map((value): any => ['PUT', 'usage', { quota: 'seats', value }]),
        ['POST', 'reset', { qouta: 'daily' }],
        ['POST', 'reset', '{"__proto__":{"quota":"daily"}}'],
        ['POST', 'reset', []],
        ['POST', 'reset?quota=daily'],
        ['POST', 'reset', '{"quota":"daily"}', form],
        ['POST', 'reset', 'quota=daily', form],
        ['POST', 'reset', 'daily', { 'content-type': 'text/plain' }],
        ['POST', 'reset', 'daily', { 'content-type': 'application/octet-stream' }],
        ['PUT', 'usage'],
        ['PUT', 'usage', { quota: 'everyone', value: 0 }],
        ['PUT', 'usage', { quota: 'perUser', value: 0 }],
        ['POST', 'grants', { quota: 'seats', amount: 1 }],
        ['POST', 'grants', { quota: 'daily', amount: 0 }],
        ['POST', 'grants', { quota: 'daily', amount: 1, expiresAt: '01/02/2032' }],
        ['POST', 'grants', { quota: 'daily', amount: 1, expiresAt: '2020-01-01' }],
        ['GET', 'history?quota=daily&quota=calls'],
      ]
      if (parser === 'absent') wrong.push(['POST', 'reset', 'null'])

      const before = await quotas.snapshot(acme)
      for (const [method, path, ...rest] of wrong) {
        const { status } = await send(method, `/tenants/acme/quotas/${path}`, ...rest)
        assert.equal(status, 422, JSON.stringify([method, path, rest]))
      }
      // The app's parser, if it has one, turns this away before the admin routes see it.
      const broken = await fetch(`${url}${PREFIX}/tenants/acme/quotas/reset`, {
        method: 'POST',
        headers: { 'authorization': `Bearer ${TOKEN}`, 'content-type': 'application/json' },
        body: '{"quota":',
      })
      assert.equal(broken.status, parser === 'absent' ? 422 : 400)
      assert.deepEqual(await quotas.snapshot(acme), before)
      assert.equal(await quotas.getUsage(null, 'everyone'), 9)

      const right = await send('POST', '/tenants/acme/quotas/reset', { quota: 'daily' })
      assert.containSubset(right.data.usage, { daily: 0, seats: 1 })
    })

  test('an error names the field and the value', async ({ assert }) => {
    const { send } = await bootAdmin()
    const { error } = await send('POST', '/tenants/acme/quotas/reset', { quota: 5 })
    assert.equal(error.message, `"quota" must be a quota's name, not 5`)
  })

  test("a value that an undeclared quota's counter would hide is refused", async ({ assert }) => {
    const { send, quotas } = await bootAdmin()
    const put = (value: number) =>
      send('PUT', '/tenants/acme/quotas/usage', { quota: 'calls', value })
    assert.equal((await put(3)).data.usage.calls, 3)
    await quotas.track(acme, 'calls')
    assert.containSubset(await put(8), { status: 422, error: { code: 'E_USAGE_HIDDEN' } })
  })

  test('any id reaches its own tenant', async ({ assert }) => {
    const { send, quotas } = await bootAdmin({
      routes: (router) => router.where('tenantId', /^\d+$/),
    })
    const ids = [
      'a/b',
      'a%2Fb',
      '100%',
      '%25',
      'a.b',
      'a b',
      ' a',
      'a+b',
      'a,b',
      '?#&=',
      '<b>',
      'é☃😀',
      '-',
      'a\\b',
      'a\nb',
      ':x',
      '*',
    ]
    for (const [index, id] of [...ids, '.', '..'].entries()) {
      await quotas.track({ id }, 'daily', index + 1)
      const paths = [`/tenants/-/quotas?id=${encodeURIComponent(id)}`]
      if (ids.includes(id)) paths.push(`/tenants/${encodeURIComponent(id)}/quotas`)
      for (const path of paths) {
        assert.equal((await send('GET', path)).data.usage.daily, index + 1, path)
      }
    }
  })

  test('a grant is made once and can be revoked', async ({ assert }) => {
    const { send } = await bootAdmin()
    const post = (path: string, body: object) =>
      send('POST', `/tenants/acme/quotas/${path}`, { quota: 'daily', ...body })
    const outcome = ({ body }: any) => [body.meta.applied, body.data.statuses[1].credits]
    const grant = { amount: 50, id: 'ticket/1', expiresAt: '2031-04-01' }

    assert.deepEqual(outcome(await post('grants', grant)), [true, 50])
    assert.deepEqual(outcome(await post('grants', grant)), [false, 50])
    assert.deepEqual(outcome(await post('grants', { amount: 5 })), [true, 55])
    assert.deepEqual(outcome(await post('revoke', { id: 'ticket/1' })), [true, 5])
    assert.deepEqual(outcome(await post('revoke', { id: 'ticket/1' })), [false, 5])
  })

  test('a call refused for its size is listed with the time that it will fit', async ({
    assert,
  }) => {
    const { send, quotas } = await bootAdmin()
    const options = { subjects: { user: 1 } }
    await quotas.consume(acme, 'perUser', 1, options)
    await quotas.attempt(acme, { perUser: 2 }, options)
    const [{ meter }] = (await send('GET', '/overview')).data.refused
    assert.containSubset(meter, {
      remaining: 1,
      state: 'refusing',
      freesAt: '2031-03-10T13:00:00.000Z',
    })
  })

  test('a hold that has ended does not list its tenant as near a limit', async ({ assert }) => {
    const { send, quotas } = await bootAdmin()
    await (await quotas.reserve(acme, { daily: await quotas.getLimit(acme, 'daily') })).release()
    assert.isEmpty((await send('GET', '/overview')).data.nearest.data)
  })

  test('one user is looked up and unblocked, and no other', async ({ assert }) => {
    const { send, quotas } = await bootAdmin()
    for (const user of [1, 2]) await quotas.consume(acme, 'perUser', 2, { subjects: { user } })

    const { data } = await send('GET', '/subjects?per=User&subject=1&tenant=acme')
    assert.containSubset(data.meters, [{ state: 'refusing', freesAt: '2031-03-10T13:00:00.000Z' }])
    const after = await send('POST', '/subjects/reset', { per: 'user', subject: 1, tenant: 'acme' })
    assert.containSubset(after.data.meters, [{ used: 0, state: 'ok' }])
    assert.equal(await quotas.getUsage(acme, 'perUser', { subjects: { user: 2 } }), 2)

    for (const body of [
      {},
      { tenant: 'acme', subject: '' },
      { tenant: 'acme', quota: 'daily' },
      { per: 'key' },
    ]) {
      const { status } = await send('POST', '/subjects/reset', { per: 'user', subject: 2, ...body })
      assert.equal(status, 422)
    }
  })

  test('an address is unblocked as it is typed, or the cause is named', async ({ assert }) => {
    const { send, quotas } = await bootAdmin()
    const login = (ip: string) => quotas.attempt(null, { login: 1 }, { subjects: { ip } })
    for (const [ip, subject, cause] of [
      ['203.0.113.9', '203.000.113.009'],
      ['203.0.113.9', '203.0.113.9/32'],
      ['2001:db8::1', '2001:db8::/64'],
      ['unknown', 'unknown'],
      ['203.0.113.9', '203.0.113', 'a whole address'],
      ['2001:db8::1', '2001:db8::/48', 'within one /56'],
    ]) {
      await login(ip)
      assert.isFalse((await login(ip)).allowed)
      const { status, error } = await send('POST', '/subjects/reset', { per: 'ip', subject })
      assert.equal(status, cause ? 422 : 200, subject)
      if (cause) assert.include(error.message, cause)
      assert.equal((await login(ip)).allowed, !cause, subject)
    }
  })

  test("spaces around a user's id are dropped, unless that id has usage", async ({ assert }) => {
    const { send, quotas } = await bootAdmin()
    const users = ['7', '7 '].map((user) => ({ subjects: { user } }))
    for (const options of users) await quotas.consume(acme, 'perUser', 2, options)
    const unblock = async () => {
      await send('POST', '/subjects/reset', { per: 'user', subject: '7 ', tenant: 'acme' })
      return Promise.all(users.map((options) => quotas.getUsage(acme, 'perUser', options)))
    }
    assert.deepEqual(await unblock(), [2, 0])
    assert.deepEqual(await unblock(), [0, 0])
  })

  test('a blocked address with no tenant is listed and unblocked', async ({ assert }) => {
    const { send, quotas } = await bootAdmin()
    const login = () => quotas.attempt(null, { login: 1 }, { subjects: { ip: '2001:db8::1' } })
    await login()
    await login()

    const [refusal] = (await send('GET', '/overview')).data.refused
    assert.containSubset(refusal, { tenant: null, meter: { state: 'blocked' } })
    await send('POST', '/subjects/reset', { per: 'ip', subject: refusal.subject })
    assert.isTrue((await login()).allowed)
  })
})
