import type { Dimensions, Subjects } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import { dimensionNames, dimensionValue, parseDimension } from '../usage/dimensions.js'
import type { RequestedAmount } from '../usage/quota_request.js'

/** A part of a quota's cost, with a value or `null` for each of the quota's dimensions. */
export type Portion = RequestedAmount & { dimensions: Dimensions }

/** The values that are given for this quota's dimensions. Throws if one cannot be used. */
export function ownValues(quota: Quota, given: Dimensions): Dimensions {
  const names = dimensionNames(quota).filter((name) => given[name] !== undefined)
  return Object.fromEntries(names.map((name) => [name, parseDimension(name, given[name]) ?? null]))
}

/** What one request's usage of one quota is recorded under. */
export class RequestDimensions {
  /** From the route's middleware. A report's own values replace them. */
  route: Dimensions = {}

  #quota: Quota
  /** Reports that have not been charged, summed by their values. The newest is last. */
  #reports = new Map<string, { given: Dimensions; amount: number }>()

  constructor(quota: Quota) {
    this.#quota = quota
  }

  report(amount: number, given: Dimensions): void {
    const key = JSON.stringify(given)
    amount += this.#reports.get(key)?.amount ?? 0
    this.#reports.delete(key)
    this.#reports.set(key, { given, amount })
  }

  /** Divides a charge among the reports, newest first. What they leave is the route's. */
  divide(amount: number, subjects: Subjects | undefined): Portion[] {
    const portions: Portion[] = []
    for (const [key, report] of [...this.#reports].reverse()) {
      const taken = Math.min(amount, report.amount)
      if (taken > 0) portions.push(this.portion(taken, subjects, report.given))
      amount -= taken
      if ((report.amount -= taken) === 0) this.#reports.delete(key)
    }
    if (amount > 0) portions.push(this.portion(amount, subjects))
    return portions
  }

  portion(amount: number, subjects: Subjects | undefined, given?: Dimensions): Portion {
    const options = { dimensions: { ...this.route, ...given }, subjects }
    const names = dimensionNames(this.#quota)
    const values = names.map((name) => [name, dimensionValue(name, options) ?? null])
    return { quota: this.#quota, amount, dimensions: Object.fromEntries(values) }
  }
}

export type Call = { amounts: RequestedAmount[]; dimensions: Dimensions | undefined }

/**
 * A call has one value for each name, so portions that disagree need calls of their own. There is
 * always a first call. It has the amounts with no dimensions, and all that agree with each other.
 */
export function toCalls(portions: (RequestedAmount | Portion)[]): Call[] {
  const first: Call = { amounts: [], dimensions: undefined }
  const calls = [first]
  for (const portion of portions) {
    if (!('dimensions' in portion)) {
      first.amounts.push(portion)
      continue
    }
    const { quota, dimensions } = portion
    const merged = { ...dimensions, ...first.dimensions }
    const agrees = Object.keys(dimensions).every((name) => merged[name] === dimensions[name])
    if (agrees && !first.amounts.some((one) => one.quota === quota)) {
      first.amounts.push(portion)
      first.dimensions = merged
    } else calls.push({ amounts: [portion], dimensions })
  }
  return calls
}
