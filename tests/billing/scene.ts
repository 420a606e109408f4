import { randomUUID } from 'node:crypto'
import { expect, onTestFinished } from 'vitest'
import type { BillingRow } from '../../src/ledger/billing_export.js'
import { DatabaseStore } from '../../src/stores/database/store.js'
import { MemoryStore } from '../../src/stores/memory/store.js'
import { RedisStore } from '../../src/stores/redis/store.js'
import { createHarness } from '../../src/testing/harness.js'
import { eventually } from '../helpers/servers.js'
import { proxyTo } from '../ledger/scenes.js'
import { ledgerOn, through } from '../ledger/setup.js'

/** The servers of one run. With no `store`, it is the memory store. */
export type Site = { name: string; store?: any; ledger: any }

export const MONTHLY = { mode: 'fixed-window', window: 'month', limit: 100 }
export const BILLED = { mode: 'billing-period', limit: 100 }
export const ROLLING = { mode: 'rolling-day', limit: 100 }

export const JANUARY = '01-01 02-01'
export const FEBRUARY = '02-01 03-01'

/** A UTC time in 2031, as `01-15` or `01-15T12:00`, unless it starts with a year. */
export function date(text: string) {
  const full = /^\d{4}/.test(text) ? text : `2031-${text}`
  return new Date(full.includes('T') ? `${full}Z` : full)
}

const short = (at: Date) => at.toISOString().replace(/^2031-|(T00:00)?:00\.000Z$|\.000Z$/g, '')

export const spanOf = (row: BillingRow) => `${short(row.periodStart)} ${short(row.periodEnd)}`

export const between = (start: string, end: string) => ({ start: date(start), end: date(end) })

export type Line = [span: string, usage: number, included: number, credits: number, overage: number]

export const lineOf = (row: BillingRow): Line => [
  spanOf(row),
  row.usage,
  row.included,
  row.credits,
  row.overage,
]

/** One line for each period, summed over its revisions. Checks what holds for every bill. */
export function billOf(rows: BillingRow[]): Line[] {
  const lines = new Map<string, Line>()
  let end = 0
  expect(new Set(rows.map(({ id }) => id)).size, 'distinct row ids').toBe(rows.length)
  for (const row of rows.toSorted((a, b) => +a.periodStart - +b.periodStart)) {
    const line = lineOf(row)
    const known = lines.get(line[0])
    if (known) {
      for (const index of [1, 2, 3, 4] as const) known[index] += line[index]
      continue
    }
    expect(+row.periodStart, `overlap in ${rows.map(spanOf)}`).toBeGreaterThanOrEqual(end)
    expect(+row.periodEnd).toBeGreaterThan(+row.periodStart)
    end = +row.periodEnd
    lines.set(line[0], line)
  }
  for (const [span, usage, ...parts] of lines.values()) {
    expect(parts[0] + parts[1] + parts[2], span).toBe(usage)
    expect(Math.min(...parts), `${span}: ${parts}`).toBeGreaterThanOrEqual(0)
  }
  return [...lines.values()]
}

type Deploy = {
  /** Beside `calls`. */
  quotas?: object
  /** The plan's limits. */
  limits?: any
  /** Whether the config has `tenants.find`. */
  finds?: boolean
  store?: any
  timeout?: number
}

