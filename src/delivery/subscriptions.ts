// Which destination gets which quota, and since when. All destinations share a total's
// `undelivered` mark, so a process that clears it notes the ones that its config lacks, as during
// a deploy. A process that has them then marks their totals again.
import { StoreFault } from '../core/errors.js'
import { LEDGER_LOCK } from '../ledger/repository.js'
import type { Database } from '../stores/sql/database.js'
import type { Session } from '../stores/sql/session.js'
import type { Target } from './types.js'

const TOTALS_PER_PAGE = 2000

/** `quota` is a key part. */
export type Subscription = { target: Target; quota: string; since: number }

type Wanted = Omit<Subscription, 'since'>

type Stored = { destination: string; quota: string; since: string; missed: string }

function readAll(session: Pick<Session, 'query'>): Promise<Stored[]> {
  return session.query<Stored>('select * from quota_destinations')
}

function matches(row: Stored, { target, quota }: Wanted): boolean {
  return row.destination === target.name && row.quota === quota
}

function listWanted(targets: Target[]): Wanted[] {
  return targets.flatMap((target) => [...target.quotas.keys()].map((quota) => ({ target, quota })))
}

/** A new name that takes over from one that is gone may be the same account, and bill it twice. */
function findOldName(one: Wanted, stored: Stored[], targets: Target[]): string | undefined {
  if (stored.some((row) => matches(row, one))) return
  const isGone = (row: Stored): boolean => !targets.some(({ name }) => name === row.destination)
  return stored.find((row) => row.quota === one.quota && isGone(row))?.destination
}

/** Rejects if `subscribe` leaves a destination out. */
export async function requireNoneRenamed(database: Database, targets: Target[]): Promise<void> {
  const stored = await readAll(database)
  for (const one of listWanted(targets)) {
    const old = findOldName(one, stored, targets)
    if (!old) continue
    throw new StoreFault(
      `The new destination "${one.target.name}" would get usage that "${old}" has billed, so it ` +
        `waits. If it is the same account, name it "${old}" again. If not, delete the rows of ` +
        `"${old}" from quota_destinations`
    )
  }
}

async function markAgain(database: Database, row: Stored): Promise<void> {
  const condition = `undelivered = 0 and quota = ? and latest_end > ${Number(row.since)}`
  const next = `select tenant from quota_totals where ${condition} and tenant > ? order by tenant limit ${TOTALS_PER_PAGE}`
  const mark = `update quota_totals set undelivered = 1 where ${condition} and tenant > ? and tenant <= ?`
  for (let after = ''; ;) {
    const last = (await database.query(next, row.quota, after)).at(-1)?.tenant
    if (last === undefined) break
    await database.transaction(LEDGER_LOCK, (session) =>
      session.query(mark, row.quota, after, last)
    )
    after = last
  }
  const done = `update quota_destinations set missed = 0 where destination = ? and quota = ? and missed = ${Number(row.missed)}`
  await database.transaction(LEDGER_LOCK, (session) =>
    session.query(done, row.destination, row.quota)
  )
}

/** Those that are new start at `since`: periods that had ended by then are never sent. */
export async function subscribe(
  database: Database,
  targets: Target[],
  since: number
): Promise<Subscription[]> {
  let stored = await readAll(database)
  const wanted = listWanted(targets).filter((one) => !findOldName(one, stored, targets))
  const added = wanted
    .filter((one) => !stored.some((row) => matches(row, one)))
    .map(({ target, quota }) => ({ destination: target.name, quota, since, missed: 1 }))
  if (added.length > 0) {
    stored = await database.transaction(LEDGER_LOCK, async (session) => {
      await session.upsert('quota_destinations', ['destination', 'quota'], added, ['quota'])
      return readAll(session)
    })
  }

  const subscriptions: Subscription[] = []
  for (const one of wanted) {
    const row = stored.find((candidate) => matches(candidate, one))!
    if (Number(row.missed) > 0) await markAgain(database, row)
    subscriptions.push({ ...one, since: Number(row.since) })
  }
  return subscriptions
}

/** Call it in the transaction that clears the marks of these quotas' totals. */
export async function noteMissed(
  session: Session,
  known: Subscription[],
  quotas: Set<string>
): Promise<void> {
  const sql =
    'update quota_destinations set missed = missed + 1 where destination = ? and quota = ?'
  for (const row of await readAll(session)) {
    if (quotas.has(row.quota) && !known.some((one) => matches(row, one)))
      await session.query(sql, row.destination, row.quota)
  }
}
