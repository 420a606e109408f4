import type { NextFn } from '@adonisjs/core/types/http'
import { AdmissionResult } from '../usage/admission_result.js'
import { createRefusal } from '../usage/refusal.js'
import { RequestQuotas } from './request_quotas.js'
import type { Middleware } from './route_quotas.js'

/**
 * A result that refuses the request, a function that wraps `next()`, or nothing to just continue.
 */
export type Admitted = AdmissionResult | ((next: NextFn) => Promise<unknown>) | undefined | void

/**
 * Makes a middleware that can refuse its request, and then refunds what earlier ones charged.
 * `admit` returns a refusal rather than throwing it, because each throw costs about as much as a
 * decision.
 */
export function gate(admit: (requestQuotas: RequestQuotas) => Promise<Admitted>): Middleware {
  return async (ctx, next) => {
    const requestQuotas = RequestQuotas.of(ctx)
    let admitted: Admitted
    try {
      if (!requestQuotas.parts) await requestQuotas.open()
      admitted = await admit(requestQuotas)
    } catch (error) {
      await requestQuotas.abandon()
      throw error
    }
    if (!(admitted instanceof AdmissionResult)) return admitted ? admitted(next) : next()

    await requestQuotas.abandon()
    throw createRefusal(admitted, requestQuotas.parts.settings.refusalStyle, ctx)
  }
}
