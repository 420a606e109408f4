import type { Audit, ChangeRecord, Label } from '../core/journal_records.js'
import { isHashed, keyNamespace, keyPart, shardFor } from '../core/keys.js'
import { NEVER } from '../core/operations.js'
import { DAY, floorTo } from '../core/windows/duration.js'
import type { Row } from '../stores/sql/session.js'
import type { Aggregator, Group } from './aggregator.js'
import type { Addition, TotalRow } from './totals.js'

type UsageRow = { tenant: string; quota: string; starts_at: number; amount: number }

export type Rows = {
  usage: UsageRow[]
  additions: Addition[]
  changes: Row[]
  /** Keys whose stored value is to be backed up. */
  backedUp: string[]
}

function changeRows(records: ChangeRecord[]): Row[] {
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

/** What a segment adds to the ledger's tables. A tenant's subjects are summed into one row. */
export function toRows(aggregator: Aggregator): Rows {
  const usage = new Map<string, UsageRow>()
  const additions: Addition[] = []
  const backedUp = new Set(aggregator.backups)

  for (const group of aggregator.groups.values()) {
    const { hour, terms, isNegative } = group
    const label = JSON.parse(group.label) as Label
    const quota = keyPart(label.quota)
    const names = { tenant: label.tenant, quota: isHashed(quota) ? label.quota : undefined }
    const fullNames = names.tenant || names.quota ? JSON.stringify(names) : null
    const period = periodColumns(group, label)

    for (const [name, { included, credits, overage, firstAt, lastAt, order }] of group.totals) {
      const [tenant] = name.split(':', 1)
      if (label.backup) backedUp.add(keyNamespace(shardFor(tenant), label.type, quota) + name)
      if (!terms && !included && !credits && !overage) continue

      const amount = included + credits + overage
      const known = usage.get(`${tenant} ${quota} ${hour}`)
      if (known) known.amount += amount
      else if (amount !== 0)
        usage.set(`${tenant} ${quota} ${hour}`, { tenant, quota, starts_at: hour, amount })

      const row: TotalRow = {
        tenant,
        quota,
        counter_type: label.type,
        part: 0,
        ...period,
        latest_end: period.ends_at,
        first_at: firstAt,
        last_at: terms ? lastAt : 0,
        full_names: fullNames,
        included,
        credits,
        overage,
        changed: 1,
      }
      additions.push({ row, at: lastAt, isNegative, order })
    }
  }
  return {
    usage: [...usage.values()],
    additions,
    changes: changeRows(aggregator.changes),
    backedUp: [...backedUp],
  }
}
