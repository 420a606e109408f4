import type { HttpContext } from '@adonisjs/core/http'
import { allowRedirect, isRedirect, sendBack, translate } from './browser_replies.js'
import { QuotaError, show } from './errors.js'
import type { Decision, TenantId } from './types.js'

export { QuotaError, StoreFault, StoreRefusal } from './errors.js'

/** An error that is meant for the API's client, and renders itself in the format asked for. */
export class ClientFacingException extends QuotaError {
  /** Whether a browser is redirected back with the message, in an app that has sessions. */
  protected get isFlashed(): boolean {
    return false
  }

  /** More fields for a JSON body, and the values for a translation. */
  protected details(): Record<string, unknown> {
    return {}
  }

  async handle(_error: unknown, ctx: HttpContext): Promise<void> {
    const { code, status } = this
    const { request, response } = ctx
    const details = this.details()
    const message = translate(ctx, code, this.message, details)
    const accept = request.header('accept')
    const format =
      !accept || accept === '*/*' || accept === 'application/json'
        ? 'json'
        : request.accepts(['json', 'application/vnd.api+json', 'html', 'text'])

    if (format === 'html' && this.isFlashed && sendBack(ctx, code, message)) return

    response.status(status)
    if (format === 'json') {
      response.send({ errors: [{ code, message, ...details }] })
    } else if (format === 'application/vnd.api+json') {
      response.header('content-type', format)
      response.send({
        errors: [{ status: String(status), code, title: message, meta: details }],
      })
    } else {
      response.header('content-type', 'text/plain; charset=utf-8').send(message)
    }
  }
}

export type RenderRefusal = (error: QuotaExceededException, ctx: HttpContext) => unknown

type Refusal = {
  tenantId: TenantId | null
  quota: string
  attempted: number
  decision: Decision
  writeHeaders(ctx: HttpContext): void
  render?: RenderRefusal
}

/** 429: the call would not fit a limit, and was charged nothing. */
export class QuotaExceededException extends ClientFacingException {
  tenantId: TenantId | null
  quota: string
  limit: number
  used: number
  attempted: number
  decision: Decision
  #refusal: Refusal

  constructor(refusal: Refusal) {
    const { tenantId, quota, attempted, decision } = refusal
    // Under a flood most calls are refused, and a stack trace costs more than the decision.
    const { stackTraceLimit } = Error
    Error.stackTraceLimit = 0
    super('E_TENANT_QUOTA_EXCEEDED', `Quota "${quota}" exceeded`, 429)
    Error.stackTraceLimit = stackTraceLimit

    const status = decision.statuses.find((one) => one.quota === quota)!
    this.tenantId = tenantId
    this.quota = quota
    this.limit = status.limit
    this.used = status.used
    this.attempted = attempted
    this.decision = decision
    this.#refusal = refusal
  }

  protected get isFlashed(): boolean {
    return true
  }

  protected details(): Record<string, unknown> {
    const { quota, limit, used, decision } = this
    const { held, remaining, resetAt } = decision.statuses.find((one) => one.quota === quota)!
    return { quota, limit, used, held, remaining, resetAt, retryAfter: decision.retryAfter ?? null }
  }

  /** Not logged: the `QuotaExceeded` event reports it. */
  report(): void {}

  async handle(error: unknown, ctx: HttpContext): Promise<void> {
    const { response } = ctx
    response.status(this.status).header('retry-after', this.decision.retryAfter!)
    this.#refusal.writeHeaders(ctx)
    if (!this.#refusal.render || !(await this.#renderedByApp(ctx))) await super.handle(error, ctx)
    // On a redirect, the header would ask the client to wait before following it.
    if (isRedirect(response.getStatus()) && !response.headersSent)
      response.removeHeader('retry-after')
  }

  async #renderedByApp(ctx: HttpContext): Promise<boolean> {
    const { response } = ctx
    const before = response.lazyBody.content
    allowRedirect(ctx)
    const body = await this.#refusal.render!(this, ctx)
    if (body === undefined || body === response)
      return response.lazyBody.content !== before || response.getStatus() !== this.status
    response.send(body)
    return true
  }
}

/** 503: the store is unreachable. The call is not left charged. */
export class DependencyUnavailableException extends ClientFacingException {
  dependency: string
  operation: string

  constructor(dependency: string, operation: string, cause: unknown) {
    super('E_DEPENDENCY_UNAVAILABLE', 'Usage cannot be checked right now', 503, { cause })
    this.dependency = dependency
    this.operation = operation
  }

  /** Not logged: an outage gets one line when it starts and one when it ends. */
  report(): void {}

  async handle(error: unknown, ctx: HttpContext): Promise<void> {
    ctx.response.header('retry-after', 1)
    return super.handle(error, ctx)
  }
}

/** 409: the idempotency key was first used for something else. */
export class IdempotencyConflictException extends ClientFacingException {
  constructor() {
    super('E_IDEMPOTENCY_CONFLICT', 'This idempotency key was used for a different request', 409)
  }
}

/** 403: the request has no tenant. */
export class MissingTenantException extends ClientFacingException {
  constructor() {
    super(
      'E_MISSING_TENANT',
      'This request has no tenant. If it should, place the auth middleware before the quota',
      403
    )
  }
}

/** 422: a quota counts per a subject that the call does not have. */
export class MissingSubjectException extends ClientFacingException {
  constructor(quota: string, subject: string) {
    super('E_MISSING_SUBJECT', `Quota "${quota}" counts per "${subject}", and none was given`, 422)
  }
}

/** 422: a value that came with the request cannot be used. */
export class InvalidInputException extends ClientFacingException {
  constructor(message: string, code: string = 'E_INVALID_QUOTA_INPUT') {
    super(code, message, 422)
  }
}

/** 403: the tenant's plan lacks a feature. */
export class FeatureUnavailableException extends ClientFacingException {
  feature: string

  constructor(feature: string) {
    super('E_FEATURE_UNAVAILABLE', `Your plan does not include ${show(feature)}`, 403)
    this.feature = feature
  }

  protected get isFlashed(): boolean {
    return true
  }

  protected details(): Record<string, unknown> {
    return { feature: this.feature }
  }
}
