import { SETTLING_TIME } from '../counters/credits.js'
import { NEVER, type Rule } from '../stores/contract.js'
import type { Mode } from '../types.js'
import { billingWindow, type Schedule } from '../windows/billing.js'
import { calendarWindow, type Window } from '../windows/calendar.js'
import { DAY, HOUR, SECOND, lengthOf, type Span } from '../windows/duration.js'
import { fractionOf } from './fractions.js'
import type { Quota } from './quota.js'

/** How long a charge to a long window or a level can be refunded for after it is over. */
export const REFUNDABLE_FOR = 35 * DAY

export type Terms = { limit: number; grace: number; rate: number; schedule?: Schedule }

type ModeDefinition = {
  /** The start of its counters' keys. Modes with one first letter share holds and credits. */
  code: `${'c' | 'b' | 'l'}${string}`
  /** `calendar` allows months, years and a time zone. Left out, the mode takes no `window`. */
  window?: 'calendar' | 'duration'
  defaultSpan?: Span
  credits?: true
  /** The part of a rule that is particular to the mode. */
  rule(quota: Quota, terms: Terms, now: number): Partial<Rule> & Pick<Rule, 'kind' | 'keep'>
}

/** Some time to spare, for a test's clock that stands still while Redis's runs. */
function spare(length: number): number {
  return Math.min(Math.max(length, SECOND), HOUR)
}

const currentWindows = new WeakMap<Quota, Window>()

function currentWindow(quota: Quota, now: number): Window {
  let window = currentWindows.get(quota)
  if (!window || now < window.start || now >= window.end) {
    currentWindows.set(quota, (window = calendarWindow(quota.span!, quota.timeZone, now)))
  }
  return window
}

const bucket: ModeDefinition = {
  code: 'b',
  window: 'duration',
  defaultSpan: { count: 1, unit: 'second' },
  rule({ span }, terms) {
    const step = lengthOf(span!)
    const rate = Math.min(terms.rate, Number.MAX_SAFE_INTEGER)
    const fillTime = terms.limit === Infinity ? step : Math.ceil((terms.limit * step) / rate)
    // Grace is added in 1,024ths of a unit, which a double holds exactly.
    const graced = rate + fractionOf(rate * 1024, terms.grace, 'down') / 1024
    return {
      kind: 'bucket',
      step,
      rate: Math.min(graced, Number.MAX_SAFE_INTEGER),
      life: Math.min(NEVER, fillTime || step),
      keep: spare(step),
    }
  },
}

const level: ModeDefinition = { code: 'lv', rule: () => ({ kind: 'level', keep: REFUNDABLE_FOR }) }

export const MODES: Record<Mode, ModeDefinition> = {
  'rolling-day': {
    code: 'cr',
    defaultSpan: { count: 1, unit: 'day' },
    credits: true,
    rule: () => ({ kind: 'trailing', step: HOUR, life: DAY + HOUR, keep: DAY - HOUR }),
  },
  'fixed-window': {
    code: 'cf',
    window: 'calendar',
    credits: true,
    rule(quota, _terms, now) {
      const { start, end } = currentWindow(quota, now)
      const kind = lengthOf(quota.span!) >= DAY ? 'period' : 'fixed'
      const keep = quota.billed && quota.journaled ? SETTLING_TIME : spare(end - start)
      return { kind, start, end, keep }
    },
  },
  'billing-period': {
    code: 'cp',
    defaultSpan: { count: 1, unit: 'month' },
    credits: true,
    rule(quota, { schedule }, now) {
      const { start, end } = schedule ? billingWindow(schedule, now) : currentWindow(quota, now)
      // A provider may yet move the end of this period, as when it extends a trial.
      // Keys that expire at the same midnight are written together.
      const keep = SETTLING_TIME + DAY - (end % DAY)
      const guessed = !!schedule && 'start' in schedule && schedule.start !== start
      return { kind: 'period', start, end, keep, guessed }
    },
  },
  'sliding-window': {
    code: 'cw',
    window: 'duration',
    rule({ span }) {
      const step = lengthOf(span!)
      return { kind: 'weighted', step, life: 2 * step, keep: spare(step) }
    },
  },
  'sliding-log': {
    code: 'cl',
    window: 'duration',
    rule({ span }) {
      const life = lengthOf(span!)
      return { kind: 'trailing', step: 1, life, keep: spare(life) }
    },
  },
  'token-bucket': bucket,
  'leaky-bucket': bucket,
  'snapshot': level,
  'concurrency': level,
}
