import type { HttpContext } from '@adonisjs/core/http'
import { QuotaExceededException, type RenderRefusal } from '../core/exceptions.js'
import type { HeaderStyle } from '../core/types.js'
import type { AdmissionResult } from './admission_result.js'
import { writeHeaders } from './rate_limit_headers.js'

/** How the config wants a 429 to look. */
export type RefusalStyle = { headers: HeaderStyle; render: RenderRefusal | undefined }

/**
 * The exception writes its own headers, since a service call in a handler can throw it. A middleware
 * passes `request` to get them written at once, in case the app renders the error by itself.
 */
export function createRefusal(
  result: AdmissionResult,
  { headers, render }: RefusalStyle,
  request?: HttpContext
): QuotaExceededException {
  if (request) writeHeaders(request, headers, [result])
  const { quota, amount, held } = result.entries[result.worst]
  return new QuotaExceededException({
    tenantId: result.tenant.id,
    quota: quota.name,
    attempted: amount + held,
    decision: result.decision,
    writeHeaders: (ctx) => {
      if (ctx !== request) writeHeaders(ctx, headers, [result])
    },
    render,
  })
}
