import { getActiveTestOrFail } from '@japa/runner'
import type { Group } from '@japa/runner/core'
import { chromium, type Browser, type BrowserContextOptions } from 'playwright-core'
import { find, has } from '../helpers/servers.js'
import { PREFIX, TOKEN } from './admin_app.js'

let browser: Browser

/** `problems` gathers script errors, violations of the page's policy, and requests to other hosts. */
export async function open(url: string, options: BrowserContextOptions = {}) {
  const httpCredentials = { username: 'support', password: TOKEN }
  const page = await browser.newPage({ httpCredentials, ...options })
  getActiveTestOrFail().cleanup(() => page.close())
  const problems: string[] = []
  page.on('pageerror', (error) => problems.push(error.message))
  page.on('console', (line) => /Security Policy/.test(line.text()) && problems.push(line.text()))
  page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()))
  await page.goto(url + PREFIX)
  // Before its first paint, Chromium does not always submit a form on Enter.
  await page.waitForFunction(() => performance.getEntriesByName('first-contentful-paint').length)

  return {
    page,
    problems,
    see: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    card: (name: string) => page.getByRole('article', { name, exact: true }),
    confirm: (name: string) => page.getByRole('dialog').getByRole('button', { name }).click(),
    async search(id: string) {
      await page.getByLabel('Tenant id').fill(id)
      await page.keyboard.press('Enter')
    },
  }
}

/** Runs Chromium for a group, or skips the group if there is none. */
export function withChromium(group: Group) {
  group.tap((one) => has('chromium') || one.skip())
  group.setup(async () => {
    if (!has('chromium')) return
    browser = await chromium.launch({ executablePath: find('chromium') })
    return () => browser.close()
  })
}
