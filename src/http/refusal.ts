import type { HttpContext } from '@adonisjs/core/http'
import type { Ruling } from '../accounting/ruling.js'
import type { Settings } from '../config/read_config.js'
import { QuotaExceededException } from '../exceptions.js'
import { writeHeaders } from './headers.js'

/**
 * It brings its own headers, since a handler's service call can throw it. A middleware gives its
 * `request`, which gets them at once, for an exception handler that renders the error by itself.
 */
export function refusalOf(
  ruling: Ruling,
  { headers, renderRefusal }: Settings,
  request?: HttpContext
): QuotaExceededException {
  if (request) writeHeaders(request, headers, [ruling])
  const { quota, amount, held } = ruling.charges[ruling.worst]
  return new QuotaExceededException({
    tenantId: ruling.owner.id,
    quota: quota.name,
    attempted: amount + held,
    decision: ruling.decision,
    writeHeaders: (ctx) => {
      if (ctx !== request) writeHeaders(ctx, headers, [ruling])
    },
    render: renderRefusal,
  })
}
