import type { Audit } from '../core/journal_records.js'
import { decodeKeyPart, keyPart } from '../core/keys.js'
import { TenantKey } from '../core/tenant_key.js'
import type { HistoryOptions, HistoryPoint } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import type { Database } from '../stores/sql/database.js'
import { readGroupedHistory } from './grouped_history.js'
import { parseRange, stepStart, usageSql } from './history_range.js'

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
} & Pick<Audit, 'limit' | 'reason'>

/** Leaves out steps with no usage. */
export async function readHistory(
  database: Database,
  tenant: unknown,
  quota: Quota,
  options: HistoryOptions
): Promise<HistoryPoint[]> {
  const range = parseRange(tenant, quota.name, options)
  if (options.groupBy !== undefined || options.where !== undefined)
    return readGroupedHistory(database, range, quota, options)

  const sql = `${usageSql(range, 'quota_usage')} group by 1 order by 1`
  const rows = await database.query(sql, range.tenant, range.quota, range.from, range.to)
  const points: HistoryPoint[] = []
  const startOf = stepStart(range.step)
  for (const row of rows) {
    const start = startOf(Number(row.at))
    if (points.at(-1)?.start.getTime() !== start) points.push({ start: new Date(start), amount: 0 })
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
