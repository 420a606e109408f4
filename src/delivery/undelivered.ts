import type { Session } from '../stores/sql/session.js'

/**
 * Whether a tenant has usage that has been neither delivered nor dismissed. That includes usage
 * which no process has looked at yet, so flush the ledger first. `tenant` is a key part.
 */
export async function hasUndelivered(
  session: Pick<Session, 'query'>,
  tenant: string
): Promise<boolean> {
  const queries = [
    `select 1 from quota_deliveries where tenant = ? and state in ('pending', 'failed') limit 1`,
    `select 1 from quota_totals t join quota_destinations d on d.quota = t.quota
     where t.tenant = ? and t.undelivered = 1 and t.latest_end > d.since limit 1`,
  ]
  for (const sql of queries) if ((await session.query(sql, tenant)).length > 0) return true
  return false
}
