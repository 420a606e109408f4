import { SETTLING_TIME } from '../core/counters/credits.js'
import { fractionOf } from '../core/fractions.js'
import { NEVER, type Rule } from '../core/operations.js'
import type { Mode } from '../core/types.js'
import type { Subscription } from '../core/windows/billing.js'
import { DAY, HOUR, SECOND, spanLength, type Span } from '../core/windows/duration.js'
import type { Calendar } from '../core/windows/schedule.js'

/** How long after its window has ended a charge can still be refunded. */
export const REFUNDABLE_FOR = 35 * DAY

/** One tenant's limit on one quota. */
export type Terms = { limit: number; grace: number; rate: number; schedule?: Subscription }

/** What a mode's rule needs to know of its quota. */
type RuleInputs = { span?: Span; calendar?: Calendar; billed: boolean; journaled: boolean }

/** All that is particular to a mode. Other code asks for these traits, and not for its name. */
export type ModeTraits = {
  /** Starts its counter type in keys, and starts with `family`. Modes with one code share counters. */
  code: string
  /**
   * `c` counts over a span, and from a day up is billed or backed up. `b` is a bucket, and `l` a
   * level. Modes of one family share holds and credits.
   */
  family: 'c' | 'b' | 'l'
  /** `calendar` allows months and years. Left out, the mode takes no `window`. */
  window?: 'calendar' | 'duration'
  defaultSpan?: Span
  /** Its usage resets at boundaries, which can follow a time zone. */
  followsCalendar?: true
  /** Credits can pay for it, and usage above its limit can be overage. */
  takesCredits?: true
  /** Its windows are the periods that `plans.getBillingPeriod` gives. */
  followsSubscription?: true
  /** Its limit can be `{ rate, burst }`. */
  refills?: true
  /** An admitted call waits for those ahead of it. */
  delays?: true
  /** A level that the app raises and lowers, such as seats. It fails closed by default. */
  isGauge?: true
  /** It counts leases in flight, and records no usage. */
  countsLeases?: true
  /** How the dashboard and the commands describe it. */
  describe(window: string): string
  /** The part of a rule that is particular to the mode. */
  rule(quota: RuleInputs, terms: Terms): Partial<Rule> & Pick<Rule, 'kind' | 'keep'>
}

/** Keys outlive their window a little, since a test's clock can stand still while Redis's runs. */
function margin(length: number): number {
  return Math.min(Math.max(length, SECOND), HOUR)
}

const bucket: Omit<ModeTraits, 'describe'> = {
  code: 'b',
  family: 'b',
  window: 'duration',
  defaultSpan: { count: 1, unit: 'second' },
  refills: true,
  rule({ span }, terms) {
    const step = spanLength(span!)
    const rate = Math.min(terms.rate, Number.MAX_SAFE_INTEGER)
    const fillTime = terms.limit === Infinity ? step : Math.ceil((terms.limit * step) / rate)
    // Grace is added in 1,024ths of a unit, which a double holds exactly.
    const graced = rate + fractionOf(rate * 1024, terms.grace, 'down') / 1024
    return {
      kind: 'bucket',
      step,
      rate: Math.min(graced, Number.MAX_SAFE_INTEGER),
      life: Math.min(NEVER, fillTime || step),
      keep: margin(step),
    }
  },
}

const level: Omit<ModeTraits, 'describe'> = {
  code: 'lv',
  family: 'l',
  rule: () => ({ kind: 'level', keep: REFUNDABLE_FOR }),
}

export const MODES: Record<Mode, ModeTraits> = {
  'rolling-day': {
    code: 'cr',
    family: 'c',
    defaultSpan: { count: 1, unit: 'day' },
    takesCredits: true,
    describe: () => 'last 24 hours',
    rule: () => ({ kind: 'trailing', step: HOUR, life: DAY + HOUR, keep: DAY - HOUR }),
  },
  'fixed-window': {
    code: 'cf',
    family: 'c',
    window: 'calendar',
    followsCalendar: true,
    takesCredits: true,
    describe: (window) => `each ${window}`,
    rule({ span, calendar, billed, journaled }) {
      const length = spanLength(span!)
      const keep = billed && journaled ? SETTLING_TIME : margin(length)
      return { kind: length >= DAY ? 'period' : 'fixed', schedule: calendar, keep }
    },
  },
  'billing-period': {
    code: 'cp',
    family: 'c',
    defaultSpan: { count: 1, unit: 'month' },
    followsCalendar: true,
    takesCredits: true,
    followsSubscription: true,
    describe: () => 'each billing period',
    // It is kept even with no ledger: a provider may move a period's end, as when it extends a trial.
    rule: ({ calendar }, { schedule }) => ({
      kind: 'period',
      schedule: schedule ?? calendar,
      keep: SETTLING_TIME,
    }),
  },
  'sliding-window': {
    code: 'cw',
    family: 'c',
    window: 'duration',
    describe: (window) => `any ${window}`,
    rule({ span }) {
      const step = spanLength(span!)
      return { kind: 'weighted', step, life: 2 * step, keep: margin(step) }
    },
  },
  'sliding-log': {
    code: 'cl',
    family: 'c',
    window: 'duration',
    describe: (window) => `any ${window}`,
    rule({ span }) {
      const life = spanLength(span!)
      return { kind: 'trailing', step: 1, life, keep: margin(life) }
    },
  },
  'token-bucket': { ...bucket, describe: (window) => `refills each ${window}` },
  'leaky-bucket': { ...bucket, delays: true, describe: (window) => `drains each ${window}` },
  'snapshot': { ...level, isGauge: true, describe: () => 'current level' },
  'concurrency': { ...level, countsLeases: true, describe: () => 'at once' },
}
