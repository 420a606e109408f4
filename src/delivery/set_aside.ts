import { LEDGER_LOCK } from '../ledger/repository.js'
import type { Database } from '../stores/sql/database.js'
import type { Row } from '../stores/sql/session.js'
import { readRow, saveRows, toFailure, type DeliveryRow } from './rows.js'
import type { FailedDelivery } from './types.js'

/** `tenant` is a key part. */
export type SetAsideFilter = {
  state: FailedDelivery['state']
  tenant?: string
  page: number
  perPage: number
}

export type SetAsidePage = {
  data: FailedDelivery[]
  meta: { page: number; perPage: number; total: number }
}

/** `retrying` counts the changes that have failed at least once, and will be tried again. */
export type DeliveryCounts = { setAside: number; retrying: number }

const ID = /^qc_[\da-f-]{36}$/

async function count(database: Database, condition: string, ...values: string[]): Promise<number> {
  const sql = `select count(*) as found from quota_deliveries where ${condition}`
  return Number((await database.query(sql, ...values))[0].found)
}

export async function countDeliveries(database: Database): Promise<DeliveryCounts> {
  return {
    setAside: await count(database, `state = 'failed'`),
    retrying: await count(database, `state = 'pending' and attempts > 0`),
  }
}

/** Newest first. */
export async function listSetAside(
  database: Database,
  { state, tenant, page, perPage }: SetAsideFilter
): Promise<SetAsidePage> {
  const condition = tenant === undefined ? 'state = ?' : 'state = ? and tenant = ?'
  const values = tenant === undefined ? [state] : [state, tenant]
  const sql = `select * from quota_deliveries where ${condition}
    order by due_at desc, id limit ${perPage} offset ${(page - 1) * perPage}`
  const data = (await database.query<Row>(sql, ...values)).map(readRow).map(toFailure)
  return { data, meta: { page, perPage, total: await count(database, condition, ...values) } }
}

/** Retries or dismisses those of the ids that are set aside, and resolves with them. */
export function resolveSetAside(
  database: Database,
  action: 'retry' | 'dismiss',
  ids: string[],
  actor: string
): Promise<string[]> {
  // Whoever retries an unknown outcome has found that it was not billed.
  const change: Partial<DeliveryRow> =
    action === 'dismiss'
      ? { state: 'dismissed' }
      : { state: 'pending', due_at: 0, attempts: 0, first_sent_at: null, last_sent_at: null }

  return database.transaction(LEDGER_LOCK, async (session) => {
    const sql = `select * from quota_deliveries where state = 'failed' and id`
    const wellFormed = ids.filter((id) => ID.test(id))
    const rows = (await session.queryIn<Row>(sql, wellFormed)).map(readRow)
    for (const row of rows) {
      const kept = action === 'dismiss' ? row.details : {}
      Object.assign(row, change, { details: { ...kept, actor } })
    }
    await saveRows(session, rows)
    return rows.map(({ id }) => id)
  })
}
