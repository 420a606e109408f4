import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from '@japa/runner'
import { bootAce } from './ace.js'
import { withLedger } from './admin_app.js'

const HOSTILE = '=1,\u001b[2J\u009b'
const HISTORY = '/tenants/acme/quotas/history?quota=daily'

async function boot() {
  const ledger = await withLedger()
  const daily = { mode: 'fixed-window', window: 'day', dimensions: ['model', 'user'] }
  const app = await bootAce({
    ...ledger,
    multitenancy: { ...ledger.multitenancy, quotas: { daily } },
  })
  const calls = [{ model: 'a', user: 'ann' }, { model: HOSTILE, user: 'ann' }, { model: 'a' }]
  for (const [index, dimensions] of calls.entries())
    await app.quotas.track({ id: 'acme' }, 'daily', 2 ** index, { dimensions })
  app.clock.time += 2 * 86_400_000
  // An export flushes.
  await app.send('GET', '/export')
  return app
}

test.group('dimensions for operators', () => {
  test('the routes group and filter', async ({ assert }) => {
    const { send } = await boot()
    const start = '2031-03-10T00:00:00.000Z'
    assert.deepEqual((await send('GET', `${HISTORY}&groupBy=user`)).data, [
      { start, amount: 3, dimensions: { user: 'ann' } },
      { start, amount: 4, dimensions: { user: null } },
    ])
    const filtered = await send('GET', `${HISTORY}&where={"model":"a","user":null}`)
    assert.deepEqual(filtered.data, [{ start, amount: 4 }])

    const { body } = await send('GET', '/export?groupBy=model,user&format=jsonl')
    assert.lengthOf(JSON.parse(body).breakdown, 3)
    assert.match((await send('GET', '/export?groupBy=user')).body, /,breakdown\n.*""ann""/)

    const mistakes = ['groupBy=', 'groupBy=modle', 'where=a', 'where=[]', 'where={"model":{}}']
    for (const query of mistakes)
      assert.equal((await send('GET', `${HISTORY}&${query}`)).status, 422, query)
    assert.equal((await send('GET', '/export?groupBy=modle')).status, 422)
  })

  test('the commands do, and print no control character', async ({ assert, cleanup }) => {
    const { ace } = await boot()
    const history = (...more: string[]) => ace('history', ['acme', 'daily', ...more])
    const { text } = await history('--group-by=model,user')
    assert.include(text, '2031-03-10 00:00:00 UTC|"a"|null|4')
    assert.include(text, '"=1,\\u001b[2J\\u009b"|"ann"|2')
    const amounts = async (...where: string[]) => {
      const printed = await history('--json', ...where.map((one) => `--where=${one}`))
      return JSON.parse(printed.text).map(({ amount }: any) => amount)
    }
    assert.deepEqual(await amounts(`model=${HOSTILE}`), [2])
    assert.deepEqual(await amounts('model=a', 'user='), [4])
    assert.include((await history('--to=2031-01-01')).text, 'No usage')
    assert.include((await history('--where=model')).text, 'name=value')
    assert.include((await history('--group-by=modle')).text, 'Unknown dimension')

    const dir = mkdtempSync(join(tmpdir(), 'quotas-'))
    cleanup(() => rmSync(dir, { recursive: true }))
    await ace('export', ['--group-by=user', `--output=${dir}/usage.csv`])
    assert.match(readFileSync(`${dir}/usage.csv`, 'utf8'), /,breakdown\n.*""ann""/)
  })
})
