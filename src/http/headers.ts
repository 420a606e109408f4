import type { HttpContext } from '@adonisjs/core/http'
import type { Charge } from '../accounting/charge.js'
import { remainingOf, type Ruling } from '../accounting/ruling.js'
import type { Settings } from '../config/read_config.js'
import { NEVER, type Reading } from '../stores/contract.js'
import { lengthOf } from '../windows/duration.js'

const NAMES = [
  'x-ratelimit-limit',
  'x-ratelimit-remaining',
  'x-ratelimit-reset',
  'ratelimit',
  'ratelimit-policy',
]

/** The largest integer of RFC 9651. */
const LARGEST = 999_999_999_999_999

type Meter = { charge: Charge; remaining: number; resetAt: number; retryAt: number; now: number }

function meterOf(charge: Charge, reading: Reading, now: number): Meter {
  const { retryAt } = reading
  const resetAt = retryAt > 0 && retryAt < NEVER ? retryAt : reading.resetAt
  const blocked = retryAt > 0 && charge.rule.blockFor > 0
  return { charge, remaining: blocked ? 0 : remainingOf(charge, reading), resetAt, retryAt, now }
}

function isTighter(one: Meter, other: Meter): boolean {
  if (one.retryAt !== other.retryAt) return one.retryAt > other.retryAt
  if (one.remaining !== other.remaining) return one.remaining < other.remaining
  return one.resetAt > other.resetAt
}

function quoted({ quota }: Charge): string {
  const printable = quota.name.replace(/[^ -~]+/g, (text) => encodeURIComponent(text))
  return `"${printable.replace(/["\\]/g, '\\$&')}"`
}

function policyItem({ charge }: Meter): string {
  const { quota, rule } = charge
  const item = `${quoted(charge)};q=${Math.min(rule.limit, LARGEST)}`
  if (quota.mode === 'concurrency') return `${item};qu="concurrent-requests"`
  if (!quota.span) return item
  let length = rule.end > 0 ? rule.end - rule.start : lengthOf(quota.span)
  if (rule.kind === 'bucket') length = rule.life
  return `${item};w=${Math.ceil(length / 1000)}`
}

function limitItem({ charge, remaining, resetAt, now }: Meter): string {
  const item = `${quoted(charge)};r=${Math.min(remaining, LARGEST)}`
  return resetAt ? `${item};t=${Math.ceil((resetAt - now) / 1000)}` : item
}

/** Describes all of a request's rulings so far. Unlimited quotas are left out. */
export function writeHeaders(
  { response }: HttpContext,
  style: Settings['headers'],
  rulings: Ruling[]
): void {
  if (!style) return
  let meters: Meter[] = []
  for (const { charges, readings, at } of rulings) {
    if (meters.length > 0) {
      meters = meters.filter(({ charge }) => !charges.some(({ key }) => key === charge.key))
    }
    for (let index = 0; index < charges.length; index++) {
      const reading = readings[index]
      if (reading && charges[index].rule.limit < Infinity)
        meters.push(meterOf(charges[index], reading, at))
    }
  }
  if (meters.length === 0) return

  if (style !== 'ietf') {
    const tightest = meters.reduce((best, meter) => (isTighter(meter, best) ? meter : best))
    response.header('x-ratelimit-limit', tightest.charge.rule.limit)
    response.header('x-ratelimit-remaining', tightest.remaining)
    if (tightest.resetAt) response.header('x-ratelimit-reset', Math.ceil(tightest.resetAt / 1000))
    else response.removeHeader('x-ratelimit-reset')
  }
  if (style !== 'x-ratelimit') {
    response.header('ratelimit-policy', meters.map(policyItem).join(', '))
    response.header('ratelimit', meters.map(limitItem).join(', '))
  }
}

export function removeHeaders({ response }: HttpContext): void {
  for (const name of NAMES) response.removeHeader(name)
}
