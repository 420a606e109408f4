import { erasureMark } from '../core/erasure_mark.js'
import { keyPart } from '../core/keys.js'
import { DAY, HOUR } from '../core/windows/duration.js'
import type { Quota } from '../plans/quota.js'

/** Of usage, of refused tenants, and of refused subjects. */
export const LIST_LENGTH = 300

/** Refusals further apart than this are separate streaks. */
export const STREAK_GAP = HOUR

export type UsageSample = { tenantId: string; quota: string; percent: number; until: number }

export type RefusalStreak = {
  tenantId: string | null
  quota: string
  subject: string | undefined
  /** The size of the last call, and when it would have fitted. Release 0.1 wrote no `retryAt`. */
  attempted: number
  retryAt?: number
  since: number
  last: number
  count: number
}

export type Rows = { nearest: UsageSample[]; refused: RefusalStreak[] }

/** Nothing is known of the time before `startedAt`, when the store had no lists. */
export type Lists = Rows & { startedAt: number }

export type Listed = { tenantId: string | null; quota: string; subject?: string }

/** A quota that draws on a pool is as near its limit as the pool, which is listed in its place. */
export function isRanked({ subject, shared, draws }: Quota): boolean {
  return !subject && !shared && !draws
}

export function listKey({ tenantId, quota, subject }: Listed): string {
  return JSON.stringify([tenantId, quota, subject])
}

export function isMarked(marks: Set<string>, { tenantId, subject }: Listed): boolean {
  if (marks.size === 0) return false
  const tenant = keyPart(tenantId ?? '')
  if (marks.has(erasureMark(tenant))) return true
  // A quota across tenants is listed under the tenant that called.
  return !!subject && [tenant, ''].some((owner) => marks.has(erasureMark(owner, keyPart(subject))))
}

export function withoutMarked(marks: Set<string>, { nearest, refused }: Rows): Rows {
  const isKept = (one: Listed): boolean => !isMarked(marks, one)
  return { nearest: nearest.filter(isKept), refused: refused.filter(isKept) }
}

/** Subjects are cut apart from tenants, so that a flood of addresses cannot push tenants out. */
function byKind(streaks: RefusalStreak[]): RefusalStreak[][] {
  return [streaks.filter(({ subject }) => !subject), streaks.filter(({ subject }) => subject)]
}

/** Whether some may have been left out for lack of room. */
export function isFull(streaks: RefusalStreak[]): boolean {
  return byKind(streaks).some(({ length }) => length >= LIST_LENGTH)
}

/** Adds what a process has seen to the stored rows, and drops those that are old or do not fit. */
export function mergeRows(stored: Rows, seen: Rows, now: number): Rows {
  const nearest = new Map([...stored.nearest, ...seen.nearest].map((one) => [listKey(one), one]))
  const refused = new Map(stored.refused.map((one) => [listKey(one), one]))
  for (const streak of seen.refused) {
    const before = refused.get(listKey(streak))
    const goesOn = before && streak.since - before.last < STREAK_GAP
    const latest = before && before.last > streak.last ? before : streak
    const since = goesOn ? Math.min(before.since, streak.since) : streak.since
    const count = streak.count + (goesOn ? before.count : 0)
    refused.set(listKey(streak), { ...latest, since, count })
  }

  const waits = ({ retryAt = 0 }: RefusalStreak): number => Number(retryAt > now)
  const recent = [...refused.values()]
    .filter(({ last }) => now - last < DAY)
    .sort((a, b) => waits(b) - waits(a) || b.last - a.last)
  return {
    nearest: [...nearest.values()]
      .filter(({ until, percent }) => until > now && percent > 0)
      .sort((a, b) => b.percent - a.percent)
      .slice(0, LIST_LENGTH),
    refused: byKind(recent).flatMap((kind) => kind.slice(0, LIST_LENGTH)),
  }
}
