import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from '@japa/runner'
import { startApp } from '../../example/demo/start_app.js'
import { HOST, eventually, has } from '../helpers/servers.js'
import { PREFIX, TOKEN, bootAdmin, withLedger, withRedis } from './admin_app.js'
import { open, withChromium } from './browser.js'

test.group('dashboard', (group) => {
  withChromium(group)

  test('support finds why a tenant gets 429, and tops it up', async ({ assert, cleanup }) => {
    const dir = mkdtempSync(join(tmpdir(), 'quotas-'))
    const app = await startApp({
      PORT: '0',
      DATA_DIR: dir,
      MULTITENANCY_ADMIN_TOKEN: TOKEN,
      REDIS_URL: undefined,
    })
    cleanup(() => app.stop().then(() => rmSync(dir, { recursive: true })))
    const headers = { 'x-api-key': 'example-live-acme' }
    const report = async () =>
      (await fetch(`${app.url}/reports`, { method: 'POST', headers })).status
    await eventually(async () => (await report()) === 429)

    const { page, problems, see, card, confirm, search } = await open(app.url)
    const row = page
      .getByRole('region', { name: 'Being refused' })
      .getByRole('row', { name: /acme/ })
    assert.match(await row.innerText(), /reports.*(ago|just now).*1 call.*in \d+ (hours|minutes)/s)
    await row.getByRole('link').click()

    await card('reports').getByText('Refusing').waitFor()
    await card('reports').getByRole('button', { name: 'Grant credits' }).click()
    await page.getByLabel('Credits', { exact: true }).fill('1,000')
    await confirm('Grant')
    await see('1,000 credits for reports.')
    await see('Has room now')
    await see('support (admin token)')
    assert.equal(await report(), 200)

    await page.getByLabel('Quota', { exact: true }).selectOption('apiRequests')
    await page.getByRole('img', { name: 'API requests by day' }).locator('canvas').waitFor()
    await page.getByRole('button', { name: 'Revoke' }).click()
    await confirm('Revoke')
    await see('is revoked.')
    assert.equal(await report(), 429)

    await search('%')
    await see('No tenant matches.')
    await search('HARBOR log')
    await page.getByRole('link', { name: 'Harbor Logistics' }).click()
    await page.getByRole('heading', { name: 'Harbor Logistics' }).waitFor()
    await page.getByRole('link', { name: 'Plans' }).click()
    await see(/^1,000 requests per 24 hours$/)
    await see(/^up to 5 seats$/)
    assert.deepEqual(problems, [])
  })

  test('the keyboard alone sets usage, and Escape changes nothing', async ({ assert }) => {
    const { url, quotas } = await bootAdmin()
    await quotas.track({ id: 'acme' }, 'daily', 40)
    const { page, see, card, search } = await open(url)
    await search('acme')
    await see('The ledger is off')
    const set = card('daily').getByRole('button', { name: 'Set', exact: true })
    const isFocused = () => set.evaluate((element) => element.matches(':focus'))
    await eventually(() => page.keyboard.press('Tab').then(isFocused))

    await page.keyboard.press('Enter')
    await page.getByRole('dialog').waitFor()
    await page.keyboard.type('1.000\n')
    await see('a point can mark thousands or decimals')
    await page.keyboard.press('Escape')
    await page.locator('dialog').waitFor({ state: 'detached' })
    assert.equal(await quotas.getUsage({ id: 'acme' }, 'daily'), 40)

    await page.keyboard.press('Enter')
    await page.getByRole('dialog').waitFor()
    await page.keyboard.type('1_5\n')
    await see('daily is set to 15.')
    await card('daily').getByText('15 of 100').waitFor()
  })

  test('any id stays text, and fits a phone', async ({ assert }) => {
    const { url, quotas } = await bootAdmin(await withLedger())
    const ids = ['..', '<img src=x onerror=alert(1)>', 'a/b?c#d%2F&e+', '☃'.repeat(90)]
    for (const id of ids) await quotas.track({ id }, 'daily', 100)
    const { page, problems, card, confirm, see } = await open(url, {
      viewport: { width: 340, height: 700 },
    })
    const overflows = () => page.evaluate('document.documentElement.scrollWidth > innerWidth')

    for (const id of ids) {
      await page.getByRole('link', { name: id, exact: true }).waitFor()
      assert.isFalse(await overflows())
      await page.getByRole('link', { name: id, exact: true }).click()
      await card('daily').getByRole('button', { name: 'Reset' }).click()
      await confirm('Reset')
      await card('daily')
        .getByText(/^0 of 100/)
        .waitFor()
      assert.equal(await page.getByRole('heading', { level: 1 }).innerText(), id)
      assert.equal(await quotas.getUsage({ id }, 'daily'), 0)
      assert.isFalse(await overflows())
      await page.goBack()
    }
    await page.getByRole('link', { name: 'Plans' }).click()
    await see('Unlimited')
    assert.isFalse(await overflows())
    assert.deepEqual(problems, [])
  })

  test('an address is looked up and unblocked', async ({ assert }) => {
    const { url, quotas } = await bootAdmin()
    const login = () => quotas.attempt(null, { login: 1 }, { subjects: { ip: '203.0.113.9' } })
    await login()
    await login()

    const { page, see, card, confirm } = await open(url)
    await page.getByRole('link', { name: 'Look up' }).click()
    await page.getByLabel('Kind').selectOption('ip')
    await page.getByLabel('Id or address').fill(' 203.000.113.009/32 ')
    await page.keyboard.press('Enter')
    await card('login').getByText('Blocked').waitFor()
    await card('login').getByRole('button', { name: 'Unblock' }).click()
    await confirm('Unblock')
    await see('is unblocked')
    assert.isTrue((await login()).allowed)
  })

  test('it says when a tenant is unknown or the store is unreachable', async ({ assert }) => {
    const { redis, ...options } = await withRedis()
    const { page, see, search } = await open((await bootAdmin(options)).url)
    await search('nobody')
    await see('No tenant has the id')
    await redis.kill()
    await page.getByRole('link', { name: 'Overview' }).click()
    await see('The store is unreachable.')
    assert.equal(await page.getByText('No one has been refused').count(), 0)
  }).skip(!has('redis-server') || !has('chromium'))

  test("a form on another origin cannot use the operator's login", async ({ assert, cleanup }) => {
    const { url, quotas } = await bootAdmin()
    await quotas.track({ id: 'acme' }, 'daily', 40)
    const other = createServer((_, response) => {
      response.setHeader('content-type', 'text/html')
      response.end(
        `<form method=post action="${url}${PREFIX}/tenants/acme/quotas/reset"><button>Go`
      )
    }).listen(0, HOST)
    await once(other, 'listening')
    cleanup(() => other.close().closeAllConnections())

    const { page, see } = await open(url)
    await page.goto(`http://${HOST}:${(other.address() as AddressInfo).port}`)
    await page.getByRole('button').click()
    await see('E_CROSS_SITE_REQUEST')
    assert.equal(await quotas.getUsage({ id: 'acme' }, 'daily'), 40)
  })
})
