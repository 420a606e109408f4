import { show } from '../core/errors.js'
import { SHARD_TAGS, balanceKind, keyNamespace, keyPart } from '../core/keys.js'
import { parseSpan } from '../core/parsers/duration.js'
import { WHOLE_NUMBER, expectedNumber, wholeNumber } from '../core/parsers/number.js'
import type { Mode, OutagePolicy, PriceContext } from '../core/types.js'
import { DAY, SECOND, spanLength, type Span } from '../core/windows/duration.js'
import type { Calendar } from '../core/windows/schedule.js'
import { MODES, type ModeTraits, type Terms } from './modes.js'

export type Pricing = {
  dimensions: string[]
  /** The subject that it counts once in a period. */
  distinct?: string
  /** `cost` of the pool's units pay for `per` of its own. */
  draws?: { pool: Quota; per: number; cost: number | ((context: PriceContext) => unknown) }
  rollover?: { periods: number; max: number }
  /** Highest first. */
  lowBalance: number[]
}

export type QuotaSettings = Pricing & {
  name: string
  /** False for a name that only plans mention. It has both a rolling-day counter and a snapshot. */
  declared: boolean
  mode: Mode
  span: Span | undefined
  timeZone: string | undefined
  /** Who it counts per within the tenant, if anyone. */
  subject: string | undefined
  optional: boolean
  /** Global or tenantless: counted across tenants. */
  shared: boolean
  grace: number
  thresholds: number[]
  blockFor: number
  policy: OutagePolicy
  /** In lower case, for the IETF headers. */
  unit?: string
  /** What operators see, as it was typed. */
  shown?: { label?: string; unit?: string }
  /** Its usage goes to the ledger. */
  journaled: boolean
}

/** A quota's checked settings, and what follows from them. */
export type Quota = QuotaSettings & {
  traits: ModeTraits
  calendar: Calendar | undefined
  /** Each type has its own counters, so that two configs can run side by side in a deploy. */
  counterType: string
  /** Its mode, window and time zone as text, for an id that is settled under another config. */
  counting: string
  /** For each shard, the start of its counters' keys and of its balances' keys. */
  namespaces: string[]
  balanceNamespaces: string[]
  /** Its usage above the limit is overage in the export. */
  billed: boolean
}

export function createQuota(settings: QuotaSettings): Quota {
  const { mode, span, timeZone, subject, shared, name } = settings
  const traits = MODES[mode]
  const { code, family, window } = traits
  const seconds = window ? (spanLength(span!) / SECOND).toString(36).toUpperCase() : ''
  const counterType = code + seconds + (subject ? 's' : '')
  const isLong = traits.isGauge ?? (family === 'c' && spanLength(span!) >= DAY)
  const onEachShard = (kind: string): string[] =>
    SHARD_TAGS.map((_, shard) => keyNamespace(shard, kind, keyPart(name)))
  return {
    ...settings,
    traits,
    calendar: span && { span, timeZone },
    counterType,
    counting: [mode, window && span && span.count + span.unit, timeZone].join(' ').trim(),
    namespaces: onEachShard(counterType),
    balanceNamespaces: onEachShard(balanceKind(family)),
    billed: isLong && !subject && !shared && !!traits.takesCredits,
  }
}

/** The quota as it was when it had this `counting`. */
export function countedAs(quota: Quota, counting: string): Quota {
  if (counting === quota.counting) return quota
  const [mode, window, timeZone] = counting.split(' ') as [Mode, string?, string?]
  const span = parseSpan(window) ?? MODES[mode].defaultSpan
  const old = createQuota({ ...quota, declared: true, mode, span, timeZone })
  return hasPeriods(old) ? old : { ...old, rollover: undefined, distinct: undefined }
}

/** Only a tenant's own counter can have credits. */
export function takesCredits({ traits, subject, shared }: Quota): boolean {
  return !!traits.takesCredits && !subject && !shared
}

/** Whether it counts by billing periods, or by windows of a day or more. */
export function hasPeriods({ traits, span }: Quota): boolean {
  return !!traits.followsCalendar && spanLength(span!) >= DAY
}

export function isFraction(value: unknown): value is number {
  return typeof value === 'number' && value >= 0 && Number.isFinite(value)
}

/** Reads a limit in any of its forms. `fail` is told what is wrong with it. */
export function parseLimit(
  value: unknown,
  quota: Quota,
  fail: (fix: string) => Error,
  usualGrace: number = quota.grace
): Terms {
  const number = (given: unknown, what: string): number => {
    const parsed = given === Infinity ? Infinity : wholeNumber(given)
    if (parsed !== undefined) return parsed
    const expected = expectedNumber(given, `${WHOLE_NUMBER} or Infinity`)
    throw fail(`${what} must be ${expected}, not ${show(given)}`)
  }

  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    const limit = number(value, 'a limit')
    return { limit, grace: usualGrace, rate: limit }
  }

  const fields = value as Record<string, unknown>
  const { refills } = quota.traits
  const known = refills && 'rate' in fields ? ['rate', 'burst'] : ['limit', 'grace']
  if (Object.keys(fields).some((key) => !known.includes(key))) {
    const forms = refills ? '{ rate, burst }' : '{ limit, grace }'
    throw fail(`a ${quota.mode} quota takes a number or ${forms}, not ${show(value)}`)
  }

  if ('rate' in fields) {
    const rate = number(fields.rate, 'rate')
    const limit = fields.burst === undefined ? rate : number(fields.burst, 'burst')
    return { limit, grace: usualGrace, rate }
  }
  const limit = number(fields.limit, 'limit')
  const { grace = usualGrace } = fields
  if (!isFraction(grace)) throw fail(`grace must be a fraction such as 0.2, not ${show(grace)}`)
  return { limit, grace, rate: limit }
}
