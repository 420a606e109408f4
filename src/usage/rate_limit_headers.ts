import type { HttpContext } from '@adonisjs/core/http'
import { counterKey } from '../core/entries.js'
import { NEVER, type Reading } from '../core/operations.js'
import type { HeaderStyle } from '../core/types.js'
import { spanLength } from '../core/windows/duration.js'
import type { AdmissionResult } from './admission_result.js'
import type { QuotaEntry } from './quota_entry.js'
import { remainingUnits, retryTime } from './status.js'

const NAMES = [
  'x-ratelimit-limit',
  'x-ratelimit-remaining',
  'x-ratelimit-reset',
  'ratelimit',
  'ratelimit-policy',
]

/** The largest integer of RFC 9651. */
const LARGEST = 999_999_999_999_999

type QuotaState = {
  entry: QuotaEntry
  remaining: number
  resetAt: number
  retryAt: number
  now: number
}

function toState(entry: QuotaEntry, reading: Reading, now: number): QuotaState {
  const retryAt = retryTime(entry, reading, now)
  // Clients sleep until the reset, which does not help an amount that can never fit.
  const resetAt = retryAt === NEVER ? 0 : retryAt || reading.resetAt
  const blocked = retryAt > 0 && entry.rule.blockFor > 0
  return { entry, remaining: blocked ? 0 : remainingUnits(entry, reading), resetAt, retryAt, now }
}

function isTighter(one: QuotaState, other: QuotaState): boolean {
  if (one.retryAt !== other.retryAt) return one.retryAt > other.retryAt
  if (one.remaining !== other.remaining) return one.remaining < other.remaining
  return one.resetAt > other.resetAt
}

function quoted(text: string): string {
  const printable = text.replace(/[^ -~]+/g, (part) => encodeURIComponent(part))
  return `"${printable.replace(/["\\]/g, '\\$&')}"`
}

/** A policy with no unit counts requests. */
function unitParameter({ quota: { unit, traits } }: QuotaEntry): string {
  if (!unit || unit === 'requests') return traits.countsLeases ? ';qu="concurrent-requests"' : ''
  return `;qu=${quoted(unit === 'bytes' ? 'content-bytes' : unit)}`
}

function policyItem({ entry }: QuotaState): string {
  const { quota, rule } = entry
  const item = `${quoted(quota.name)};q=${Math.min(rule.limit, LARGEST)}${unitParameter(entry)}`
  if (!quota.span) return item
  let length = rule.end > 0 ? rule.end - rule.start : spanLength(quota.span)
  if (rule.kind === 'bucket') length = rule.life
  return `${item};w=${Math.ceil(length / 1000)}`
}

function limitItem({ entry, remaining, resetAt, now }: QuotaState): string {
  const item = `${quoted(entry.quota.name)};r=${Math.min(remaining, LARGEST)}`
  return resetAt ? `${item};t=${Math.ceil((resetAt - now) / 1000)}` : item
}

/** A quota that draws on a pool is shown until its own allowance is spent, and then the pool is. */
function isShown({ entries, readings, named }: AdmissionResult, index: number): boolean {
  const [entry, reading] = [entries[index], readings[index]!]
  if (reading.retryAt > 0) return true
  if (entry.draw) return remainingUnits(entry, reading) > 0 && !reading.pool?.retryAt
  const isSpent = (one: QuotaEntry, at: number): boolean =>
    one.draw?.pool.quota === entry.quota && remainingUnits(one, readings[at]!) === 0
  return index < named || entries.some(isSpent)
}

/** Describes all of a request's results so far. Unlimited quotas are left out. */
export function writeHeaders(
  { response }: HttpContext,
  style: HeaderStyle,
  results: AdmissionResult[]
): void {
  if (!style) return
  let states: QuotaState[] = []
  for (const result of results) {
    const { entries, readings, at } = result
    if (states.length > 0) {
      states = states.filter(
        ({ entry }) => !entries.some((one) => counterKey(one) === counterKey(entry))
      )
    }
    for (let index = 0; index < entries.length; index++) {
      const reading = readings[index]
      if (reading && entries[index].rule.limit < Infinity && isShown(result, index))
        states.push(toState(entries[index], reading, at))
    }
  }
  if (states.length === 0) return

  if (style !== 'ietf') {
    const tightest = states.reduce((best, state) => (isTighter(state, best) ? state : best))
    response.header('x-ratelimit-limit', tightest.entry.rule.limit)
    response.header('x-ratelimit-remaining', tightest.remaining)
    if (tightest.resetAt) response.header('x-ratelimit-reset', Math.ceil(tightest.resetAt / 1000))
    else response.removeHeader('x-ratelimit-reset')
  }
  if (style !== 'x-ratelimit') {
    response.header('ratelimit-policy', states.map(policyItem).join(', '))
    response.header('ratelimit', states.map(limitItem).join(', '))
  }
}

export function removeHeaders({ response }: HttpContext): void {
  for (const name of NAMES) response.removeHeader(name)
}
