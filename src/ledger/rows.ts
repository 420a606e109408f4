import { NOTHING } from '../core/counters/charges.js'
import type { Audit, ChangeRecord, Label } from '../core/journal_records.js'
import { isHashed, keyPart } from '../core/keys.js'
import { NEVER } from '../core/operations.js'
import { DAY, HOUR, floorTo } from '../core/windows/duration.js'
import type { Row } from '../stores/sql/session.js'
import type { Group, Levels, Total } from './aggregator.js'
import { SNAPSHOT } from './levels.js'
import type { Addition, TotalRow } from './totals.js'

type UsageRow = { tenant: string; quota: string; starts_at: number; amount: number }

export type Rows = { usage: UsageRow[]; additions: Addition[] }

export function changeRows(records: ChangeRecord[]): Row[] {
  const rows: Row[] = []
  for (const { audit, at, amount } of records) {
    const { tenantId, quota, continues, ...details } = JSON.parse(audit) as Audit
    if (continues) rows.at(-1)!.amount ||= amount
    else {
      const key = { tenant: keyPart(tenantId), quota: keyPart(quota) }
      rows.push({ ...key, made_at: at, amount, details: JSON.stringify(details) })
    }
  }
  return rows
}

type PeriodColumns = Pick<TotalRow, 'period' | 'starts_at' | 'ends_at' | 'plan_limit' | 'time_zone'>

function periodColumns({ terms, hour }: Group, label: Label): PeriodColumns {
  const day = floorTo(hour, DAY)
  const [start, end] = label.window ?? [day, day + DAY]
  const period =
    typeof terms === 'object' ? terms : { id: start, start, end, limit: label.limit ?? NEVER }
  return {
    period: period.id,
    starts_at: period.start,
    ends_at: period.end,
    plan_limit: period.limit < NEVER ? period.limit : null,
    // If the caller's period is not the store's, its time zone may be out of date too.
    time_zone: period.start === start ? (label.zone ?? 'utc') : null,
  }
}

type GroupColumns = PeriodColumns & Pick<TotalRow, 'quota' | 'counter_type' | 'full_names'>

const groupColumns = new WeakMap<Group, GroupColumns>()

function columnsOf(group: Group): GroupColumns {
  let columns = groupColumns.get(group)
  if (columns) return columns
  const label = JSON.parse(group.label) as Label
  const quota = keyPart(label.quota)
  const names = { tenant: label.tenant, quota: isHashed(quota) ? label.quota : undefined }
  columns = {
    quota,
    counter_type: label.type,
    full_names: names.tenant || names.quota ? JSON.stringify(names) : null,
    ...periodColumns(group, label),
  }
  groupColumns.set(group, columns)
  return columns
}

function totalRow({ group, tenant, included, credits, overage, firstAt, lastAt }: Total): TotalRow {
  const columns = columnsOf(group)
  return {
    tenant,
    part: 0,
    latest_end: columns.ends_at,
    first_at: firstAt,
    last_at: group.terms ? lastAt : 0,
    included,
    credits,
    overage,
    changed: 1,
    ...columns,
  }
}

/** Leaves out all but the `snapshots`, which are key parts. Other counters can have a level too. */
export function levelAdditions(levels: Iterable<Levels>, snapshots: Set<string>): Addition[] {
  const additions: Addition[] = []
  for (const { label, name: tenant, at, peak, level } of levels) {
    const group = { label, terms: false, hour: floorTo(at, HOUR), isNegative: false }
    const row = totalRow({ ...NOTHING, group, tenant, firstAt: at, lastAt: at })
    if (row.counter_type !== SNAPSHOT || !snapshots.has(row.quota)) continue
    additions.push({ row: { ...row, peak, last_level: level }, at, isNegative: false })
  }
  return additions
}

/** What some tenants' totals add to the ledger's tables. */
export function toRows(tenants: Total[][]): Rows {
  const usage = new Map<string, UsageRow>()
  const additions: Addition[] = []

  for (const total of tenants.flat()) {
    const { group, tenant, included, credits, overage, lastAt, dimensions } = total
    const { hour, terms, isNegative } = group
    if (!terms && !included && !credits && !overage) continue
    const row = totalRow(total)
    const { quota } = row

    const amount = included + credits + overage
    const known = usage.get(`${tenant} ${quota} ${hour}`)
    if (known) known.amount += amount
    else if (amount !== 0)
      usage.set(`${tenant} ${quota} ${hour}`, { tenant, quota, starts_at: hour, amount })

    additions.push({ row, at: lastAt, isNegative, dimensions })
  }
  return { usage: [...usage.values()], additions }
}
