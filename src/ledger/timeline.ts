// Lays the totals of one tenant and quota out as rows of the export that never overlap.
import type { Split } from '../core/journal_records.js'
import type { TotalRow } from './totals.js'

/** A whole row of `quota_totals`. */
export type StoredTotal = TotalRow & { [Name in keyof Split as `stated_${Name}`]: number } & {
  /** The span of its row in the export, which is fixed once that has been stated. */
  row_start: number | null
  row_end: number | null
  cut_at: number | null
  revision: number
}

export type Span = {
  start: number
  end: number
  /** The first is the one that gives the row its limit and time zone. */
  totals: StoredTotal[]
  isFixed: boolean
  /** The row of another way of counting that has cut it short. A rollback may yet undo that. */
  cutBy?: Span
}

function fixedSpans(totals: StoredTotal[]): Span[] {
  const spans = new Map<number, Span>()
  const longestFirst = totals.toSorted(
    (a, b) => b.ends_at - b.starts_at - (a.ends_at - a.starts_at)
  )
  for (const total of longestFirst) {
    const { row_start: start, row_end: end } = total
    if (start === null) continue
    if (!spans.has(start)) spans.set(start, { start, end: end!, totals: [], isFixed: true })
    spans.get(start)!.totals.push(total)
  }
  return [...spans.values()].sort((a, b) => a.start - b.start)
}

function firstUse({ first_at: at, starts_at: start, ends_at: end }: StoredTotal): number {
  return Math.min(Math.max(at, start), end - 1)
}

/** Gives a total a span of its own around its first use, or else adds it to the one that is there. */
function place(spans: Span[], total: StoredTotal): void {
  const { starts_at: start, ends_at: end } = total
  let at = firstUse(total)
  let index = spans.findLastIndex((span) => span.start <= at)
  while (spans[index]?.isFixed && at < spans[index].end && spans[index].end < end) {
    at = spans[index].end
    if (spans[index + 1]?.start <= at) index++
  }

  const before: Span | undefined = spans[index]
  const next = spans[index + 1]?.start ?? Infinity
  const span: Span = { start, end: Math.min(end, next), totals: [total], isFixed: false }
  if (before && !before.isFixed) {
    const [host] = before.totals
    // A period that has taken another over ends the one before only where that other began.
    const newStart = Math.max(start, total.period)
    const cut = Math.max(at, before.start + 1)
    const wasRolledBack = host.last_at > total.last_at && end <= before.end
    if (
      host.counter_type === total.counter_type &&
      newStart > firstUse(host) &&
      newStart > before.start &&
      newStart <= at
    ) {
      // A period that was used after that start, and ran its course, keeps its own end.
      const ranItsCourse = before.end <= at && host.last_at >= newStart
      if (!ranItsCourse) before.end = Math.min(before.end, newStart)
    } else if (cut < Math.min(before.end, span.end) && !wasRolledBack) {
      before.end = cut
      before.cutBy = span
      at = cut
    }
  }

  if (before && at < before.end) before.totals.push(total)
  else spans.splice(index + 1, 0, Object.assign(span, { start: Math.max(start, before?.end ?? 0) }))
}

/** Oldest first. Each total is in exactly one span. */
export function layOut(totals: StoredTotal[]): Span[] {
  const spans = fixedSpans(totals)
  const open = totals.filter((total) => total.row_start === null)
  open.sort((a, b) => firstUse(a) - firstUse(b) || a.period - b.period || a.part - b.part)
  for (const total of open) place(spans, total)
  return spans
}

export function isOver(span: Span, now: number): boolean {
  if (span.isFixed) return true
  if (!span.cutBy) return span.end <= now
  return span.totals[0].ends_at <= now || isOver(span.cutBy, now)
}

/** Makes up a part of a total that is below zero from other totals, the latest first. */
function borrow(total: StoredTotal, part: keyof Split, lenders: StoredTotal[]): void {
  for (const lender of lenders) {
    const amount = Math.min(-total[part], lender[part])
    if (amount <= 0) continue
    total[part] += amount
    lender[part] -= amount
    lender.changed = 1
    if (part === 'included') continue
    total.included -= amount
    lender.included += amount
  }
}

/**
 * The store knows a period as a whole. Where the ledger has cut it into parts, a refund or a higher
 * limit can take off one part what another was billed, so that is moved. A correction to a quota
 * with no period of its own reaches back over earlier days in the same way.
 */
export function spreadCorrections(totals: StoredTotal[]): void {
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
        lenders.sort((a, b) => b.period - a.period || b.part - a.part)
      )
    }
  }
}

/** What a total is billed as. A refund of usage from before the ledger was on takes nothing off. */
export function billable({ included, credits, overage }: Split): Split {
  return {
    included: Math.max(0, included + Math.min(0, credits) + Math.min(0, overage)),
    credits: Math.max(0, credits),
    overage: Math.max(0, overage),
  }
}
