import { test } from '@japa/runner'
import { bootAce } from './ace.js'
import { START, quotasConfig } from './admin_app.js'

const base = quotasConfig({ time: START })

test.group('admin lists and search', () => {
  test('a search puts the exact id first, and passes text as text', async ({ assert }) => {
    const all = Array.from({ length: 30 }, (_, id) => ({ id, name: `Team\u001b ${id}` }))
    const patterns: string[] = []
    const tenants = {
      find: (id: string) => all.find((one) => String(one.id) === id),
      search(text: string, { pattern, limit }: { pattern: string; limit: number }) {
        patterns.push(pattern)
        if (text === 'fail') throw new Error('a secret')
        return all
          .filter(({ name }) => name.includes(text))
          .slice(0, limit)
          .reverse()
      },
    }
    const { send, ace } = await bootAce({ multitenancy: { tenants } })
    const search = (text: string) => send('GET', `/search?text=${encodeURIComponent(text)}`)

    assert.deepEqual(
      (await search(' 7 ')).data.map(({ id }: any) => id),
      ['7', '27', '17']
    )
    assert.deepEqual((await search('Team')).body.meta, { exact: false, hasMore: true })
    await search('5%_!')
    assert.equal(patterns.at(-1), '%5!%!_!!%')
    assert.equal((await search(' ')).status, 422)
    assert.equal((await search('fail')).error.message, `"tenants.search" threw an error for 'fail'`)
    assert.include((await ace('tenants', ['29'])).text, '29|Team\\u001b 29')
  })

  test('neither a flood of addresses nor newer refusals push out a refused tenant', async ({
    assert,
  }) => {
    const quotas = { ...base.quotas, brief: { mode: 'fixed-window', window: 'second', limit: 1 } }
    const app = await bootAce({ multitenancy: { quotas } })
    const refuse = async (...call: Parameters<typeof app.quotas.attempt>) => {
      while ((await app.quotas.attempt(...call)).allowed);
    }
    await refuse({ id: 'acme' }, { daily: 100 })
    for (const round of [1, 2]) {
      await app.send('GET', '/refusals')
      app.clock.time += 2000
      for (let id = 0; id < 250; id++) {
        await refuse({ id: `${round}-${id}` }, { brief: 1 })
        await refuse(null, { login: 1 }, { subjects: { ip: `10.0.${round}.${id}` } })
      }
      app.clock.time += 2000
    }
    assert.containSubset((await app.send('GET', '/refusals')).body.meta, {
      total: 600,
      stillRefused: 301,
      isFull: true,
    })
    assert.include((await app.ace('refusals', ['--quota=daily'])).text, 'acme|daily|')
  })

  test('an unblock that changes nothing says so, and offers the near match', async ({ assert }) => {
    const { send, ace, quotas } = await bootAce()
    await quotas.track({ id: 'acme' }, 'perUser', 2, { subjects: { user: 'ann' } })
    const { data } = await send('POST', '/subjects/reset', {
      per: 'user',
      subject: 'Ann',
      tenant: 'acme',
    })
    assert.containSubset(data, { counted: false, matches: [{ per: 'user', subject: 'ann' }] })
    const { text } = await ace('reset', ['acme', '--subject=user=Ann', '--force'])
    assert.include(text, `Did you mean user 'ann' of tenant 'acme'?`)
    assert.notInclude(text, 'Usage is reset')
  })

  test('a limit is put in words, and a pool is listed in place of what draws on it', async ({
    assert,
  }) => {
    const quotas = {
      seats: { mode: 'snapshot', unit: 'Seats', limit: 1 },
      rate: { mode: 'token-bucket', unit: 'requests', limit: { rate: 10, burst: 50 } },
      pool: { mode: 'billing-period', label: 'AI credits', limit: 1000, grace: 0.2 },
      images: { mode: 'billing-period', draws: { from: 'pool', cost: 5 } },
      jobs: { mode: 'concurrency', limit: 2 },
    }
    const plans = { defaultPlan: 'free', definitions: { free: { limits: {} } } }
    const app = await bootAce({ multitenancy: { quotas, plans } })
    await app.quotas.track({ id: 'acme' }, 'images', 10)
    const listed = (await app.send('GET', '/tenants')).data.map(({ meter }: any) => meter.label)
    assert.deepEqual(listed, ['AI credits'])

    const { data } = await app.send('GET', '/plans')
    assert.deepEqual(
      Object.values(data.plans[0].limits).map(({ text }: any) => text),
      [
        'up to 1 Seat',
        '10 requests per second, burst 50',
        '1,000 per billing period + 20% grace',
        'Paid from AI credits',
        'up to 2 at once',
      ]
    )
  })
})
