// The list of what operators and refunds have changed.
import type { Audit } from '../core/journal_records.js'
import { decodeKeyPart, keyPart } from '../core/keys.js'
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
} & Pick<Audit, 'limit' | 'reason' | 'value'>

export type ChangeFilter = {
  quota?: string
  /** Those made in `[from, to)`. */
  from?: Date
  to?: Date
  skip?: number
  /** Only those that set or ended an override for the whole tenant. */
  ownOverrides?: boolean
}

/** A quotation mark within a JSON string is escaped, so no actor or reason can match these. */
const OWN_OVERRIDES = ['%"action":"override"%', '%"action":"removeOverride"%', '%"subject":%']

/** Newest first. `tenant` is a key part, and `names` are those of the config's quotas. */
export async function readChanges(
  database: Database,
  tenant: string,
  limit: number,
  { quota, from, to, skip = 0, ownOverrides }: ChangeFilter,
  names: string[]
): Promise<Change[]> {
  // "+ 0" keeps the planner off the index on `made_at`, which spans all tenants.
  const conditions = Object.entries({
    'tenant = ?': tenant,
    'quota = ?': quota && keyPart(quota),
    'made_at + 0 >= ?': from?.getTime(),
    'made_at + 0 < ?': to?.getTime(),
    '(details like ? or details like ?) and details not like ?': ownOverrides && OWN_OVERRIDES,
  }).filter(([, value]) => value !== undefined && value !== false)
  const rows = await database.query(
    `select * from quota_changes where ${conditions.map(([sql]) => sql).join(' and ')}
     order by id desc limit ${limit} offset ${skip}`,
    ...conditions.flatMap(([, value]): unknown => value)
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
