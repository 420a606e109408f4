import { createHash } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import type { HttpContext } from '@adonisjs/core/http'

type Page = { html: string; policy: string }

let page: Page | undefined

function asset(name: string): Promise<string> {
  return readFile(new URL(`../../dashboard/${name}`, import.meta.url), 'utf8')
}

function cspHash(text: string): string {
  return `'sha256-${createHash('sha256').update(text).digest('base64')}'`
}

/** One document with everything inline, so it works under any prefix and behind any guard. */
async function assemble(): Promise<Page> {
  const [script, style] = await Promise.all([asset('main.js'), asset('main.css')])
  return {
    html:
      '<!doctype html><html lang="en"><head><meta charset="utf-8">' +
      '<meta name="viewport" content="width=device-width, initial-scale=1">' +
      `<title>Quotas</title><link rel="icon" href="data:,"><style>${style}</style></head>` +
      `<body><noscript>This page needs JavaScript.</noscript><script>${script}</script></body></html>`,
    policy:
      `default-src 'none'; script-src ${cspHash(script)}; style-src ${cspHash(style)}; ` +
      "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  }
}

/** Its own content security policy replaces the app's, which knows nothing of this page. */
export async function sendDashboard({ response }: HttpContext): Promise<void> {
  page ??= await assemble()
  response.response.removeHeader('content-security-policy-report-only')
  response.header('content-security-policy', page.policy).header('referrer-policy', 'same-origin')
  response.type('html').send(page.html)
}
