// Lays the totals of one tenant and quota out as rows of the export that never overlap.
import type { Split } from '../core/journal_records.js'
import type { TotalRow } from './totals.js'

/** A whole row of `quota_totals`. */
export type StoredTotal = TotalRow & { [Name in keyof Split as `stated_${Name}`]: number } & {
  /** The start and end of its row in the export. They never change once it has a statement. */
  row_start: number | null
  row_end: number | null
  cut_at: number | null
  revision: number
  /** 1 if delivery has to look at it, and as JSON what each destination has been given of it. */
  undelivered?: 0 | 1
  delivered?: string | null
  /** The level that a snapshot started with, and the peak that the export has reported. */
  first_level?: number | null
  stated_peak?: number | null
}

/** A correction that was moved from one total to another, and lowered that one's usage. */
export type Loan = { borrower: StoredTotal; lender: StoredTotal; amount: number }

/** The stretch of time that one row of the export covers. */
export type Interval = {
  start: number
  end: number
  /** The first one gives the row its limit and time zone. */
  totals: StoredTotal[]
  /** It has a statement already, so its start and end cannot change. */
  isFixed: boolean
  /**
   * The interval of another counter type that cut this one short. A rollback may still undo that.
   */
  cutBy?: Interval
}

function fixedIntervals(totals: StoredTotal[]): Interval[] {
  const intervals = new Map<number, Interval>()
  const longestFirst = totals.toSorted(
    (a, b) => b.ends_at - b.starts_at - (a.ends_at - a.starts_at)
  )
  for (const total of longestFirst) {
    const { row_start: start, row_end: end } = total
    if (start === null) continue
    if (!intervals.has(start)) intervals.set(start, { start, end: end!, totals: [], isFixed: true })
    intervals.get(start)!.totals.push(total)
  }
  return [...intervals.values()].sort((a, b) => a.start - b.start)
}

function firstUse({ first_at: at, starts_at: start, ends_at: end }: StoredTotal): number {
  return Math.min(Math.max(at, start), end - 1)
}

/** Gives a total its own interval around its first use, or adds it to the one that is there. */
function place(intervals: Interval[], total: StoredTotal): void {
  const { starts_at: start, ends_at: end } = total
  let at = firstUse(total)
  let index = intervals.findLastIndex((interval) => interval.start <= at)
  while (intervals[index]?.isFixed && at < intervals[index].end && intervals[index].end < end) {
    at = intervals[index].end
    if (intervals[index + 1]?.start <= at) index++
  }

  const before: Interval | undefined = intervals[index]
  const next = intervals[index + 1]?.start ?? Infinity
  const interval: Interval = { start, end: Math.min(end, next), totals: [total], isFixed: false }
  if (before && !before.isFixed) {
    const [primary] = before.totals
    // If this period replaced another, the previous row ends where the replaced period began.
    const newStart = Math.max(start, total.period)
    const cut = Math.max(at, before.start + 1)
    const wasRolledBack = primary.last_at > total.last_at && end <= before.end
    if (
      primary.counter_type === total.counter_type &&
      newStart > firstUse(primary) &&
      newStart > before.start &&
      newStart <= at
    ) {
      // A period that was used after that start, and ran its course, keeps its own end.
      const ranItsCourse = before.end <= at && primary.last_at >= newStart
      if (!ranItsCourse) before.end = Math.min(before.end, newStart)
    } else if (cut < Math.min(before.end, interval.end) && !wasRolledBack) {
      before.end = cut
      before.cutBy = interval
      at = cut
    }
  }

  if (before && at < before.end) {
    before.totals.push(total)
  } else {
    interval.start = Math.max(start, before?.end ?? 0)
    intervals.splice(index + 1, 0, interval)
  }
}

/** Oldest first. Each total is in exactly one interval. */
export function layOut(totals: StoredTotal[]): Interval[] {
  const intervals = fixedIntervals(totals)
  const open = totals.filter((total) => total.row_start === null)
  open.sort((a, b) => firstUse(a) - firstUse(b) || a.period - b.period || a.part - b.part)
  for (const total of open) place(intervals, total)
  return intervals
}

export function isOver(interval: Interval, now: number): boolean {
  if (interval.isFixed) return true
  if (!interval.cutBy) return interval.end <= now
  return interval.totals[0].ends_at <= now || isOver(interval.cutBy, now)
}

/** Brings a negative part of a total back towards zero by taking from `lenders`, in order. */
function borrow(
  total: StoredTotal,
  part: keyof Split,
  lenders: StoredTotal[],
  loans: Loan[]
): void {
  for (const lender of lenders) {
    const amount = Math.min(-total[part], lender[part])
    if (amount <= 0) continue
    total[part] += amount
    lender[part] -= amount
    for (const one of [total, lender]) one.changed = one.undelivered = 1
    if (part === 'included') loans.push({ borrower: total, lender, amount })
    else {
      total.included -= amount
      lender.included += amount
    }
  }
}

/**
 * The store counts a period as a whole, but the ledger may have cut it into parts. A refund or a
 * higher limit can then make one part negative, so the difference is moved to the parts that were
 * billed for it. For a quota with no period of its own, it is moved to earlier days.
 */
export function spreadCorrections(totals: StoredTotal[]): Loan[] {
  const loans: Loan[] = []
  for (const part of ['overage', 'credits', 'included'] as const) {
    for (const total of totals.filter((one) => one[part] < 0)) {
      const reachesBack = part === 'included' && total.plan_limit === null
      const lenders = totals.filter(
        ({ counter_type: type, period }) =>
          type === total.counter_type &&
          (period === total.period || (reachesBack && period < total.period))
      )
      borrow(
        total,
        part,
        lenders.sort((a, b) => b.period - a.period || b.part - a.part),
        loans
      )
    }
  }
  return loans
}

/** The amounts to bill. Refunding usage from before the ledger was on cannot make them negative. */
export function billable({ included, credits, overage }: Split): Split {
  return {
    included: Math.max(0, included + Math.min(0, credits) + Math.min(0, overage)),
    credits: Math.max(0, credits),
    overage: Math.max(0, overage),
  }
}
