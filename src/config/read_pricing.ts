// The keys of a quota that say how it is sold: dimensions, distinct counts, pools and rollover.
import { invalidConfig, quoteAll } from '../core/errors.js'
import type { Options } from '../core/options.js'
import { WHOLE_NUMBER, wholeNumber } from '../core/parsers/number.js'
import { hasPeriods, takesCredits, type Pricing, type Quota } from '../plans/quota.js'

export const PRICING_KEYS = ['dimensions', 'distinct', 'draws', 'rollover', 'lowBalance']

const MOST_DIMENSIONS = 5
const MOST_LEVELS = 16
const MOST_ROLLED_PERIODS = 36

const CREDITABLE = "a tenant's own rolling-day, fixed-window or billing-period quota"
const PERIODIC = 'a billing-period quota, or a fixed-window of a day or more'

/** It also has to be safe as an object's key and as a column of a CSV file. */
function isName(item: unknown): item is string {
  return typeof item === 'string' && /^[a-z]\w{0,39}$/i.test(item) && !(item in Object.prototype)
}

function between(least: number, most: number): (value: unknown) => number | undefined {
  return (value) => {
    const number = wholeNumber(value)
    return number !== undefined && number >= least && number <= most ? number : undefined
  }
}

function readDimensions(section: Options): string[] {
  const names = new Set(section.list('dimensions', 'a list of names such as "apiKey"', isName))
  if (names.size <= MOST_DIMENSIONS) return [...names]
  throw invalidConfig(section.path('dimensions'), `give at most ${MOST_DIMENSIONS} names`)
}

function readLowBalance(section: Options): number[] {
  const isLevel = (item: unknown): item is number => wholeNumber(item) === item
  const levels = new Set(section.list('lowBalance', 'whole numbers such as [1000, 0]', isLevel))
  if (levels.size <= MOST_LEVELS) return [...levels].sort((a, b) => b - a)
  throw invalidConfig(section.path('lowBalance'), `give at most ${MOST_LEVELS} levels`)
}

function readRollover(quota: Options): Pricing['rollover'] {
  if (quota.get('rollover') === undefined) return
  const section = quota.section('rollover', ['periods', 'max'])
  const expected = `a whole number from 1 to ${MOST_ROLLED_PERIODS}`
  const periods = section.require('periods', expected, between(1, MOST_ROLLED_PERIODS))
  const max = section.read('max', WHOLE_NUMBER, (value) =>
    value === Infinity ? Number.MAX_SAFE_INTEGER : wholeNumber(value)
  )
  return { periods, max: max ?? Number.MAX_SAFE_INTEGER }
}

/** All but `draws`, which needs the other quotas. */
export function readPricing(section: Options, subjects: string[]): Pricing {
  return {
    dimensions: readDimensions(section),
    distinct: section.choice('distinct', [...new Set(['ip', ...subjects])]),
    rollover: readRollover(section),
    lowBalance: readLowBalance(section),
  }
}

/** Throws if the quota has a key that its mode or its subject rules out. */
export function checkPricing(section: Options, quota: Quota): void {
  const demand = (key: string, isAllowed: boolean, kind: string): void => {
    if (isAllowed || section.get(key) === undefined) return
    throw invalidConfig(section.path(key), `only ${kind} can have it`)
  }
  const isRecorded = !quota.shared && !quota.traits.countsLeases
  demand('dimensions', isRecorded, "a tenant's quota that records usage")
  demand('distinct', hasPeriods(quota), `${PERIODIC},`)
  demand('rollover', hasPeriods(quota), `${PERIODIC},`)
  demand('draws', quota.billed, `${CREDITABLE} of a day or more`)
  for (const key of ['rollover', 'lowBalance']) demand(key, takesCredits(quota), CREDITABLE)
}

/** Gives each quota that has `draws` its pool. */
export function linkPools(declared: Options, quotas: Map<string, Quota>): void {
  for (const quota of quotas.values()) {
    const own = declared.section(quota.name)
    if (own.get('draws') === undefined) continue
    const section = own.section('draws', ['from', 'per', 'cost'])
    const name = section.choice('from', [...quotas.keys()])
    const wrongPool = (fix: string): Error => invalidConfig(section.path('from'), fix)
    if (!name) throw wrongPool(`name the pool, which is one of ${quoteAll(quotas.keys())}`)

    const pool = quotas.get(name)!
    if (declared.section(name).get('draws') !== undefined)
      throw wrongPool(`"${name}" has "draws" itself, so it cannot be a pool`)
    if (!takesCredits(pool) || pool.distinct)
      throw wrongPool(`a pool must be ${CREDITABLE}, with no "distinct"`)
    if (quota.grace > 0)
      throw invalidConfig(own.path('grace'), `grace is the pool's: set it on "${name}"`)

    const per = section.read('per', 'a whole number from 1', between(1, Infinity)) ?? 1
    const cost = section.require('cost', `${WHOLE_NUMBER} or a function`, (value) =>
      typeof value === 'function' ? (value as () => unknown) : wholeNumber(value)
    )
    quota.draws = { pool, per, cost }
  }
}
