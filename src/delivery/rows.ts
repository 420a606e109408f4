import { decodeNames } from '../ledger/billing_export.js'
import type { Row, Session } from '../stores/sql/session.js'
import type { FailedDelivery, FailureCause, UsageChange } from './types.js'

export const FIGURES = ['amount', 'credits', 'overage'] as const

export type Figures = Record<(typeof FIGURES)[number], number>

/** A row of `quota_deliveries`. docs/storage.md describes the columns. */
export type DeliveryRow = Figures & {
  id: string
  destination: string
  tenant: string
  quota: string
  total: string
  full_names: string | null
  starts_at: number
  ends_at: number
  used_at: number
  due_at: number
  state: 'pending' | 'sent' | 'unbilled' | 'failed' | 'dismissed'
  claim: string | null
  attempts: number
  /** Set before a send, so a row that has them and is not `sent` may or may not have arrived. */
  first_sent_at: number | null
  last_sent_at: number | null
  details: { customer?: string; cause?: FailureCause; reason?: string; actor?: string }
}

const TIMES = ['starts_at', 'ends_at', 'used_at', 'due_at', 'first_sent_at', 'last_sent_at']
const NUMBERS = [...FIGURES, ...TIMES, 'attempts']

/** Drivers return large numbers as strings. */
export function readRow(row: Row): DeliveryRow {
  for (const column of NUMBERS) if (row[column] !== null) row[column] = Number(row[column])
  return { ...row, details: JSON.parse(String(row.details)) } as DeliveryRow
}

export function saveRows(session: Session, rows: DeliveryRow[]): Promise<void> {
  const stored = rows.map((row) => ({ ...row, details: JSON.stringify(row.details) }))
  const columns = [...NUMBERS, 'state', 'claim', 'details']
  return session.upsert('quota_deliveries', ['id'], stored, columns)
}

/** The one row that sums what a tenant used of a total while it had no customer. */
export function unbilledId({ total }: Pick<DeliveryRow, 'total'>): string {
  return `unbilled_${total}`
}

export function toChange(row: DeliveryRow): UsageChange {
  const { id, amount: usage, credits, overage } = row
  return {
    id,
    ...decodeNames(row),
    customer: row.details.customer ?? null,
    periodStart: new Date(row.starts_at),
    periodEnd: new Date(row.ends_at),
    timestamp: new Date(row.used_at),
    usage,
    included: usage - credits - overage,
    credits,
    overage,
  }
}

export function toFailure(row: DeliveryRow): FailedDelivery {
  const { cause, reason, actor = null } = row.details
  return {
    ...toChange(row),
    destination: row.destination,
    state: row.state as FailedDelivery['state'],
    cause: cause!,
    reason: reason!,
    attempts: row.attempts,
    failedAt: new Date(row.due_at),
    actor,
  }
}
