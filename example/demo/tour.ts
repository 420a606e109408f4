import { setTimeout as sleep } from 'node:timers/promises'
import { IMAGE_PRICE, LOW_BALANCE, PACK } from '../app/prices.js'
import { VISITORS, apiKeyOf } from '../database/customers.js'
import type { RunningApp } from './start_app.js'

type Step = { as: string; request: string; body?: object; expect: number }
type Usage = {
  data: {
    usage: Record<string, number>
    limits: Record<string, number>
    statuses: { quota: string; remaining: number }[]
  }
}

const OPERATOR = 'operator'

/** Prints each request with its reply, and throws if a status is not the one expected. */
export async function tour({ url, token }: RunningApp): Promise<void> {
  const [first, second] = VISITORS

  async function send({ as, request, body, expect }: Step): Promise<Response> {
    const [method, path] = request.split(' ')
    const headers = new Headers({ accept: 'application/json' })
    if (as === OPERATOR) headers.set('authorization', `Bearer ${token}`)
    else headers.set('x-api-key', apiKeyOf(as))
    if (body) headers.set('content-type', 'application/json')

    const reply = await fetch(url + path, { method, headers, body: JSON.stringify(body) })
    if (reply.status === expect) return reply
    throw new Error(`${request} gave ${reply.status}, not ${expect}: ${await reply.text()}`)
  }

  async function show(step: Step): Promise<void> {
    const reply = await send(step)
    const [limit, left] = ['limit', 'remaining'].map((name) =>
      reply.headers.get(`x-ratelimit-${name}`)
    )
    const note = limit ? `  ${left} of ${limit} left` : ''
    console.log(`  ${step.as.padEnd(9)}${step.request}  ${reply.status}${note}`)
    const text = await reply.text()
    if (!reply.ok) console.log(`    Retry-After: ${reply.headers.get('retry-after')}\n    ${text}`)
  }

  async function usageOf(as: string): Promise<Usage['data']> {
    const reply = await send({ as, request: 'GET /usage', expect: 200 })
    return ((await reply.json()) as Usage).data
  }

  async function expectReports(as: string, expected: number): Promise<void> {
    const { usage, limits } = await usageOf(as)
    console.log(`  ${as.padEnd(9)}GET /usage  200  ${usage.reports} of ${limits.reports} used`)
    if (usage.reports !== expected) throw new Error(`${as} should have used ${expected} reports`)
  }

  async function creditsOf(as: string): Promise<number> {
    return (await usageOf(as)).statuses.find(({ quota }) => quota === 'credits')!.remaining
  }

  async function showTopUp(as: string): Promise<void> {
    const before = await creditsOf(as)
    const count = Math.ceil((before - LOW_BALANCE) / IMAGE_PRICE)
    console.log(
      `  ${as.padEnd(9)}has ${before} credits, and orders ${count} images at ${IMAGE_PRICE}`
    )
    await send({ as, request: 'POST /images', body: { count }, expect: 200 })
    const left = before - count * IMAGE_PRICE
    for (let waits = 0; (await creditsOf(as)) !== left + PACK; waits++) {
      if (waits === 200) throw new Error(`${as} should have been topped up`)
      await sleep(50)
    }
    console.log(`  ${as.padEnd(9)}is down to ${left}, so it is topped up to ${left + PACK}`)
  }

  const report = (as: string, expect: number): Step => ({ as, request: 'POST /reports', expect })
  const plan = (as: string, name: string): Step => {
    return { as, request: 'PUT /plan', body: { plan: name }, expect: 200 }
  }
  const reset = (id: string): Step => {
    const request = `POST /admin/multitenancy/tenants/${id}/quotas/reset`
    return { as: OPERATOR, request, body: { quota: 'reports' }, expect: 200 }
  }

  for (const id of VISITORS) {
    const { reports } = (await usageOf(id)).usage
    if (reports > 0) console.log(`${id} still has ${reports} used from an earlier run: resetting`)
    if (reports > 0) await send(reset(id))
    await send(plan(id, 'starter'))
  }
  const allowed = (await usageOf(first)).limits.reports

  console.log(`\nThe starter plan allows ${allowed} reports a day`)
  for (let sent = 0; sent < allowed; sent++) await show(report(first, 200))
  await show(report(first, 429))

  console.log('\nAnother tenant has a count of its own')
  await show(report(second, 200))
  await expectReports(second, 1)

  console.log('\nAn upgrade raises the limit at once and keeps the usage. The refusal cost nothing')
  await show(plan(first, 'pro'))
  await show(report(first, 200))
  await expectReports(first, allowed + 1)

  console.log('\nAn operator resets one tenant, and the other is untouched')
  await show(reset(first))
  await expectReports(first, 0)
  await expectReports(second, 1)

  console.log('\nTokens and images are paid from one pool of credits, which tops itself up')
  await showTopUp(second)
}
