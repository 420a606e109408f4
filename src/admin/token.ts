import { createHash, timingSafeEqual } from 'node:crypto'
import type { HttpContext } from '@adonisjs/core/http'
import { invalidConfig } from '../core/errors.js'
import { ClientFacingException } from '../core/exceptions.js'
import { named, type Middleware } from '../http/route_quotas.js'
import { sendFailure } from './failures.js'

const SHORTEST_TOKEN = 16

/**
 * The actor's name for each admitted request. A Basic user name is unverified, so it is labelled.
 */
export const tokenHolders = new WeakMap<HttpContext, string>()

/** Digests all have the same length, so comparing them does not reveal the token's length. */
function sha256(text: string): Buffer {
  return createHash('sha256').update(text).digest()
}

function parseCredentials(header: string): { user: string; token: string } {
  const [, scheme, token = ''] = /^(bearer|basic) +(.+)$/i.exec(header) ?? []
  if (scheme?.toLowerCase() !== 'basic') return { user: '', token }
  const [user, ...password] = Buffer.from(token, 'base64').toString().split(':')
  return { user: user.trim().slice(0, 100), token: password.join(':') }
}

/**
 * Guards routes with a secret, sent as a Bearer token or as a Basic password.
 *
 * @example
 * multitenancyAdminRoutes({ middleware: [adminToken(secret)] })
 */
export function adminToken(secret: string | { release(): string } | undefined): Middleware {
  const text: unknown = typeof secret === 'object' ? secret?.release?.() : secret
  if (typeof text !== 'string' || text.trim().length < SHORTEST_TOKEN) {
    throw invalidConfig(
      'adminToken',
      `give a secret of ${SHORTEST_TOKEN} characters or more, such as "openssl rand -hex 32" prints`
    )
  }
  const expected = sha256(text.trim())

  const guard: Middleware = async (ctx, next) => {
    const { user, token } = parseCredentials(ctx.request.header('authorization') ?? '')
    if (timingSafeEqual(sha256(token.trim()), expected)) {
      tokenHolders.set(ctx, user ? `${user} (admin token)` : 'admin token')
      return next()
    }
    ctx.response.header('www-authenticate', 'Basic realm="Quotas", charset="UTF-8"')
    const message = 'Send the admin token as a Bearer token, or as the password of any user name'
    return sendFailure(ctx, new ClientFacingException('E_UNAUTHORIZED_ACCESS', message, 401))
  }
  return named('adminToken', guard, {})
}
