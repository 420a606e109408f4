import { readFileSync } from 'node:fs'
import { defineConfig as sessionConfig, stores as sessions } from '@adonisjs/session'
import { getActiveTestOrFail, test } from '@japa/runner'
import { has, startPostgres, startSqlite } from '../helpers/servers.js'
import { PREFIX, withRedis } from './admin_app.js'
import { DAY, acme, bootBilled } from './billed_app.js'
import { open as openDashboard, withChromium } from './browser.js'

async function open(url: string, { width = 1200 } = {}) {
  const { page, problems, see, card } = await openDashboard(url, {
    viewport: { width, height: 800 },
  })
  const { assert } = getActiveTestOrFail().context
  getActiveTestOrFail().cleanup(() => assert.deepEqual(problems, []))
  await page.goto(`${url}${PREFIX}#/tenant?id=acme`)
  const dialog = page.getByRole('dialog')
  const panel = (name: string) => page.getByRole('region', { name })
  return {
    page,
    dialog,
    panel,
    see,
    /** Waits for a row whose cells, joined by spaces, match. */
    row: (title: string, name: RegExp) => panel(title).getByRole('row', { name }).waitFor(),
    press: (quota: string, name: string) =>
      card(quota).getByRole('button', { name, exact: true }).click(),
    fill: (label: string, value: string) => dialog.getByLabel(label).fill(value),
    confirm: (name: string) => dialog.getByRole('button', { name, exact: true }).click(),
    overflows: () => page.evaluate('document.documentElement.scrollWidth > innerWidth'),
  }
}

