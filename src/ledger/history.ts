import { invalidArgument, show } from '../core/errors.js'
import { matchName } from '../core/input.js'
import type { Audit } from '../core/journal_records.js'
import { decodeKeyPart, keyPart } from '../core/keys.js'
import { checkOptions } from '../core/method_options.js'
import { requireTime } from '../core/parsers/date.js'
import { TenantKey } from '../core/tenant_key.js'
import type { HistoryOptions, HistoryPoint } from '../core/types.js'
import { calendarWindow } from '../core/windows/calendar.js'
import { DAY, HOUR, floorTo } from '../core/windows/duration.js'
import type { Database } from '../stores/sql/database.js'

/** A refund, or something that an operator did. */
export type Change = {
  action: Audit['action']
  quota: string
  subject?: string
  /** How much usage or credits went up or down. */
  amount: number
  actor: string | null
  at: Date
  grantId?: string
  expiresAt?: Date
}

/** Leaves out steps with no usage. An hour counts if any of it is in `[from, to)`. */
export async function readHistory(
  database: Database,
  tenant: unknown,
  quota: string,
  options: HistoryOptions
): Promise<HistoryPoint[]> {
  checkOptions('history', options)
  const from = requireTime(options?.from, '"from"')
  const to = requireTime(options.to, '"to"')
  const step = matchName(options.step, ['hour', 'day', 'month'])
  if (!step)
    throw invalidArgument(`"step" must be "hour", "day" or "month", not ${show(options.step)}`)
  if (to < from) throw invalidArgument('"to" must not be before "from"')

  const rows = await database.query(
    `select starts_at - starts_at % ${step === 'hour' ? HOUR : DAY} as at, sum(amount) as amount
     from quota_usage where tenant = ? and quota = ? and starts_at >= ? and starts_at < ?
     group by 1 order by 1`,
    TenantKey.of(tenant).part,
    keyPart(quota),
    floorTo(from, HOUR),
    to
  )

  const points: HistoryPoint[] = []
  let end = 0
  for (const row of rows) {
    const at = Number(row.at)
    if (at >= end) {
      const month = step === 'month' && calendarWindow({ count: 1, unit: 'month' }, undefined, at)
      points.push({ start: new Date(month ? month.start : at), amount: 0 })
      end = month ? month.end : at
    }
    points.at(-1)!.amount += Number(row.amount)
  }
  return points.filter(({ amount }) => amount !== 0)
}

/** Newest first. */
export async function readChanges(
  database: Database,
  tenant: unknown,
  limit: number,
  names: string[]
): Promise<Change[]> {
  const rows = await database.query(
    `select * from quota_changes where tenant = ? order by id desc limit ?`,
    TenantKey.of(tenant).part,
    limit
  )
  return rows.map((row) => {
    const { actor, expiresAt, ...details } = JSON.parse(row.details) as Omit<
      Audit,
      'tenantId' | 'quota'
    >
    return {
      ...details,
      quota: names.find((name) => keyPart(name) === row.quota) ?? decodeKeyPart(row.quota),
      amount: Number(row.amount),
      actor: actor || null,
      at: new Date(Number(row.made_at)),
      expiresAt: expiresAt === undefined ? undefined : new Date(expiresAt),
    }
  })
}
