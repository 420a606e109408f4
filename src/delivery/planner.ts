// Turns what has changed in the ledger's totals into deliveries. A delivery is written in the same
// transaction as the total's note of it, so each unit is in exactly one.
import { randomUUID } from 'node:crypto'
import { digest } from '../core/keys.js'
import { loadTimelines, saveCorrections } from '../ledger/closing.js'
import { LEDGER_LOCK } from '../ledger/repository.js'
import { billable, layOut, type Interval, type StoredTotal } from '../ledger/timeline.js'
import { TOTAL_KEY, totalKey } from '../ledger/totals.js'
import type { Database } from '../stores/sql/database.js'
import type { Row, Session } from '../stores/sql/session.js'
import { FIGURES, readRow, saveRows, unbilledId, type DeliveryRow, type Figures } from './rows.js'
import { noteMissed, type Subscription } from './subscriptions.js'

const TOTALS_PER_PAGE = 500

/** A total's `delivered` column: each destination's `FIGURES` so far. */
type Delivered = Map<string, number[]>

function figuresOf(total: StoredTotal): Figures {
  const { included, credits, overage } = billable(total)
  return { amount: included + credits + overage, credits, overage }
}

/** A period that `closePeriod` cut at that very instant was still running. */
function hadEnded(total: StoredTotal, { end }: Interval, time: number): boolean {
  return end < time || (end === time && total.ends_at <= time)
}

/** Plans the deliveries of some tenants. */
class Page {
  readonly rows: DeliveryRow[] = []
  #pending = new Map<string, DeliveryRow>()
  #unbilled = new Map<string, DeliveryRow>()
  #subscriptions: Subscription[]
  #now: number

  constructor(open: DeliveryRow[], subscriptions: Subscription[], now: number) {
    for (const row of open)
      (row.id === unbilledId(row) ? this.#unbilled : this.#pending).set(row.total, row)
    this.#subscriptions = subscriptions
    this.#now = now
  }

  /** Returns whether the total has to be saved. */
  plan(total: StoredTotal, interval: Interval): boolean {
    const delivered: Delivered = new Map(Object.entries(JSON.parse(total.delivered ?? '{}')))
    let isBehind = false
    for (const subscription of this.#subscriptions) {
      const { target, quota, since } = subscription
      if (
        quota !== total.quota ||
        (hadEnded(total, interval, since) && !delivered.has(target.name))
      )
        continue
      const key = digest(`${target.name} ${totalKey(total)}`)
      const pending = this.#pending.get(key)
      if (pending) this.#follow(pending, interval)
      if (!total.undelivered) continue
      // One at a time for each total, so an outage adds no rows however long it lasts.
      if (pending) isBehind = true
      else this.#add(subscription, key, total, interval, delivered)
    }
    if (!total.undelivered) return false

    const text = delivered.size > 0 ? JSON.stringify(Object.fromEntries(delivered)) : null
    if (isBehind && text === total.delivered) return false
    Object.assign(total, { undelivered: Number(isBehind), delivered: text })
    return true
  }

  /** A period that is replaced or cut short takes its waiting delivery along. */
  #follow(row: DeliveryRow, { start, end }: Interval): void {
    if (row.starts_at !== start || row.ends_at !== end)
      this.rows.push({ ...row, starts_at: start, ends_at: end })
  }

  #add(
    { target, quota }: Subscription,
    key: string,
    total: StoredTotal,
    { start, end }: Interval,
    delivered: Delivered
  ): void {
    const present = figuresOf(total)
    const before = delivered.get(target.name) ?? [0, 0, 0]
    const unbilled = this.#unbilled.get(key)
    const change = { ...present }
    for (const [index, figure] of FIGURES.entries()) {
      // What was used without a customer was never billed, so it is never credited either.
      change[figure] = Math.max(present[figure], unbilled?.[figure] ?? 0) - before[index]
    }

    const { measure } = target.quotas.get(quota)!
    const watched = measure ? [measure === 'usage' ? 'amount' : measure] : FIGURES
    const shrinks = unbilled && FIGURES.some((figure) => present[figure] < unbilled[figure])
    const moves = watched.some((figure) => change[figure as keyof Figures] !== 0)
    if (!moves && !shrinks) return
    delivered.set(
      target.name,
      FIGURES.map((figure) => present[figure])
    )
    if (shrinks) {
      for (const figure of FIGURES) unbilled[figure] = Math.min(unbilled[figure], present[figure])
      this.rows.push(unbilled)
    }
    if (!moves) return
    this.rows.push({
      ...{ id: `qc_${randomUUID()}`, destination: target.name, tenant: total.tenant, quota },
      ...{ total: key, full_names: total.full_names, starts_at: start, ends_at: end },
      ...{ used_at: total.last_at || this.#now, due_at: 0, ...change },
      ...{ state: 'pending', claim: null, attempts: 0, first_sent_at: null, last_sent_at: null },
      details: {},
    })
  }
}

async function planTenants(
  session: Session,
  tenants: string[],
  subscriptions: Subscription[],
  now: number
): Promise<void> {
  const timelines = await loadTimelines(session, tenants, 'undelivered')
  await saveCorrections(session, timelines)
  const sql = `select * from quota_deliveries where state in ('pending', 'unbilled') and tenant`
  const page = new Page((await session.queryIn<Row>(sql, tenants)).map(readRow), subscriptions, now)

  const saved: StoredTotal[] = []
  for (const interval of timelines.flatMap(layOut)) {
    for (const total of interval.totals) if (page.plan(total, interval)) saved.push(total)
  }
  await saveRows(session, page.rows)
  await session.upsert('quota_totals', TOTAL_KEY, saved, ['undelivered', 'delivered'])
  await noteMissed(session, subscriptions, new Set(saved.map(({ quota }) => quota)))
}

/** Reads only the totals that are marked, so idle tenants cost nothing. */
export async function planAll(
  database: Database,
  subscriptions: Subscription[],
  now: () => number,
  signal: AbortSignal
): Promise<void> {
  const sql = `select tenant from quota_totals where undelivered = 1 and tenant > ? order by tenant limit ${TOTALS_PER_PAGE}`
  for (let after = ''; !signal.aborted;) {
    const tenants = [...new Set((await database.query(sql, after)).map(({ tenant }) => tenant))]
    if (tenants.length === 0) return
    await database.transaction(LEDGER_LOCK, (session) =>
      planTenants(session, tenants, subscriptions, now())
    )
    after = tenants.at(-1)!
  }
}
