import { invalidArgument, show } from '../core/errors.js'
import { matchName } from '../core/input.js'
import { keyPart } from '../core/keys.js'
import { checkOptions } from '../core/method_options.js'
import { requireTime } from '../core/parsers/date.js'
import { TenantKey } from '../core/tenant_key.js'
import type { HistoryOptions } from '../core/types.js'
import { calendarWindow } from '../core/windows/calendar.js'
import { DAY, HOUR, floorTo } from '../core/windows/duration.js'

/** `tenant` and `quota` are key parts, and `from` is a whole hour. */
export type HistoryRange = { tenant: string; quota: string; from: number; to: number; step: string }

/** An hour counts if any of it is in `[from, to)`. */
export function parseRange(tenant: unknown, quota: string, options: HistoryOptions): HistoryRange {
  checkOptions('history', options)
  const from = requireTime(options?.from, '"from"')
  const to = requireTime(options.to, '"to"')
  const step = matchName(options.step, ['hour', 'day', 'month'])
  if (!step)
    throw invalidArgument(`"step" must be "hour", "day" or "month", not ${show(options.step)}`)
  if (to < from) throw invalidArgument('"to" must not be before "from"')
  const key = { tenant: TenantKey.of(tenant).part, quota: keyPart(quota) }
  return { ...key, from: floorTo(from, HOUR), to, step }
}

/** Selects `at`, an hour or a day, and `amount`. It binds the tenant, the quota and two times. */
export function usageSql({ step }: HistoryRange, table: string, columns: string = ''): string {
  return `select starts_at - starts_at % ${step === 'hour' ? HOUR : DAY} as at, ${columns} sum(amount) as amount
    from ${table} where tenant = ? and quota = ? and starts_at >= ? and starts_at < ?`
}

/** Returns a function that gives the start of the step of each `at`, in rising order. */
export function stepStart(step: string): (at: number) => number {
  if (step !== 'month') return (at) => at
  let month = { start: 0, end: -Infinity }
  return (at) => {
    if (at >= month.end) month = calendarWindow({ count: 1, unit: 'month' }, undefined, at)
    return month.start
  }
}
