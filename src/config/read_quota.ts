import { invalidConfig } from '../core/errors.js'
import type { Options } from '../core/options.js'
import { expectedSpan, parseSpan } from '../core/parsers/duration.js'
import { expectedZone, parseZone } from '../core/parsers/zone.js'
import type { Mode, OutagePolicy } from '../core/types.js'
import { variesInLength, type Span } from '../core/windows/duration.js'
import { MODES } from '../plans/modes.js'
import { createQuota, isFraction, type Quota } from '../plans/quota.js'
import { PRICING_KEYS, checkPricing, readPricing } from './read_pricing.js'

export const POLICIES: OutagePolicy[] = ['fail-open', 'fail-closed']

const KEYS =
  'mode window timeZone per optional tenantless limit grace thresholds blockFor onOutage unit label'

type QuotaContext = { subjects: string[]; policy: OutagePolicy; ledger: boolean }

function trimmed(value: unknown): string | undefined {
  return typeof value === 'string' ? value.trim() || undefined : undefined
}

function readSpan(section: Options, mode: Mode): Span | undefined {
  const { window, defaultSpan } = MODES[mode]
  const given = section.read('window', expectedSpan, parseSpan)
  if (given && !window)
    throw invalidConfig(section.path('window'), `a ${mode} quota has no window: remove it`)

  const span = given ?? defaultSpan
  if (window && !span)
    throw invalidConfig(section.path('window'), `a ${mode} quota needs one, such as "minute"`)
  if (window === 'duration' && variesInLength(span!)) {
    throw invalidConfig(
      section.path('window'),
      `a ${mode} quota needs a constant length, such as "30 days"`
    )
  }
  return span
}

function readTimeZone(section: Options, mode: Mode): string | undefined {
  const timeZone = section.read('timeZone', expectedZone, parseZone)
  if (timeZone && !MODES[mode].followsCalendar) {
    throw invalidConfig(section.path('timeZone'), `a ${mode} quota follows no calendar: remove it`)
  }
  return timeZone
}

export function readQuota(quotas: Options, name: string, context: QuotaContext): Quota {
  const section = quotas.section(name, [...KEYS.split(' '), ...PRICING_KEYS])
  const declared = quotas.get(name) !== undefined
  const mode = section.choice('mode', Object.keys(MODES) as Mode[]) ?? 'rolling-day'
  const per = section.choice('per', [...new Set(['tenant', 'global', 'ip', ...context.subjects])])
  const subject = per === 'tenant' || per === 'global' ? undefined : per
  const tenantless = section.flag('tenantless')
  const shared = tenantless || per === 'global'

  if (tenantless && per === 'tenant') {
    throw invalidConfig(
      section.path('per'),
      'a tenantless quota cannot count per tenant: use "ip" or a subject'
    )
  }
  if (shared && section.get('limit') === undefined) {
    throw invalidConfig(
      section.path('limit'),
      'a quota that counts across tenants needs a limit of its own'
    )
  }
  const isThreshold = (item: unknown): item is number => isFraction(item) && item > 0 && item <= 10
  const thresholds = section.list('thresholds', 'fractions such as [0.8, 1]', isThreshold)
  const unit = section.read('unit', 'a word such as "tokens" or "bytes"', trimmed)

  const quota = createQuota({
    ...readPricing(section, context.subjects),
    name,
    declared,
    mode,
    span: readSpan(section, mode),
    timeZone: readTimeZone(section, mode),
    subject,
    optional: section.flag('optional'),
    shared,
    grace:
      section.read('grace', 'a fraction such as 0.2', (value) =>
        isFraction(value) ? value : undefined
      ) ?? 0,
    thresholds: [...new Set(thresholds)].sort((a, b) => a - b),
    blockFor: section.duration('blockFor') ?? 0,
    policy:
      section.choice('onOutage', POLICIES) ??
      (MODES[mode].isGauge ? 'fail-closed' : context.policy),
    unit: unit?.toLowerCase(),
    shown: { unit, label: section.read('label', 'a text such as "API requests"', trimmed) },
    journaled: context.ledger && !shared && !MODES[mode].countsLeases,
  })
  checkPricing(section, quota)
  return quota
}
