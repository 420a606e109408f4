// Seeded months in the life of one tenant, played on the product and on the naive model.
import { randomUUID } from 'node:crypto'
import { expect } from 'vitest'
import { requestedAmounts } from '../../src/usage/quota_request.js'
import { seeded } from '../chaos/workload.js'
import type { open } from '../ledger/setup.js'
import { LIMITS, Meter, type Terms } from '../stores/naive_model.js'

const [HOUR, DAY] = [3_600_000, 86_400_000]
const WAITS = [1, 1000, HOUR, 5 * HOUR, 13 * HOUR, 23 * HOUR, 3 * DAY, 9 * DAY]
const PARTS = ['included', 'credits', 'overage'] as const

export type App = Awaited<ReturnType<typeof open>>

/** Two configs, as before and after a deploy, that count `units` in different ways. */
export const WAYS = {
  billing: { units: { mode: 'billing-period', limit: 0 } },
  rolling: { units: { mode: 'rolling-day', limit: 0, grace: 0.5 } },
}

/** What `tenants.find` gives. */
export const tenants = new Map<string, object>()

const total = (rows: any[]) =>
  Object.fromEntries(PARTS.map((part) => [part, rows.reduce((sum, row) => sum + row[part], 0)]))

/** Each period's revisions summed, oldest period first. It checks what has to hold of any export. */
export function periodsOf(rows: any[]) {
  const starts = [...new Set(rows.map((row) => +row.periodStart))].sort((a, b) => a - b)
  let lastEnd = 0
  return starts.map((start) => {
    const own = rows.filter((row) => +row.periodStart === start)
    const figures = total(own)
    expect(start, 'periods never overlap').toBeGreaterThanOrEqual(lastEnd)
    lastEnd = +own[0].periodEnd
    expect(lastEnd).toBeGreaterThan(start)
    expect(own.map(({ revision, periodEnd }) => [revision, +periodEnd])).toEqual(
      own.map((_, nth) => [nth, lastEnd])
    )
    expect(Math.min(...Object.values(figures)), 'no part is negative').toBeGreaterThanOrEqual(0)
    for (const row of own) expect(row.usage).toBe(row.included + row.credits + row.overage)
    return figures
  })
}

