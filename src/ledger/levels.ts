// A snapshot's level in each of its totals, from which the export takes `peak`.
import { DAY } from '../core/windows/duration.js'
import { MODES } from '../plans/modes.js'
import type { Merge, Session } from '../stores/sql/session.js'
import type { StoredTotal } from './timeline.js'
import { ADD_TO_TOTAL, TOTAL_KEY, assignParts, totalKey, type Addition } from './totals.js'

/** The counter type of a tenant's own snapshot. */
export const SNAPSHOT = MODES.snapshot.code

const ADD_LEVEL: Merge = {
  peak: 'case when old.peak > new.peak then old.peak else new.peak end',
  last_level: 'new.last_level',
  ...ADD_TO_TOTAL,
}

/** The additions are in the journal's order, so the last one has the present level. */
export async function addLevels(session: Session, additions: Addition[]): Promise<void> {
  await assignParts(session, additions)
  const totals = new Map<string, Addition['row']>()
  for (const { row } of additions) {
    const older = totals.get(totalKey(row)) ?? row
    row.peak = Math.max(older.peak!, row.peak!)
    row.first_at = Math.min(older.first_at, row.first_at)
    totals.set(totalKey(row), row)
  }
  await session.upsert('quota_totals', TOTAL_KEY, [...totals.values()], ADD_LEVEL)
}

/** `null` if the ledger has not seen a level. */
function finalLevel(total: StoredTotal): number | null {
  return total.last_level ?? total.first_level ?? null
}

export function highestLevel(totals: StoredTotal[]): number | null {
  const levels = totals.flatMap(({ first_level: first, peak }) => [first ?? [], peak ?? []].flat())
  return levels.length > 0 ? Math.max(...levels) : null
}

/** A total with no usage, in which the level stays where `before` left it. */
function unmoved(before: StoredTotal, day: number, part: number, from: number): StoredTotal {
  return {
    ...before,
    ...{ period: day, part, starts_at: day, ends_at: day + DAY, latest_end: day + DAY },
    ...{ first_at: from, last_at: 0, included: 0, credits: 0, overage: 0 },
    ...{ stated_included: 0, stated_credits: 0, stated_overage: 0, stated_peak: null },
    ...{ first_level: finalLevel(before), peak: null, last_level: null },
    ...{ row_start: null, row_end: null, cut_at: null, revision: 0, changed: 1 },
    delivered: null,
  }
}

/**
 * Gives each of a snapshot's totals the level that it starts with, and adds a total for each day up
 * to today on which a level above 0 did not move. Today's stays open, so a later closing goes on
 * from there.
 */
export function carryLevels(totals: StoredTotal[], now: number): void {
  const days = totals.filter((total) => total.counter_type === SNAPSHOT)
  days.sort((a, b) => a.period - b.period || a.part - b.part)
  const first = days.findIndex(({ changed }) => changed)
  for (let index = first; days[index]; index++) {
    const next: StoredTotal | undefined = days[index + 1]
    const level = finalLevel(days[index])
    const until = next?.period ?? now + 1
    for (let day = days[index].period + DAY; level && day < until; day += DAY)
      totals.push(unmoved(days[index], day, 0, day))
    if (next && level !== null && next.first_level !== level)
      Object.assign(next, { first_level: level, changed: 1 })
  }
}

/** The rest of the day for each of these totals that `closePeriod` has cut with a level above 0. */
export function afterCut(totals: StoredTotal[]): StoredTotal[] {
  return totals
    .filter(finalLevel)
    .map((total) => unmoved(total, total.period, total.part + 1, total.cut_at!))
}