/** An app with one tenant and a quota named `calls`, at noon on 15 January. */
export async function startScene(site: Site, calls: object, options: Deploy = {}) {
  let time = +date('01-15T12:00')
  const now = () => time
  const memory = new MemoryStore(now)
  let tenant: any = { id: randomUUID() }

  /** Another process on the same servers. */
  async function deploy(definition: object | null, more: Deploy = {}) {
    const { store: config = site.store, timeout = 20_000, limits = {}, finds } = more
    const store = !config
      ? memory
      : config.client
        ? new DatabaseStore(config, { timeout, now })
        : await RedisStore.create(config, { timeout })
    const harness = createHarness(
      store,
      {
        clock: { now },
        resilience: { timeout },
        ledger: { flushEvery: '1 day' },
        subjects: { user: () => null },
        tenants: finds ? { find: () => tenant } : undefined,
        plans: {
          defaultPlan: 'only',
          definitions: { only: { limits } },
          getLimits: (one) => one.limits,
          getBillingPeriod: (one) => one.period,
        },
        quotas: { ...(definition && { calls: definition }), ...more.quotas } as any,
      },
      ledgerOn(site.ledger)
    )
    const { components, quotas } = harness
    onTestFinished(() => components.close())

    const status = async (who = tenant) => {
      const { statuses } = await quotas.snapshot(who)
      return statuses.find(({ quota }) => quota === 'calls')!
    }
    const rows = (filter = {}) =>
      Array.fromAsync(quotas.exportUsage({ tenantId: tenant.id, ...filter }))

    return {
      ...harness,
      status,
      rows,
      track: (amount: number, who = tenant) => quotas.track(who, 'calls', amount),
      use: (amount: number, who = tenant) => quotas.consume(who, 'calls', amount),
      attempt: (amount: number, who = tenant) => quotas.attempt(who, { calls: amount }),
      admits: (amount: number, who = tenant) =>
        quotas.attempt(who, { calls: amount }).then(({ allowed }) => allowed),
      hold: (amount: number) => quotas.reserve(tenant, { calls: amount }, { lease: '1 day' }),
      grant: (amount: number, until?: string, id: string = randomUUID()) =>
        quotas.grant(tenant, 'calls', amount, { id, expiresAt: until && date(until) }),
      set: (value: number) => quotas.setUsage(tenant, 'calls', value),
      reset: () => quotas.reset(tenant, 'calls'),
      refresh: () => quotas.refresh(tenant),
      close: () => quotas.closePeriod(tenant),
      credits: () => status().then(({ credits }) => credits),
      /** Moves the clock on until all is over, and exports. */
      async bill(when = '06-01') {
        time = +date(when)
        return billOf(await rows())
      },
    }
  }

  return {
    ...(await deploy(calls, options)),
    deploy,
    now,
    tenant: () => tenant,
    at: (when: string) => void (time = +date(when)),
    wait: (ms: number) => void (time += ms),
    /** Each of these replaces the tenant, so one taken before is stale. */
    limit: (limit: unknown) => void (tenant = { ...tenant, limits: { calls: limit } }),
    period: (period: unknown) => void (tenant = { ...tenant, period }),

    /** Another process, which cannot reach the store until `heal`. */
    async cutOff() {
      const proxy = await proxyTo(site.store.port ?? site.store.connection.port)
      const store = site.store.client ? through(proxy, site.store) : proxy.config
      const app = await deploy(calls, { ...options, store, timeout: 500 })
      await eventually(() => app.status())
      proxy.cut()
      const { outageLog } = app.components
      async function heal() {
        proxy.heal()
        await eventually(() => outageLog.downSince === undefined && outageLog.size === 0)
      }
      return { ...app, heal }
    },
  }
}

export const canBeCutOff = ({ name }: Site) => ['redis', 'postgres', 'mysql'].includes(name)

export type Scene = Awaited<ReturnType<typeof startScene>>
export type Start = (calls: object, options?: Deploy) => Promise<Scene>

/** A story is a list of steps, taken in turn. */
export type Step = (scene: Scene) => unknown

export async function play(scene: Scene, steps: Step[]) {
  for (const step of steps) await step(scene)
}

type Verb = 'at' | 'limit' | 'period' | 'track' | 'use' | 'grant' | 'set' | 'reset' | 'refresh'

const step =
  <Name extends Verb | 'close' | 'rows'>(name: Name) =>
  (...args: Parameters<Scene[Name]>): Step =>
  (scene) =>
    (scene[name] as any)(...args)

export const at = step('at')
export const limit = step('limit')
export const period = step('period')
export const track = step('track')
export const use = step('use')
export const grant = step('grant')
export const set = step('set')
export const reset = step('reset')()
export const refresh = step('refresh')()
export const close = step('close')()
export const exported = step('rows')()

export const shows =
  (status: object): Step =>
  async (scene) =>
    expect(await scene.status()).toMatchObject(status)

export const refused: Step = async (scene) => expect(await scene.admits(1)).toBe(false)

/** Consumes, takes the steps in between, and refunds. */
export const refunded =
  (amount: number, ...steps: Step[]): Step =>
  async (scene) => {
    const decision = await scene.attempt(amount)
    expect(decision.allowed).toBe(true)
    await play(scene, steps)
    expect(await scene.quotas.refund(decision.id)).toBe(true)
  }
