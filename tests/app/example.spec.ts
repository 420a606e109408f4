import { execFile } from 'node:child_process'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { test } from '@japa/runner'
import { PASSWORD, apiKeyOf } from '../../example/database/customers.js'
import { startApp, type RunningApp } from '../../example/demo/start_app.js'
import { HOST, eventually, has, startRedis } from '../helpers/servers.js'

const scratch = () => mkdtempSync(join(tmpdir(), 'quotas-example-'))
const remove = (folder: string) => rmSync(folder, { recursive: true, force: true })

async function node(args: string[], settings: Record<string, string> = {}) {
  const env = { ...process.env, PORT: '0', REDIS_URL: '', ...settings }
  return (await promisify(execFile)(process.execPath, args, { env })).stdout
}

const demo = (settings: Record<string, string>) =>
  node(['--import=@poppinss/ts-exec', 'example/bin/demo.ts'], settings)

test.group('the demo', () => {
  test('runs again and again on SQLite, which keeps the usage', async ({ assert, cleanup }) => {
    const DATA_DIR = scratch()
    cleanup(() => remove(DATA_DIR))
    assert.match(
      await demo({ DATA_DIR }),
      /200[^]*429[^]*PUT \/plan[^]*quotas\/reset {2}200[^]*topped up/
    )
    assert.include(await demo({ DATA_DIR }), 'globex still has 1 used from an earlier run')
  })

  test('counts in Redis when REDIS_URL is set', async ({ assert, cleanup }) => {
    const [DATA_DIR, redis] = [scratch(), await startRedis()]
    cleanup(() => redis.stop().then(() => remove(DATA_DIR)))
    await demo({ DATA_DIR, REDIS_URL: `redis://${HOST}:${redis.port}` })
    assert.isNotEmpty(await redis.call('keys', '*quotas-example*'))
  }).skip(!has('redis-server'))

  test('type-checks', () => node(['node_modules/typescript/bin/tsc', '-p', 'example']))
})

test.group('the example app', (group) => {
  let app: RunningApp

  group.setup(async () => {
    const DATA_DIR = scratch()
    app = await startApp({ DATA_DIR, PORT: '0', REDIS_URL: '' })
    return () => app.stop().then(() => remove(DATA_DIR))
  })

  const post = (path: string, body: object, headers = {}) =>
    fetch(app.url + path, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'accept': 'application/json', ...headers },
      body: JSON.stringify(body),
    })
  const keyOf = (id: string) => ({ 'x-api-key': apiKeyOf(id) })
  const logIn = async (account: unknown, password: string) =>
    (await post('/login', { account, password })).status

  async function usageOf(id: string) {
    const { data }: any = await (await fetch(`${app.url}/usage`, { headers: keyOf(id) })).json()
    const { held } = data.statuses.find(({ quota }: any) => quota === 'credits')
    return { ...data.usage, held }
  }

  test('knows a tenant by its key alone', async ({ assert }) => {
    for (const headers of [{}, { 'x-api-key': 'acme' }, { 'x-tenant-id': 'acme' }]) {
      assert.equal((await post('/reports', {}, headers)).status, 403)
    }
  })

  test('charges a stream for the tokens that it sent', async ({ assert }) => {
    const before = await usageOf('acme')
    const reply = await post('/completions', { prompt: 'one two three' }, keyOf('acme'))
    assert.equal(await reply.text(), 'one two three ')
    assert.equal((await post('/completions', {}, keyOf('acme'))).status, 422)

    await eventually(async () => {
      assert.containSubset(await usageOf('acme'), {
        tokens: before.tokens + 3,
        held: 0,
        streams: 0,
      })
    })
  })

  test('prices tokens by model, and lists them', async ({ assert }) => {
    const headers = keyOf('acme')
    const page = async () => (await fetch(`${app.url}/usage/models`, { headers })).text()
    const large = async () =>
      Number([...(await page()).matchAll(/large<\/td><td>([\d,]+)/g)].at(-1)![1].replace(/,/g, ''))
    const [before, listed] = [await usageOf('acme'), await large()]
    assert.equal((await post('/completions', { prompt: 'a', model: 'huge' }, headers)).status, 422)
    await (
      await post('/completions', { prompt: 'word '.repeat(20), model: 'large' }, headers)
    ).text()
    await eventually(async () => assert.equal((await usageOf('acme')).credits, before.credits + 2))
    await eventually(async () => assert.equal(await large(), listed + 20), 30_000)
  })

  test('keeps each API key to its budget', async ({ assert }) => {
    const budget = (tokens: number | null) =>
      fetch(`${app.url}/keys/test/budget`, {
        method: 'PUT',
        headers: { 'content-type': 'application/json', ...keyOf('acme') },
        body: JSON.stringify({ tokens }),
      })
    async function statusOf(name: string) {
      const reply = await post(
        '/completions',
        { prompt: 'a' },
        { 'x-api-key': apiKeyOf('acme', name) }
      )
      return reply.text().then(() => reply.status)
    }
    await budget(100)
    assert.deepEqual([await statusOf('test'), await statusOf('live')], [429, 200])
    await budget(null)
    assert.equal(await statusOf('test'), 200)
  })

  test('charges an abandoned stream as far as it got, and frees its slot', async ({ assert }) => {
    const before = await usageOf('globex')
    const reply = await post('/completions', { prompt: 'word '.repeat(200) }, keyOf('globex'))
    const reader = reply.body!.getReader()
    await reader.read()
    await reader.cancel()

    await eventually(async () => {
      const { tokens, held, streams } = await usageOf('globex')
      assert.deepEqual([held, streams], [0, 0])
      assert.isAbove(tokens, before.tokens)
      assert.isBelow(tokens, before.tokens + 200)
    })
  })

  test('counts failed logins alone, by account in any spelling and by address', async ({
    assert,
  }) => {
    for (let count = 0; count < 7; count++) assert.equal(await logIn('Acme', PASSWORD), 200)
    for (const account of [undefined, ' ', ['acme']]) assert.equal(await logIn(account, 'x'), 422)

    const spellings = ['acme', 'ACME', ' Acme ', 'aCmE', 'ａｃｍｅ', 'acmE', 'AcmE', 'acME']
    const statuses = await Promise.all(spellings.map((account) => logIn(account, 'wrong')))
    assert.deepEqual(statuses.sort(), [401, 401, 401, 401, 401, 429, 429, 429])
    assert.equal(await logIn('acme', PASSWORD), 429)
    assert.equal(await logIn('globex', PASSWORD), 200)

    for (let count = 5; count < 20; count++) assert.equal(await logIn(`guess-${count}`, 'x'), 401)
    assert.equal(await logIn('globex', PASSWORD), 429)
  })
})
