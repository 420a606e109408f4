// Sessions and translations are optional packages, so only their shapes are known here.
import type { HttpContext } from '@adonisjs/core/http'

type Session = {
  initiated: boolean
  readonly: boolean
  flashMessages: { has(key: string): boolean }
  flash(key: string, value: unknown): void
  flashValidationErrors(error: { code: string; messages: object[] }, withInput: boolean): void
}
type Translator = { t(key: string, data: object, fallback: string): string }

/** The app's translation `errors.<code>`, or else the message as it is. */
export function translate(ctx: HttpContext, code: string, message: string, data: object): string {
  const { i18n } = ctx as { i18n?: Translator }
  return i18n ? i18n.t(`errors.${code}`, data, message) : message
}

export function isRedirect(status: number): boolean {
  return status >= 300 && status < 400
}

/** `redirect()` sets its status with `safeStatus`, which would yield to the error's. */
export function allowRedirect({ response }: HttpContext): void {
  const status = response.getStatus()
  response.safeStatus = (code) =>
    isRedirect(code) && response.getStatus() === status ? response.status(code) : response
}

/** Only to a page of this app. That page may be refused too, and going back again would be a loop. */
function canGoBack({ request }: HttpContext, session: Session, code: string): boolean {
  const referer = request.header('referer') ?? ''
  if (!URL.canParse(referer)) return false
  const { host, pathname } = new URL(referer)
  // As a `Location`, a path with two slashes names another host.
  if (host !== request.host() || pathname.startsWith('//')) return false
  if (request.intended() !== 'GET' && request.intended() !== 'HEAD') return true
  return pathname !== request.url() && !session.flashMessages.has(`errorsBag.${code}`)
}

/** Flashes the message as a validation error, and redirects back. False if that cannot be done. */
export function sendBack(ctx: HttpContext, code: string, message: string): boolean {
  const { session } = ctx as { session?: Session }
  if (!session?.initiated || session.readonly || !canGoBack(ctx, session, code)) return false

  // Inertia reads only the errors of fields, and keeps a form's input by itself.
  const error = { code: 'E_VALIDATION_ERROR', messages: [{ field: 'quota', message }] }
  session.flashValidationErrors(error, !ctx.request.header('x-inertia'))
  session.flash('errorsBag', { [code]: message })
  ctx.response.status(302).redirect('back', true)
  return true
}
