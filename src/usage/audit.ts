import type { Audit } from '../core/journal_records.js'
import type { Entry } from '../core/operations.js'

/** Describes a change to each entry for the ledger's list of changes. Nothing if the ledger is off. */
export type Auditor = (
  action: Audit['action'],
  entries: Entry[],
  actor?: string,
  details?: Pick<Audit, 'grantId' | 'expiresAt' | 'value'>
) => string[] | undefined

export const describeChanges: Auditor = (action, entries, actor, details) =>
  entries.map(({ tenantId, rule, subject }, index) =>
    JSON.stringify({
      action,
      tenantId: tenantId === null ? '' : String(tenantId),
      quota: rule.quota,
      subject,
      actor: actor === undefined ? undefined : String(actor),
      continues: entries[index - 1]?.rule.quota === rule.quota || undefined,
      ...details,
    } satisfies Audit)
  )
