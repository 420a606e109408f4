import type { NextFn } from '@adonisjs/core/types/http'
import { AdmissionResult } from '../usage/admission_result.js'
import { createRefusal } from '../usage/refusal.js'
import { RequestQuotas } from './request_quotas.js'
import type { Middleware } from './route_quotas.js'

/** The result that refuses a request, or what runs in place of a plain `next()`, or neither. */
export type Admitted = AdmissionResult | ((next: NextFn) => Promise<unknown>) | undefined | void

/**
 * A middleware that may turn its request away, which then ends up charged by none. A refusal is
 * returned and thrown once here, since each throw costs about as much as a decision.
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
