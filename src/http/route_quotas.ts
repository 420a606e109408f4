import type { HttpContext } from '@adonisjs/core/http'
import type { NextFn } from '@adonisjs/core/types/http'
import { invalidArgument, show } from '../core/errors.js'
import { InvalidInputException } from '../core/exceptions.js'
import { parseAmount } from '../core/input.js'
import type { Amount, Dimensions, Nothing, QuotaName } from '../core/types.js'
import type { Quota } from '../plans/quota.js'
import { checkDimensions } from '../usage/dimensions.js'
import { RequestedAmount } from '../usage/quota_request.js'
import type { RequestQuotas } from './request_quotas.js'

export type Middleware = (ctx: HttpContext, next: NextFn) => Promise<any>

export type Computed<T, Args extends unknown[] = []> = (
  ctx: HttpContext,
  ...args: Args
) => T | Promise<T>

export type RouteAmount<Args extends unknown[] = []> = Amount | Computed<Amount, Args>

export type RouteDimensions = {
  /** What the ledger records the usage under. It is called before the handler. */
  dimensions?: Computed<Dimensions | Nothing>
}

/** A name, a list of names, or amounts by name. */
export type RouteQuotas<Args extends unknown[] = []> =
  QuotaName | readonly QuotaName[] | { [Name in QuotaName]?: RouteAmount<Args> }

/** The quotas and features that a middleware names, for `skipQuota` and `quotas:doctor`. */
export type Mention = { quotas?: string[]; features?: string[]; skips?: string[] | 'all' }

export const mentions = new WeakMap<object, Mention>()

/** `list:routes` prints the name. */
export function named(name: string, middleware: Middleware, mention: Mention): Middleware {
  mentions.set(middleware, mention)
  return Object.defineProperty(middleware, 'name', { value: name })
}

/** The quotas of one middleware, each with its amount or the way to compute it. */
export class QuotaList {
  readonly names: string[]
  readonly isComputed: boolean
  #amounts = new Map<string, number | Computed<Amount, [body: unknown]>>()
  #byRoute = new WeakMap<object, string[]>()
  #dimensions: RouteDimensions['dimensions']

  constructor(quotas: unknown, { amount, dimensions }: { amount?: unknown } & RouteDimensions) {
    if (dimensions !== undefined && typeof dimensions !== 'function') {
      throw invalidArgument(
        `"dimensions" must be a function of the context, not ${show(dimensions)}`
      )
    }
    this.#dimensions = dimensions
    const listed = typeof quotas === 'string' ? [quotas] : quotas
    if (typeof listed !== 'object' || listed === null || Object.keys(listed).length === 0) {
      throw invalidArgument(
        `Give a quota's name, a list of names or amounts by name, not ${show(quotas)}`
      )
    }
    if (!Array.isArray(listed) && amount !== undefined) {
      throw invalidArgument('Give amounts by name or the "amount" option, not both')
    }
    const pairs = Array.isArray(listed)
      ? listed.map((name) => [name, amount === undefined ? 1 : amount])
      : Object.entries(listed)
    for (const [name, value] of pairs) {
      this.#amounts.set(name, typeof value === 'function' ? value : parseAmount(value, name))
    }
    this.names = [...this.#amounts.keys()]
    this.isComputed = pairs.some(([, value]) => typeof value === 'function')
  }

  /** The quotas that no later `skipQuota` skips. Computed amounts are 0 until `compute` runs. */
  amountsFor({ ctx, parts }: RequestQuotas, middleware: Middleware): RequestedAmount[] {
    return this.#namesOn(ctx.route, middleware).map((name) => {
      const amount = this.#amounts.get(name)
      return new RequestedAmount(parts.plans.quota(name), typeof amount === 'number' ? amount : 0)
    })
  }

  /** A function that several quotas share is called once. */
  async compute(amounts: RequestedAmount[], ctx: HttpContext, body?: unknown): Promise<void> {
    const results = new Map<unknown, unknown>()
    for (const requested of amounts) {
      const compute = this.#amounts.get(requested.quota.name)
      if (typeof compute !== 'function') continue
      if (!results.has(compute)) results.set(compute, await compute(ctx, body))
      try {
        requested.amount = parseAmount(results.get(compute), requested.quota.name)
      } catch (error) {
        throw new InvalidInputException((error as Error).message, 'E_INVALID_AMOUNT')
      }
    }
  }

  /** Gives the request this middleware's dimensions. Returns the quotas whose values changed. */
  async describe(requestQuotas: RequestQuotas, amounts: RequestedAmount[]): Promise<Quota[]> {
    const { ctx, parts } = requestQuotas
    const given = await this.#dimensions?.(ctx)
    // Against all of its quotas, since a name may be that of one that this route skips.
    checkDimensions(
      given,
      this.names.map((name) => ({ quota: parts.plans.quota(name) }))
    )
    return requestQuotas.describe(amounts, given ?? {})
  }

  #namesOn(route: HttpContext['route'], middleware: Middleware): string[] {
    let names = route ? this.#byRoute.get(route) : this.names
    if (!names) {
      const stack: object[] = [...route!.middleware.all()]
      const later = stack
        .slice(stack.indexOf(middleware) + 1)
        .map((one) => mentions.get(one)?.skips)
      names = this.names.filter(
        (name) => !later.some((skips) => skips === 'all' || skips?.includes(name))
      )
      this.#byRoute.set(route!, names)
    }
    return names
  }
}