export async function playMonths(apps: Record<keyof typeof WAYS, App>, seed: number) {
  const random = seeded(seed)
  const pick = <T>(items: readonly T[]) => items[random(items.length)]
  const { clock } = apps.billing
  const id = randomUUID()
  // A run that deploys or closes periods cuts bills into rows, so only its totals are compared.
  const cutsRows = seed % 3 === 0
  let way: keyof typeof WAYS = pick(['billing', 'billing', 'rolling'])

  let present: Terms = { plan: 'small', cycle: { anchor: clock.time - DAY, days: 30 } }
  let [stale, terms] = [present, present]
  const tenantOf = ({ plan, cycle }: Terms) => ({
    id,
    limits: { units: LIMITS[plan] },
    period: { anchor: new Date(cycle!.anchor), every: `${cycle!.days} days` },
  })
  const billing = new Meter('billing', () => terms)
  const meters = { billing, rolling: new Meter('rolling', () => terms, billing.balance) }
  const { holds, grants } = billing.balance

  const refunds: (() => Promise<unknown>)[] = []
  const commits: typeof refunds = []
  const late: typeof refunds = []
  const next = (list: typeof refunds) => list.splice(random(list.length), 1)[0]?.()
  let exported: any[] = []

  async function exportRows() {
    const rows = await apps[way].rows({ id })
    expect(rows.slice(0, exported.length), 'a row never changes').toEqual(exported)
    return periodsOf((exported = rows))
  }

  async function step(kind: string) {
    const now = ++clock.time
    const { quotas, components } = apps[way]
    const [meter, amount, tenant] = [meters[way], pick([1, 1, 2, 3, 5, 8, 20]), tenantOf(terms)]
    const charges = { units: amount }

    if (kind === 'attempt') {
      const decision = await quotas.attempt(tenant, charges)
      expect(decision.allowed).toBe(meter.fits(amount, now))
      if (!decision.allowed) return meter.learn(now)
      const charge = meter.add(amount, now)
      refunds.push(async () => {
        if (clock.time - now > 30 * DAY) return
        expect(await apps[way].quotas.refund(decision.id)).toBe(true)
        meter.refund(charge, clock.time)
      })
    } else if (kind === 'track') {
      await quotas.track(tenant, 'units', amount)
      meter.add(amount, now)
    } else if (kind === 'reserve') {
      const lease = pick([HOUR, 10 * DAY])
      const reservation = await quotas.reserve(tenant, charges, { lease }).catch(() => null)
      expect(!!reservation).toBe(meter.fits(amount, now))
      meter.learn(now)
      if (!reservation) return
      const covered = Math.min(amount, meter.status(now).remaining)
      const hold = { amount, until: now + lease }
      holds.add(hold)
      commits.push(async () => {
        const cost = pick([0, 1, amount, amount, 12])
        terms = present
        const isInTime = clock.time < hold.until + DAY
        expect(await apps[way].quotas.commit(reservation.id, { units: cost })).toBe(isInTime)
        holds.delete(hold)
        if (isInTime) meters[way].add(cost, clock.time, { reservedAt: now, covered })
      })
    } else if (kind === 'outage') {
      // The call is handed to the store later, as the outage buffer would.
      const [mode, then] = [pick(['enforce', 'force'] as const), terms]
      const amounts = requestedAmounts(components.plans, charges)
      const request = { method: 'check', enforcement: 'check' as const, tenant, amounts }
      const [entry] = (await components.admission.decide(request)).entries
      const entries = [{ ...entry, unchecked: mode === 'enforce' ? entry.amount : 0 }]
      const order = { type: 'charge', enforcement: 'force', shard: entry.shard, entries } as const
      late.push(async () => {
        if (clock.time - now > 30 * DAY) return
        terms = then
        await components.client.send({ ...order, at: now }, clock.time)
        meter.add(amount, clock.time, { at: now, unchecked: mode === 'enforce' })
      })
      // Any other call would move a rolling day on, and what had left it could no longer count.
      if (way === 'rolling') await ((clock.time += pick(WAITS.slice(0, 6))), late.pop()!())
    } else if (kind === 'set') {
      await quotas.setUsage(tenant, 'units', amount)
      meter.set(amount, now)
    } else if (kind === 'reset') {
      await quotas.reset(tenant, 'units')
      meter.reset(now)
    } else if (kind === 'refresh') {
      await quotas.refresh(tenant)
      meter.learn(now, true)
    } else if (kind === 'grant') {
      const expiresAt = now + pick([HOUR, 2 * DAY, 900 * DAY])
      await quotas.grant(tenant, 'units', amount, { id: now, expiresAt: new Date(expiresAt) })
      grants.set(`${now}`, { left: amount, expiresAt, grantedAt: now })
      meter.learn(now)
    } else if (kind === 'revoke' && grants.size > 0) {
      const [name, grant] = pick([...grants])
      if (await quotas.revoke(tenant, 'units', name)) meter.learn(now)
      grant.revoked = true
    } else if (kind === 'plan') {
      present = { ...present, plan: present.plan === 'small' ? 'large' : 'small' }
    } else if (kind === 'period') {
      stale = present
      present = {
        ...present,
        cycle: { anchor: now - pick([0, HOUR, 5 * DAY]), days: pick([7, 30]) },
      }
    } else if (kind === 'wait') {
      clock.time += pick(WAITS)
      stale = present
    } else if (kind === 'deploy') way = way === 'billing' ? 'rolling' : 'billing'
    else if (kind === 'close') await flush().then(() => quotas.closePeriod(tenant))
    else if (kind === 'export') await exportRows()
    else await next({ refund: refunds, commit: commits, late }[kind] ?? [])
  }

  const flush = () => apps.billing.ledger.flush()
  const kinds = [
    ...'attempt attempt attempt track track refund refund reserve commit outage late'.split(' '),
    ...'set reset refresh grant revoke plan period wait wait wait export'.split(' '),
    ...(cutsRows ? ['deploy', 'close'] : []),
  ]
  const played: string[] = []
  for (let turn = 0; turn < 90; turn++) {
    const kind = pick(kinds)
    terms = kind === 'refresh' || random(6) ? present : stale
    tenants.set(id, tenantOf(present))
    played.push(kind)
    await step(kind)

    terms = present
    const { statuses } = await apps[way].quotas.check(tenantOf(present), { units: 0 })
    expect(statuses[0], `seed ${seed}: ${played}`).toMatchObject(meters[way].status(clock.time))
  }

  // The statuses equalled the model's bills throughout, and so the export has to.
  clock.time += 40 * DAY
  const isUsed = (figures: object) => Object.values(figures).some(Boolean)
  const bills = [...billing.bills, ...meters.rolling.bills].map((bill) => bill.figures)
  const periods = await exportRows()
  if (cutsRows) expect(total(periods), `seed ${seed}`).toEqual(total(bills))
  else expect(periods.filter(isUsed), `seed ${seed}`).toEqual(bills.filter(isUsed))
  return total(bills)
}