test.group("a tenant's page", (group) => {
  withChromium(group)

  test('finance goes from a period to its days, hours and models, on PostgreSQL', async ({
    assert,
  }) => {
    const { url, quotas, clock } = await bootBilled(startPostgres)
    const use = (tenant: { id: string }, model: string, amount: number) =>
      quotas.track(tenant, 'tokens', amount, { dimensions: { model } })
    await quotas.grant(acme, 'calls', 30, { id: 'spent' })
    await quotas.track(acme, 'calls', 145)
    await use(acme, 'large', 20)
    await use({ id: 'other' }, 'large', 7)
    clock.time += DAY
    await use(acme, 'small', 50)
    clock.time += 24 * DAY
    await quotas.track(acme, 'calls', 5)
    await quotas.grant(acme, 'calls', 9, { id: 'april' })

    const { page, panel, row, see } = await open(url)
    const choose = (quota: string) => panel('Periods').getByLabel('Quota').selectOption(quota)
    const download = async (name: string) => {
      const [file] = await Promise.all([
        page.waitForEvent('download'),
        page.getByText(name).click(),
      ])
      return readFileSync(await file.path(), 'utf8')
        .trim()
        .split('\n')
        .slice(1)
    }
    await row('Open credits', /Rolled-over allowance 750 of 750/)
    await choose('calls')
    await row('Periods', /Apr 1, 2031 – Apr 30, 2031 \(Europe\/Paris\) Running 5 5 0 0 100/)
    await row('Periods', /Mar 1, 2031 – Mar 31, 2031 \(Europe\/Paris\) 145 100 30 15 100/)
    assert.match(
      (await download('Download ended periods')).join('\n'),
      /^qs_[^,]+,acme,calls,.*,145,15,100,.*,100,30,$/
    )
    await page.getByRole('link', { name: /^Mar 1/ }).click()
    await row('Changes made in this period', /Grant spent \+30 credits No longer open/)
    assert.equal(await page.getByText('april').count(), 0)

    await page.goBack()
    await row('Periods', /Europe\/Paris\) 145/)
    await choose('pool')
    await page.getByRole('link', { name: /^Mar 1.*UTC/ }).click()
    await row('What drew on this pool', /tokens 70 70/)
    await page.getByRole('link', { name: 'tokens' }).click()
    await page.getByRole('link', { name: /^Mar 1/ }).click()
    await page.getByLabel('Breakdown').selectOption('model')
    await row('Usage by day', /In all 70 “small” ?: 50 “large” ?: 20/)
    assert.deepEqual(await download('Download CSV'), [
      '2031-03-10T00:00:00.000Z,20,"{""model"":""large""}",',
      '2031-03-11T00:00:00.000Z,50,"{""model"":""small""}",',
    ])
    await page.getByRole('button', { name: 'Mar 11, 2031' }).click()
    await row('Usage on Mar 11', /12:00 50 “small”/)
  }).skip(!has('chromium') || !has('initdb'))

  test("a set meets a colleague's, and each dialog says what the invoice loses", async ({
    assert,
  }) => {
    const { url, quotas } = await bootBilled(startSqlite)
    await quotas.track(acme, 'calls', 550)
    const { page, see, row, press, fill, confirm } = await open(url)
    await press('API calls', 'Set')
    await see('Usage now: 550')
    await fill('New usage', 'ten')
    await confirm('Set usage')
    await see('"New usage" must be')
    await fill('New usage', '400')
    await see('overage from 450 to 300')

    await page.route(
      '**/quotas/usage?*',
      async (route) => {
        await quotas.setUsage(acme, 'calls', 200)
        await route.continue()
      },
      { times: 1 }
    )
    await confirm('Set usage')
    await see('changed from 550 to 200, so nothing was set')
    await see('up to 200 of that is new overage')
    assert.equal(await quotas.getUsage(acme, 'calls'), 200)
    await confirm('Set usage anyway')
    await see('Acme Ltd: API calls is set to 400.')
    await row('Changes', /From 200 to 400 support/)

    await press('API calls', 'Reset')
    await see('300 of API calls overage comes off the invoice')
    await confirm('Reset')
    await row('Periods', /Running 400 400 0 0 100/)
  })

  test('any grant can be revoked and an override ended, on a phone with the ledger off', async ({
    assert,
  }) => {
    const { url, quotas } = await bootBilled()
    const odd = `<img src=x>${'w'.repeat(60)}`
    for (let day = 1; day <= 11; day++)
      await quotas.grant(acme, 'calls', day, {
        id: day === 11 ? odd : `g${day}`,
        expiresAt: new Date(Date.UTC(2032, 0, day, 12)),
      })
    const { page, dialog, panel, see, row, press, fill, confirm, overflows } = await open(url, {
      width: 340,
    })
    await see('The ledger is off')
    await panel('Open credits').getByRole('button', { name: 'Next' }).click()
    await row('Open credits', /11 of 11.*Jan 1[12], 2032/)
    assert.isFalse(await overflows())
    await page.getByRole('button', { name: 'Revoke' }).click()
    await dialog.getByText(`Revoke the grant ${odd}`).waitFor()
    await quotas.grant(acme, 'calls', 100, { id: 'newer' })
    await confirm('Revoke')
    await see(`Acme Ltd: the grant ${odd} is revoked.`)
    await row('Open credits', /newer/)

    await quotas.grant(acme, 'calls', 1000, { id: 'unseen' })
    await press('API calls', 'Grant credits')
    await see('Credits now: 1,155')
    await confirm('Cancel')

    await page.getByRole('button', { name: 'Add override' }).click()
    await dialog.getByLabel('Quota').selectOption('perUser')
    await fill('For one user', '42')
    await fill('Limit', 'unlimited')
    await fill('End', '2020-01-01')
    await confirm('Override')
    await see(/^"End" must be/)
    await fill('End', '')
    await confirm('Override')
    await row('Overrides', /perUser for user 42.*Unlimited/)
    await panel('Overrides').getByRole('button', { name: 'End' }).click()
    await confirm('End override')
    await see('has ended')
    assert.deepEqual(await quotas.overrides(acme), [])
  })

  test('a save reports its outcome after Cancel or Back, and in an outage', async ({ assert }) => {
    const { redis, ...options } = await withRedis()
    const multitenancy = {
      ...options.multitenancy,
      clock: undefined,
      resilience: { timeout: 2000 },
    }
    const { url } = await bootBilled(undefined, { ...options, multitenancy })
    const { page, see, press, fill, confirm } = await open(url)
    async function startSaving(value: string) {
      let release!: () => void
      const released = new Promise<void>((resolve) => (release = resolve))
      await page.route('**/quotas/usage?*', (route) => released.then(() => route.continue()), {
        times: 1,
      })
      await press('API calls', 'Set')
      await see(/Usage now/)
      await fill('New usage', value)
      await confirm('Set usage')
      return release
    }

    let release = await startSaving('7')
    await confirm('Cancel')
    await see('cannot be cancelled')
    release()
    await see('Acme Ltd: API calls is set to 7.')
    await page.evaluate("location.hash = '#/tenant?id=other'")
    await page.getByRole('heading', { name: 'other' }).waitFor()
    await page.getByRole('article', { name: 'API calls' }).waitFor()
    assert.equal(await page.getByText('is set to 7').count(), 0)

    release = await startSaving('8')
    await page.goBack()
    await page.locator('dialog').waitFor({ state: 'detached' })
    release()
    await see('other: API calls is set to 8.')

    release = await startSaving('9')
    await redis.kill()
    release()
    await see('This may have gone through')
  }).skip(!has('chromium') || !has('redis-server'))

  test("behind the app's own session guard, a change has its user's name", async ({ assert }) => {
    const guard = (ctx: any, next: any) => {
      ctx.auth = { user: ctx.session.get('user') }
      return ctx.auth.user ? next() : ctx.response.redirect('/login')
    }
    const { url, quotas } = await bootBilled(startSqlite, {
      admin: { middleware: [guard] },
      providers: [() => import('@adonisjs/session/session_provider')],
      config: {
        session: sessionConfig({ store: 'cookie', stores: { cookie: sessions.cookie() } }),
      },
      routes(router) {
        router.use([() => import('@adonisjs/session/session_middleware')])
        router.get('/login', ({ session, response }: any) => {
          session.put('user', { email: 'ops@example.com' })
          response.redirect(PREFIX)
        })
      },
    })
    await quotas.track(acme, 'calls', 120)
    const { page, dialog, see, row, press, confirm } = await open(url)
    const fillGrant = async () => {
      await press('API calls', 'Grant credits')
      await dialog.getByLabel('Credits').fill('50')
    }
    await fillGrant()
    await dialog.getByLabel('overage of 20').check()
    await confirm('Grant')
    await row('Changes', /\+50 credits 30 left ops@example.com/)

    await fillGrant()
    await page.context().clearCookies()
    await confirm('Grant')
    await see('You are signed out')
    assert.notInclude(await dialog.innerText(), 'may have gone through')
    assert.lengthOf(await quotas.grants(acme, 'calls'), 1)
  })
})
