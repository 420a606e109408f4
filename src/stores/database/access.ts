import type { Database } from '../sql/database.js'
import { JOURNAL_LOCK } from './journal.js'

/** Uses the privileges that only some batches need, and leaves no row changed. */
export async function requirePrivileges(database: Database, isJournaled: boolean): Promise<void> {
  await database.query('delete from quota_records where 1 = 0')
  if (!isJournaled) return
  await database.transaction(JOURNAL_LOCK, async (session) => {
    // A real row, because only that draws on PostgreSQL's sequence.
    await session.insert('quota_journal', [{ parcel: 'access', content: '' }])
    await session.query("update quota_journal set content = '' where parcel = 'access'")
    await session.query("delete from quota_journal where parcel = 'access'")
  })
}
