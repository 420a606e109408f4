import { execFile } from 'node:child_process'
import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { test } from '@japa/runner'
import { stores } from 'adonisjs-tenant-quotas'
import type { UsageChange } from 'adonisjs-tenant-quotas/types'
import type { Page } from 'playwright-core'
import { eventually, has, startCluster } from '../helpers/servers.js'
import { START, bootAdmin, quotasConfig, withLedger, withRedis } from './admin_app.js'
import { open, withChromium } from './browser.js'

const base = quotasConfig({ time: START })
const panel = (page: Page, name: string) => page.getByRole('region', { name })
const rows = (page: Page, name: string) => panel(page, name).locator('tbody tr')

async function onRedis(multitenancy: object = {}) {
  const { redis, ...options } = await withRedis()
  const app = await bootAdmin({
    ...options,
    multitenancy: { ...options.multitenancy, ...multitenancy },
  })
  return { ...app, redis, config: options.config }
}

test.group('dashboard lists', (group) => {
  withChromium(group)
  group.tap((one) => has('redis-server') || one.skip())

  test('each locked-out subject has a row, and a near miss leads to it', async ({ assert }) => {
    const byUser = { ...base.quotas.login, per: 'user' }
    const { url, quotas } = await onRedis({ quotas: { ...base.quotas, byUser } })
    const login = (user: string, ip: string) =>
      quotas.attempt(null, { login: 1, byUser: 1 }, { subjects: { user, ip } })
    for (const [index, user] of ['acme', 'bo', 'cy'].entries()) {
      await login(user, `203.0.113.${index}`)
      await login(user, user === 'bo' ? '203.0.113.1' : `198.51.100.${index}`)
    }
    const { page, see, card, confirm, problems } = await open(url)
    await see('4 still refused, of 4 listed')
    assert.sameMembers(await rows(page, 'Being refused').getByRole('link').allInnerTexts(), [
      'acme',
      'bo',
      'cy',
      '203.0.113.1',
    ])

    await page.getByRole('link', { name: 'Look up' }).click()
    for (const [kind, typed] of [
      ['ip', 'acme'],
      ['user', 'Acme'],
    ]) {
      await page.getByLabel('Kind').selectOption(kind)
      await page.getByLabel('Id or address').fill(typed)
      await page.keyboard.press('Enter')
      await see(new RegExp(`Nothing is counted under.*${typed}`))
      await page.getByRole('link', { name: 'user acme' }).waitFor()
      assert.equal(await page.getByRole('button', { name: 'Unblock' }).count(), 0)
    }
    await page.getByRole('link', { name: 'user acme' }).click()
    await card('byUser').getByRole('button', { name: 'Unblock' }).click()
    await confirm('Unblock')
    await see('acme is unblocked')
    assert.isTrue((await login('acme', '192.0.2.1')).allowed)

    // With the page's timers stopped, only the button can send a request.
    await page.clock.install()
    await page.reload()
    await card('byUser').getByText('1 of 1').waitFor()
    await page.getByRole('button', { name: 'Look up' }).click()
    await page.clock.pauseAt(Date.now() + 1000)
    await Promise.all([
      page.waitForRequest(/subjects/),
      page.getByRole('button', { name: 'Look up' }).click(),
    ])
    assert.deepEqual(problems, [])
  })

  test("two processes' refusals are merged, those still refused first", async ({ assert }) => {
    const { url, quotas, clock, config } = await onRedis()
    const calls = ['a', 'b', 'c'].flatMap((id) => [
      [id, { daily: 100 }],
      [id, { daily: 1 }],
    ])
    const script = fileURLToPath(new URL('other_process.ts', import.meta.url))
    await promisify(execFile)(process.execPath, [
      '--import=@poppinss/ts-exec',
      script,
      JSON.stringify({ config, calls }),
    ])
    await quotas.attempt({ id: 'a' }, { daily: 1 })
    clock.time += 1000
    for (let id = 0; id < 20; id++) {
      await quotas.attempt({ id }, { daily: 101 })
      await quotas.grant({ id }, 'daily', 1, { id: 'top-up' })
    }

    const { page, see } = await open(url)
    await see('3 still refused, of 23 listed')
    const listed = rows(page, 'Being refused')
    assert.sameMembers((await listed.getByRole('link').allInnerTexts()).slice(0, 3), [
      'a',
      'b',
      'c',
    ])
    assert.equal(await listed.filter({ hasText: '2 calls' }).getByRole('link').innerText(), 'a')
    await panel(page, 'Being refused').getByRole('button', { name: 'Next' }).click()
    await see('Page 2 of 2')
    assert.equal(await listed.count(), 3)
  })

  test('the fullest lead after plan changes, and Back keeps the place', async ({ assert }) => {
    const plans: Record<string, string> = { shrunk: 'pro' }
    const find = (id: string) => ({
      id,
      plan: plans[id],
      title: id === 't50' ? 'W'.repeat(300) : `Team ${id}`,
    })
    const { url, quotas } = await onRedis({ tenants: { find, name: ({ title }: any) => title } })
    for (let used = 21; used <= 50; used++) await quotas.track({ id: `t${used}` }, 'daily', used)
    await quotas.track(find('shrunk'), 'seats', 4)
    await quotas.track(find('grown'), 'seats', 3)
    Object.assign(plans, { shrunk: 'starter', grown: 'pro' })

    const { page, see } = await open(url, { viewport: { width: 900, height: 400 } })
    const listed = rows(page, 'Nearest their limits')
    assert.match(await listed.first().innerText(), /Team shrunk.*133%/s)
    const lines = await listed
      .first()
      .getByText('starter')
      .evaluate((cell: any) => {
        const range = cell.ownerDocument.createRange()
        range.selectNodeContents(cell)
        return range.getClientRects().length
      })
    assert.equal(lines, 1, 'a long name has squeezed the other columns')
    for (const number of [2, 3]) {
      await page.getByRole('button', { name: 'Next' }).click()
      await see(`Page ${number} of 4`)
    }

    const link = page.url()
    const scrolled = () => page.evaluate<number>('Math.round(scrollY)')
    await listed.last().scrollIntoViewIfNeeded()
    const place = await scrolled()
    assert.isAbove(place, 300)
    for (const back of [
      () => page.goBack(),
      () => page.getByRole('link', { name: 'Overview' }).click(),
    ]) {
      await listed.last().getByRole('link').click()
      await page.getByRole('heading', { name: 'Team t22' }).waitFor()
      await back()
      await see('Page 3 of 4')
      await eventually(async () => assert.equal(await scrolled(), place))
    }
    await page.goto('about:blank')
    await page.goto(link.replace('page=3', 'page=4'))
    assert.match(await listed.last().innerText(), /Team grown.*6%/s)
    await eventually(async () => assert.isAbove(await scrolled(), 0))
  })

  test('with no tenants, and after Redis comes back empty, it says what it knows', async ({
    assert,
  }) => {
    const { url, quotas, clock, redis, send } = await onRedis()
    const { page, see } = await open(url)
    await see('No refusals are listed.')
    clock.time += 86_400_000
    await page.reload()
    await see('No one has been refused in the last 24 hours.')
    await see('No tenant has used 1% of a limit lately.')

    await quotas.attempt({ id: 'acme' }, { daily: 101 })
    assert.lengthOf((await send('GET', '/refusals')).data, 1)
    await redis.call('flushall')
    await page.reload()
    await see('The lists may be incomplete.')
    assert.equal(await page.getByText('No one has been refused').count(), 0)
  })

  test('a request that is held gets a notice, and is then given up', async ({ assert }) => {
    const { page, see } = await open((await onRedis()).url)
    await page.clock.install()
    await page.reload()
    const updated = await page.getByText(/^Updated at/).innerText()
    await page.route('**/overview', () => {}, { times: 1 })
    await Promise.all([page.waitForRequest('**/overview'), page.clock.runFor(10_000)])
    await page.clock.runFor(5000)
    await see(`it was last updated at ${updated.slice(-8)}`)
    assert.equal(await page.getByText('Store up').count(), 0)
    await eventually(async () => {
      await page.clock.runFor(5000)
      await page.getByText('Store up').waitFor({ timeout: 500 })
    })
  })

  test('deliveries are retried and dismissed, and an export names Redis if it is down', async ({
    assert,
  }) => {
    const billed: UsageChange[] = []
    let reason: string | undefined = '<b>No such</b> customer'
    const send = (changes: UsageChange[]) =>
      reason
        ? changes.map(({ id }) => ({ id, outcome: 'refused', reason }))
        : billed.push(...changes)
    const [{ redis, ...store }, ledger] = [await withRedis(), await withLedger()]
    const { url, quotas, clock } = await bootAdmin({
      multitenancy: {
        ...store.multitenancy,
        ledger: { destinations: { own: { send } } },
        resilience: { timeout: 2000 },
      },
      providers: [...store.providers, ...ledger.providers],
      config: { ...store.config, ...ledger.config },
    })
    for (const id of ['acme', 'zeta']) await quotas.track({ id }, 'daily', 130)
    await quotas.deliver()
    reason = undefined

    const { page, see, confirm, problems } = await open(url)
    await page.getByRole('link', { name: '2 changes of usage' }).click()
    await see('<b>No such</b> customer')
    for (const [name, verb] of [
      ['acme', 'Retry'],
      ['zeta', 'Dismiss'],
    ]) {
      await page.getByRole('row', { name }).getByRole('button', { name: verb }).click()
      await see(`${verb} 130 daily of ${name}`)
      await confirm(verb)
    }
    await see('0 changes set aside')
    await quotas.deliver()
    assert.deepEqual(
      billed.map(({ tenantId }) => tenantId),
      ['acme']
    )
    await page.getByRole('link', { name: 'Show those dismissed' }).click()
    await see('Dismissed by support')

    clock.time += 2 * 86_400_000
    await page.getByRole('link', { name: 'Overview' }).click()
    const [file] = await Promise.all([
      page.waitForEvent('download'),
      page.getByText('Export CSV').click(),
    ])
    assert.include(await readFile(await file.path(), 'utf8'), ',zeta,daily,')
    await redis.kill()
    await page.getByText('Export CSV').click()
    await see('Nothing was downloaded. The redis server is not answering')
    await page.reload()
    await see('Customers are still being served, except that calls that need seats get a 503.')
    assert.deepEqual(problems, [])
    await redis.start()
  })

  test('with one node of a cluster down, the rest is still listed', async ({ assert, cleanup }) => {
    const cluster = await startCluster()
    const { url, quotas, send } = await bootAdmin({
      multitenancy: { store: stores.redis(), resilience: { timeout: 2000 } },
      providers: [() => import('@adonisjs/redis/redis_provider')],
      config: { redis: { connection: 'main', connections: { main: cluster.config } } },
    })
    cleanup(async () => void (await cluster.stop()))
    for (let id = 0; id < 15; id++) await quotas.attempt({ id }, { daily: 101 })
    await eventually(async () => (await send('GET', '/refusals')).body.meta.stillRefused === 15)
    const holdsLists = await Promise.all(
      cluster.nodes.map((node) => node.call('keys', '*watchlist'))
    )
    await cluster.nodes[holdsLists.findIndex(({ length }) => length === 0)].kill()

    const { page, see } = await open(url)
    await see('Part of the store is unreachable.')
    await see('Some rows could not be read')
    const unknown = await rows(page, 'Being refused').filter({ hasText: 'Unknown' }).count()
    assert.isAbove(unknown, 0)
    assert.isBelow(unknown, 15)
    await see(`${15 - unknown} still refused, of 15 listed`)
  })
})
